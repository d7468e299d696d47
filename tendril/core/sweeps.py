"""Periodic checks that pick up whatever a lost message or a dead worker left behind."""

import logging
import threading
import time
from collections.abc import Callable

from django.db import close_old_connections

logger = logging.getLogger(__name__)

Sweep = Callable[[], object]
TICK_SECONDS = 0.5
_intervals: dict[Sweep, float] = {}


def every(seconds: float) -> Callable[[Sweep], Sweep]:
    """Register a sweep. Every worker runs it, so it must be quick and safe to repeat; slow work belongs in a job."""

    def register(sweep: Sweep) -> Sweep:
        _intervals[sweep] = seconds
        return sweep

    return register


def sweep_until(stopped: threading.Event) -> None:
    due: dict[Sweep, float] = {}
    while not stopped.is_set():
        for sweep, seconds in list(_intervals.items()):
            if time.monotonic() >= due.get(sweep, 0):
                due[sweep] = time.monotonic() + seconds
                try:
                    sweep()
                except Exception:
                    logger.exception("The sweep %s failed", sweep.__name__)
                    close_old_connections()
        stopped.wait(TICK_SECONDS)
