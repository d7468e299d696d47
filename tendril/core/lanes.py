"""Background work. The database holds what is to be done; a Celery message only wakes a worker to look."""

import logging
import threading
from collections.abc import Callable
from functools import partial

from django.conf import settings
from django.db import transaction

from tendril.core import sweeps
from tendril.core.celery import app, host_queue
from tendril.core.leases import LeaseLost

logger = logging.getLogger(__name__)

draining = threading.Event()  # this worker takes no new work
stopping = threading.Event()  # and hands back the work that it has
lanes: list["Lane"] = []


class Lane:
    """One kind of work, with slots of its own in each worker, so that no kind starves another.

    `work_one` takes one waiting row, works it and returns True, or returns False if there was none.
    `waiting` counts the rows that a worker could take now.
    """

    def __init__(
        self, name: str, *, slots: int, work_one: Callable[[], bool], waiting: Callable[[], int], every: float = 1
    ) -> None:
        self.slots, self._work_one, self._waiting = slots, work_one, waiting
        self._free = threading.BoundedSemaphore(slots)
        self._job = app.task(name=name)(lambda: self.drain())
        sweeps.every(every)(self.sweep)
        lanes.append(self)

    def wake(self, host: str | None = None) -> None:
        """Wake any worker, or one on `host`, once the present transaction is committed."""
        transaction.on_commit(partial(self._send, host))

    def drain(self) -> None:
        """Work until nothing waits. With every slot busy there is nothing to do: each looks again when it is done."""
        if not self._free.acquire(blocking=False):
            return
        try:
            while not draining.is_set() and self._work_one():
                pass
        except LeaseLost as lost:
            logger.warning("Lost the lease on %s; another worker carries on", lost)
        finally:
            self._free.release()

    def sweep(self) -> None:
        for _ in range(min(self._waiting(), self.slots)):
            self._send(settings.TENDRIL_HOST)

    def _send(self, host: str | None) -> None:
        try:
            self._job.apply_async(queue=host_queue(host) if host else None, retry=False)
        except Exception as error:  # the row is committed, and the sweep will find it
            logger.warning("Could not wake a worker: %s", error)
