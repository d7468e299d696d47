"""Taking turns at a database's one write lock.

SQLite's own waiting sleeps in steps of up to 100 ms, during which the lock lies idle or a latecomer takes it. Here the
next in line wakes at once. SQLite's lock still decides who may write, so other programs need know nothing of this.
"""

import fcntl
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from django.db import OperationalError

LOCKED = "database is locked"  # SQLite's own words for it


class Turn:
    """Threads queue for a lock, and the first of each process for a file. A holder's death frees both."""

    def __init__(self, database: str) -> None:
        self._path, self._in_process = Path(f"{database}-turn"), threading.Lock()
        self._waiter = ThreadPoolExecutor(1, "turn")  # flock has no time limit

    def take(self, patience: float) -> None:
        if not self._in_process.acquire(timeout=patience):
            raise OperationalError(LOCKED)
        try:
            self._file = os.open(self._path, os.O_RDONLY | os.O_CREAT, 0o600)
        except OSError as error:
            self._in_process.release()
            raise OperationalError(f"{self._path}: {error.strerror}") from None
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._wait(patience)

    def give_back(self) -> None:
        fcntl.flock(self._file, fcntl.LOCK_UN)  # a process that is being started may have a copy of the descriptor
        os.close(self._file)
        self._in_process.release()

    def _wait(self, patience: float) -> None:
        waiting = self._waiter.submit(fcntl.flock, self._file, fcntl.LOCK_EX)
        try:
            waiting.result(patience)
        except BaseException as error:
            waiting.add_done_callback(lambda _: self.give_back())
            raise OperationalError(LOCKED) if isinstance(error, TimeoutError) else error from None


_turns: dict[str, Turn] = {}
os.register_at_fork(after_in_child=_turns.clear)


def turn_at(database: str) -> Turn:
    return _turns.get(database) or _turns.setdefault(database, Turn(database))
