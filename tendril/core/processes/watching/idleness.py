"""Telling a command that is quietly at work from one that hangs."""

from collections.abc import Callable

from tendril.core.processes.watching.process_tree import Sample

# A runtime that only waits still runs its timers and collects its garbage, which stays below these rates.
BUSY_SHARE_OF_A_CORE = 0.05
BUSY_BYTES_PER_SECOND = 2
LONGEST_WINDOW = 30


class Idleness:
    """Idle means no output, no work by its processes and nothing to wait for, for `timeout` seconds."""

    def __init__(self, timeout: float, is_waiting: Callable[[], bool], now: float) -> None:
        self._is_waiting = is_waiting
        self._timeout, self._window = timeout, min(timeout / 2, LONGEST_WINDOW)
        self._last_active = self._window_began = now
        self._before = Sample()

    def note_activity(self, now: float) -> None:
        self._last_active = now

    def is_due(self, now: float) -> bool:
        return now - self._window_began >= self._window

    def is_idle(self, sample: Sample, now: float) -> bool:
        """Judge the work since the last call, which is due once in each window."""
        seconds = now - self._window_began
        computed = sample.cpu_seconds - self._before.cpu_seconds > BUSY_SHARE_OF_A_CORE * seconds
        wrote = sample.written - self._before.written > BUSY_BYTES_PER_SECOND * seconds
        if computed or wrote or self._is_waiting():
            self.note_activity(now)
        self._before, self._window_began = sample, now
        return now - self._last_active >= self._timeout
