"""Background work. The database holds what is to be done; a Celery message only wakes a worker to look."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from django.conf import settings
from django.db import connection, transaction

from tendril.core.db.connections import is_outage
from tendril.core.db.leases import LeaseLost
from tendril.core.jobs import sweeps
from tendril.core.jobs.celery import DEFAULT_QUEUE, app, host_queue
from tendril.core.jobs.outbox import outbox

logger = logging.getLogger(__name__)

PASSES = 3  # how often busy workers pass a wake-up on, in the hope of an idle one

working = threading.Event()  # this process is a worker
draining = threading.Event()  # this worker takes no new work
stopping = threading.Event()  # and hands back the work that it has
lanes: list["Lane"] = []


class Lane:
    """One kind of work, with slots of its own in each worker, so that no kind starves another.

    `work_one` takes one waiting row, works it and returns True, or returns False if there was none.
    `waiting` counts the rows that a worker could take now. Work that need not be `spread` over the workers is
    started by the one that causes it, without a message.
    """

    def __init__(
        self,
        name: str,
        *,
        slots: int,
        work_one: Callable[[], bool],
        waiting: Callable[[], int],
        every: float = 1,
        spread: bool = True,
    ) -> None:
        self.name, self.slots, self.waiting, self._work_one = name, slots, waiting, work_one
        self._spread = spread
        self._threads = ThreadPoolExecutor(slots + 1, name)  # one more turns wake-ups away while all are busy
        self.busy = 0
        self._turned_away = False
        self._lock = threading.Lock()
        app.task(name=name, shared=False)(self._job)
        sweeps.every(every)(self.sweep)
        lanes.append(self)

    def wake(self, host: str | None = None) -> None:
        """Wake any worker, or one on `host`, once the present transaction is committed."""
        if not self._spread and working.is_set() and not draining.is_set():
            transaction.on_commit(self._start_here)
            return
        queue = host_queue(host) if host else DEFAULT_QUEUE
        passes = PASSES if settings.TENDRIL_REDIS_URL and not host else 0
        transaction.on_commit(partial(outbox.put, self.name, queue, passes, at_most=self.slots))

    def drain(self) -> bool:
        """Work until nothing waits. With every slot busy, return False: each looks again when it is done."""
        while self._take_slot():
            try:
                while not draining.is_set() and self._work_one():
                    pass
            except LeaseLost as lost:
                logger.warning("Lost the lease on %s; another worker carries on", lost)
            finally:
                look_again = self._free_slot()
            if not look_again:
                return True
        return False

    def sweep(self) -> None:
        """Start on what waits, without the broker, which may be the reason that it waits."""
        if self.busy < self.slots and not draining.is_set():
            for _ in range(min(self.waiting(), self.slots - self.busy)):
                self._start_here()

    def _start_here(self) -> None:
        self._threads.submit(self._job)

    def _job(self, passes: int = 0) -> None:
        try:
            if not self.drain() and passes:
                outbox.put(self.name, DEFAULT_QUEUE, passes - 1, at_most=self.slots)
        except Exception as error:
            logger.error("The job %s failed: %s", self.name, error, exc_info=not is_outage(error))
            connection.close()
        # A server allows only so many connections, while opening SQLite takes longer than most jobs do.
        if connection.vendor != "sqlite" or not working.is_set():
            connection.close()

    def _take_slot(self) -> bool:
        with self._lock:
            if self.busy == self.slots:
                self._turned_away = True
                return False
            self.busy += 1
            return True

    def _free_slot(self) -> bool:
        """Tell whether a wake-up was turned away, which may have been just after this slot's last look."""
        with self._lock:
            self.busy -= 1
            turned_away, self._turned_away = self._turned_away, False
            return turned_away


def idle() -> bool:
    return not any(lane.busy for lane in lanes)
