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
        self._due: dict[Process, list[tuple[float, signal.Signals]]] = {}
        self._starting, self._is_watching = threading.Lock(), False

    @contextmanager
    def hold_to(self, seconds: float, process: Process) -> Iterator[None]:
        """The block waits for the process's output, which a helper such as ssh can hold open after git has ended."""
        with self._starting:
            if not self._is_watching:
                threading.Thread(target=self._watch, name="git-deadlines", daemon=True).start()
                self._is_watching = True
        deadline = time.monotonic() + seconds
        self._due[process] = [(deadline, signal.SIGTERM), (deadline + GRACE_SECONDS, signal.SIGKILL)]
        try:
            yield
        finally:
            del self._due[process]

    def _watch(self) -> None:
        while True:
            time.sleep(LOOK_SECONDS)
            for process, steps in self._due.copy().items():
                if steps and steps[0][0] <= time.monotonic():
                    _, number = steps.pop(0)  # each is sent once, since the id may come to be another process's
                    with suppress(OSError):
                        os.killpg(process.pid, number)


def end(process: Process) -> None:
    """TERM first, on which git removes its lock files."""
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGTERM)
        try:
            process.wait(GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)


hold_to = Deadlines().hold_to
