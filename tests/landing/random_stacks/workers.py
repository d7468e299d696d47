"""Workers in this process, which can be interrupted or killed before any statement that they send to the database."""

from contextlib import contextmanager
from datetime import timedelta

from django.apps import apps
from django.db import connection
from django.utils import timezone

from plans.dispatch import starting
from plans.merge_queue import admission, already_landed, queue
from plans.merge_queue.models import Entry, MergeQueue
from plans.models import Run
from plans.pull_requests import opening
from plans.running.execute import execute_next
from tendril.core.db.leases import Leased
from verification.gates import locks
from worktrees import disk

UNWINDING = ("ROLLBACK", "RELEASE")  # the database does these by itself for a client that has died


class Killed(BaseException):
    """No handler of Tendril's catches it."""


def _run():
    if not Run.objects.due().exists():  # time passes
        Run.objects.live().update(not_before=None)
    execute_next()


def _merge():
    Entry.objects.update(not_before=None)
    MergeQueue.objects.update(nudged=True)
    queue.work_next(opening.land)


def is_being_pushed(plan_id):
    """Past the merge queue's last look, a comment comes too late, and a revision is refused."""
    return any(plan_id in ids for ids in MergeQueue.objects.values_list("in_flight", flat=True))


# Each with about the most statements that one piece of its work takes.
LANES = {starting.work_once: 60, _run: 120, admission.decide_all: 30, _merge: 120}


class Workers:
    def __init__(self, dice, monkeypatch):
        self.dice, self.kills = dice, 0
        self._locks_held = 0
        monkeypatch.setattr(disk, "locked", self._counted(disk.locked))
        monkeypatch.setattr(locks, "hold", self._counted(locks.hold))

    def work(self):
        """One piece of each lane's work."""
        for lane in LANES:
            lane()

    def sweep(self):
        already_landed.settle_resting_plans()

    def work_roughly(self, interruptions):
        """Like `work`, but each piece may be cut short, or have one of `interruptions` happen in its middle."""
        for lane, statements in LANES.items():
            fate, at = self.dice.random(), self.dice.randrange(statements)
            if fate < 0.15:
                self._kill_at(at, lane)
            elif fate < 0.6:
                self._interrupt_at(at, lane, self.dice.choice(interruptions))
            elif fate < 0.9:
                lane()

    def _kill_at(self, statement, lane):
        sent = 0

        def die(execute, sql, *rest):
            nonlocal sent
            sent += 1
            if sent > statement and not sql.startswith(UNWINDING):  # the dead clean nothing up
                raise Killed
            return execute(sql, *rest)

        try:
            with connection.execute_wrapper(die):
                lane()
        except Killed:
            self.kills += 1
            for model in filter(lambda model: issubclass(model, Leased), apps.get_models()):
                model.objects.exclude(lease_token="").update(lease_expires_at=timezone.now() - timedelta(minutes=1))

    def _interrupt_at(self, statement, lane, interruption):
        sent, waiting = 0, [interruption]

        def give_way(execute, sql, *rest):
            nonlocal sent
            sent += 1
            # Whoever came by during a transaction, or while a lock is held, would have to wait.
            if waiting and sent > statement and not connection.in_atomic_block and not self._locks_held:
                waiting.pop()()
            return execute(sql, *rest)

        with connection.execute_wrapper(give_way):
            lane()

    def _counted(self, lock):
        @contextmanager
        def counted(*args, **options):
            with lock(*args, **options) as held:
                self._locks_held += 1
                try:
                    yield held
                finally:
                    self._locks_held -= 1

        return counted
