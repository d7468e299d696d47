"""Sends wake-ups from a thread of its own, so that a broker that is down or hangs delays no request."""

import logging
import os
import threading
from collections import Counter

from kombu import Connection

from tendril.core.jobs.celery import app

logger = logging.getLogger(__name__)


class Outbox:
    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._unsent: Counter[tuple[str, str, int]] = Counter()
        self._changed = threading.Condition()
        self._sender: threading.Thread | None = None
        self._broker: Connection | None = None
        self._failing = False

    def put(self, job: str, queue: str, passes: int, *, at_most: int) -> None:
        """Queue a wake-up, unless `at_most` of its kind are waiting to be sent."""
        with self._changed:
            self._unsent[job, queue, passes] = min(self._unsent[job, queue, passes] + 1, at_most)
            self._changed.notify()
            if not self._sender:
                self._sender = threading.Thread(target=self._send_forever, name="outbox", daemon=True)
                self._sender.start()

    def _send_forever(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._unsent)
                batch, self._unsent = self._unsent, Counter()
            try:
                self._broker = self._broker or app.connection_for_write()
                for job, queue, passes in batch.elements():
                    app.send_task(job, [passes], queue=queue, connection=self._broker, retry=False, ignore_result=True)
                self._failing = False
            except Exception as error:  # the rows are committed, and the sweep will find them
                if not self._failing:
                    logger.warning("Could not wake a worker, so work starts with the next sweep: %s", error)
                if self._broker:
                    self._broker.collect()
                self._broker, self._failing = None, True


outbox = Outbox()
