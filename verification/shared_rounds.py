"""Running a round of gates for another worker. The verdict stays with the one that asked."""

import logging
import time
import zlib
from collections import deque
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone
from pydantic import ConfigDict, TypeAdapter

from tendril.core.db import leases
from tendril.core.db.leases import FREE, Lease, LeaseLost, holder_name
from tendril.core.errors import DomainError, Invalid
from tendril.core.jobs import lanes, slots
from tendril.core.masking import mask
from tendril.core.models import Worker, WorkerQuerySet
from tendril.core.network.hosts import Grant, Refusal, current_observer, observed_by
from tendril.plain import storable
from verification import cache
from verification.gates.runs import GateRun
from verification.gates.selection import Gates
from verification.models import SharedRound
from verification.rounds import Job, run_round
from worktrees.config import Config, Gate
from worktrees.errors import Stopped
from worktrees.repositories import clones

logger = logging.getLogger(__name__)

LINES_KEPT = 200
REPORT_SECONDS = 0.5
Answer = tuple[dict[str, GateRun], list[Refusal]]
_ANSWER = TypeAdapter(Answer, config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))


def other_workers() -> WorkerQuerySet:
    return Worker.objects.alive().filter(draining=False).exclude(name=holder_name())


def offer(job: Job, commit: str, gates: Gates) -> int:
    clone, hosts = job.clone, set(other_workers().values_list("host", flat=True))
    has_other_disks = bool(hosts - {settings.TENDRIL_HOST})
    order = {
        "commit": commit,
        "config": job.config.model_dump(mode="json"),
        "gates": [[name, gate.model_dump(mode="json")] for name, gate in gates.items()],  # jsonb would reorder a dict
        "env": dict(job.env),
        "given": cache.digest(cache.given(job)),
    }
    pack = clone.pack(commit, *filter(None, [clone.repository.base_commit])) if has_other_disks else b""
    row = SharedRound.objects.create(
        repository=clone.repository, asked_by=holder_name(), is_urgent=job.is_urgent, order=order, pack=pack
    )
    for host in hosts:
        lane.wake(host)
    return row.pk


def runs_in(answer: bytes) -> dict[str, GateRun]:
    """The refusals in it are heard as if the gates had run in this thread."""
    runs, refusals = _ANSWER.validate_json(zlib.decompress(answer))
    for refusal in refusals:
        current_observer()(refusal)
    return runs


def prune() -> None:
    if (orphans := SharedRound.objects.exclude(asked_by__in=Worker.objects.alive().values("name"))).exists():
        orphans.filter(created_at__lt=timezone.now() - timedelta(minutes=5)).delete()


def _on_offer() -> QuerySet[SharedRound]:
    rows = SharedRound.objects.filter(FREE, answer=None).exclude(asked_by=holder_name())
    return rows.exclude(declined_by__contains=f"\n{holder_name()}\n").order_by("-is_urgent", "pk")


def _work_one() -> bool:
    with slots.gates.line_up() as turn:
        if not (turn.is_set() and (lease := leases.take(_on_offer()))):
            return False
        with lease, suppress(Stopped, LeaseLost):  # it is no longer wanted, or another worker starts it afresh
            _answer(lease, Reporter(lease))
    return True


def _answer(lease: Lease[SharedRound], reporter: "Reporter") -> None:
    try:
        answer = zlib.compress(_ANSWER.dump_json(_run(lease.row, reporter)))
    except (Stopped, LeaseLost):
        raise
    except Exception as error:  # the one that asked finds out for itself whether the fault is the change's
        if not isinstance(error, DomainError | OSError):
            logger.exception("A round of gates for %s failed", lease.row.asked_by)
        reporter.log(f"The worker {holder_name()} leaves these gates to another. {mask(str(error))[:500]}")
        lease.write(declined_by=f"{lease.row.declined_by}\n{holder_name()}\n", **reporter.news())
    else:
        lease.write(answer=answer, **reporter.news())


def _run(row: SharedRound, reporter: "Reporter") -> Answer:
    order, clone = row.order, clones.open_clone(row.repository)
    job = Job(clone, Config.model_validate(order["config"]), order["env"], reporter.log, reporter.should_stop)
    if cache.digest(cache.given(job)) != order["given"]:
        raise Invalid("OTHER_INPUTS", "It has other `env` values or `copy` files.")
    if not clone.unpack(bytes(row.pack), order["commit"]):
        clone.base()  # this fetches what the pack builds on
        if not clone.unpack(bytes(row.pack), order["commit"]):
            raise Invalid("UNKNOWN_REF", "It cannot get the commit.")
    reporter.log(f"Running the gates on the worker {holder_name()}, which has a free slot")
    gates = {name: Gate.model_validate(gate) for name, gate in order["gates"]}
    refusals: list[Refusal] = []

    def hear(news: Grant | Refusal) -> None:
        refusals.append(news) if isinstance(news, Refusal) else reporter.log(mask(str(news)))

    with observed_by(hear):
        return run_round(job, order["commit"], gates), refusals


class Reporter:
    """Keeps the last lines of the log on the row, and sees whether that is still wanted."""

    def __init__(self, lease: Lease[SharedRound]) -> None:
        self._lease, self._reported_at = lease, time.monotonic()
        self._lines = deque[str](lease.row.lines, LINES_KEPT)
        self._lines_in_all, self._is_withdrawn = lease.row.lines_in_all, False

    def log(self, line: str) -> None:
        self._lines.append(storable(line))
        self._lines_in_all += 1

    def news(self) -> dict[str, object]:
        return {"lines": list(self._lines), "lines_in_all": self._lines_in_all}

    def should_stop(self) -> bool:
        lease = self._lease
        if time.monotonic() - self._reported_at > REPORT_SECONDS:
            self._reported_at = time.monotonic()
            self._is_withdrawn = not SharedRound.objects.filter(pk=lease.row.pk).exists()
            if self._lines_in_all != lease.row.lines_in_all:
                with suppress(LeaseLost):
                    lease.write(**self.news())
        return self._is_withdrawn or lease.lost or lanes.stopping.is_set()


lane = lanes.Lane(
    "gates", slots=settings.TENDRIL_GATE_SLOTS, work_one=_work_one, waiting=lambda: _on_offer().count(), every=0.5
)
