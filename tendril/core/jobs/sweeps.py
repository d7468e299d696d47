"""Periodic checks that pick up whatever a lost message or a dead worker left behind."""

import logging
import threading
import time
from collections.abc import Callable

from django.db import connection

from tendril.core.db.connections import is_outage

logger = logging.getLogger(__name__)

Sweep = Callable[[], object]
HOUSEKEEPING_SECONDS = 60  # sweeps this rare have a thread of their own, so they may take a while
_intervals: dict[Sweep, float] = {}


def every(seconds: float) -> Callable[[Sweep], Sweep]:
    """Register a sweep. Every worker runs it, so it must be quick and safe to repeat; slow work belongs in a job."""

    def register(sweep: Sweep) -> Sweep:
        _intervals[sweep] = seconds
        return sweep

    return register


def sweep_until(stopped: threading.Event) -> None:
    rare = {sweep: seconds for sweep, seconds in _intervals.items() if seconds >= HOUSEKEEPING_SECONDS}
    threading.Thread(target=_repeat, args=[rare, stopped], name="housekeeping", daemon=True).start()
    _repeat({sweep: seconds for sweep, seconds in _intervals.items() if sweep not in rare}, stopped)


def _repeat(intervals: dict[Sweep, float], stopped: threading.Event) -> None:
    due = dict.fromkeys(intervals, 0.0)
    failures: dict[Sweep, str] = {}
    while due and not stopped.wait(max(0, min(due.values()) - time.monotonic())):
        now = time.monotonic()
        for sweep in [sweep for sweep, moment in due.items() if moment <= now]:
            due[sweep] = now + intervals[sweep]
            try:
                sweep()
                failures.pop(sweep, None)
            except Exception as error:
                if failures.get(sweep) != repr(error):  # say it once, not every second
                    logger.error("The sweep %s failed: %s", sweep.__qualname__, error, exc_info=not is_outage(error))
                failures[sweep] = repr(error)
                connection.close()
        if min(intervals.values()) >= HOUSEKEEPING_SECONDS:  # it would go stale by the next time
            connection.close()
    connection.close()
