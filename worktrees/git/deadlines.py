"""Ending a git process that takes too long. One thread watches them all, since starting one costs as much as git."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

GRACE_SECONDS = 5
LOOK_SECONDS = 1

Process = subprocess.Popen[bytes]


class Deadlines:
    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._due: dict[Process, float] = {}
        self._started = threading.Lock()

    @contextmanager
    def hold_to(self, seconds: float, process: Process) -> Iterator[None]:
        if self._started.acquire(blocking=False):
            threading.Thread(target=self._watch, name="git-deadlines", daemon=True).start()
        self._due[process] = time.monotonic() + seconds
        try:
            yield
        finally:
            del self._due[process]

    def _watch(self) -> None:
        while True:
            time.sleep(LOOK_SECONDS)
            for process, moment in self._due.copy().items():
                if moment <= time.monotonic():
                    end(process)


def end(process: Process) -> None:
    """TERM first, on which git removes its lock files."""
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGTERM)
        try:
            process.wait(GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)


hold_to = Deadlines().hold_to
