"""Finding a round of gates a slot: one of this worker's or, while those are taken, any other worker's."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.conf import settings
from django.db import Error
from django.db.models import Sum

from tendril.core.db.leases import FREE
from tendril.core.jobs import slots
from verification import shared_rounds
from verification.gates.runs import GateRun
from verification.gates.selection import Gates
from verification.models import SharedRound
from verification.rounds import Job, run_round
from worktrees.errors import Stopped

LOOK_SECONDS = 0.2
WAITING = "Waiting for a gate slot"


def elsewhere() -> int:
    """How many slots the other workers have."""
    return shared_rounds.other_workers().aggregate(slots=Sum("gate_slots", default=0))["slots"]


def in_all() -> int:
    return int(settings.TENDRIL_GATE_SLOTS) + elsewhere()


@contextmanager
def here(job: Job) -> Iterator[None]:
    """For gates that must run on this host."""
    with slots.gates.line_up(is_urgent=job.is_urgent) as turn:
        if not turn.is_set():
            job.log(WAITING)
        while not turn.wait(LOOK_SECONDS):
            _require_wanted(job)
        yield


def run(job: Job, commit: str, gates: Gates) -> dict[str, GateRun]:
    # Screenshots are compared with the base's, and another machine has other fonts.
    if any(gate.serve for gate in gates.values()) or slots.gates.free > 0 or not elsewhere():
        with here(job):
            return run_round(job, commit, gates)
    job.log(WAITING)
    offer = Offer(job, shared_rounds.offer(job, commit, gates))
    try:
        while True:
            with slots.gates.line_up(is_urgent=job.is_urgent) as turn:
                while not turn.wait(LOOK_SECONDS) and not offer.is_taken():
                    pass
                if turn.is_set() and offer.withdraw():
                    return run_round(job, commit, gates)
            while offer.is_taken():
                if offer.answer:
                    return shared_rounds.runs_in(offer.answer)
                time.sleep(LOOK_SECONDS)
    finally:
        with suppress(Error):  # it is pruned in the end
            offer.row.delete()


class Offer:
    """A round that other workers may take. If one dies or declines it, it is on offer again."""

    def __init__(self, job: Job, number: int) -> None:
        self.row, self.answer = SharedRound.objects.filter(pk=number), b""
        self._job, self._lines_seen = job, 0

    def is_taken(self) -> bool:
        """This also passes on what its taker has logged."""
        _require_wanted(self._job)
        is_held = self.row.exclude(FREE).exists()  # first, since the answer is written before the lease ends
        if not (news := self.row.values("lines", "lines_in_all", "answer").first()):
            return False
        if unseen := news["lines_in_all"] - self._lines_seen:
            for line in news["lines"][-unseen:]:
                self._job.log(line)
        self._lines_seen, self.answer = news["lines_in_all"], bytes(news["answer"] or b"")
        return is_held or bool(self.answer)

    def withdraw(self) -> bool:
        self.row.filter(FREE, answer=None).delete()
        return not self.row.exists()


def _require_wanted(job: Job) -> None:
    if job.should_stop():
        raise Stopped
