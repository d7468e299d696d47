"""Taking turns at a database's one write lock.

SQLite's own waiting sleeps in steps of up to 100 ms, during which the lock lies idle or a latecomer takes it. Here the
next in line wakes at once. SQLite's lock still decides who may write, so other programs need know nothing of this.
"""

import fcntl
import os
import threading
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path

from django.db import OperationalError

LOCKED = "database is locked"  # SQLite's own words for it


class Turn:
    """Threads queue for a lock, and the first of each process for a file. A holder's death frees both."""

    def __init__(self, database: str) -> None:
        self._path, self._in_process = Path(f"{database}-turn"), threading.Lock()

    def take(self, patience: float) -> None:
        if not self._in_process.acquire(timeout=patience):
            raise OperationalError(LOCKED)
        with ExitStack() as held:
            held.callback(self._in_process.release)
            try:
                file = os.open(self._path, os.O_RDONLY | os.O_CREAT, 0o644)  # empty, and any user can lock it
                held.callback(_unlock, file)
                _lock(file, patience, held)
            except (OSError, RuntimeError) as error:
                raise OperationalError(f"{self._path} cannot be locked: {error}") from None
            self._held = held.pop_all()

    def give_back(self) -> None:
        self._held.close()


def _lock(file: int, patience: float, held: ExitStack) -> None:
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return
    waiting: Future[None] = Future()
    # flock has no time limit, and a process could not exit while an executor's thread was waiting in it.
    threading.Thread(target=_wait_for_lock, args=[file, waiting], name="turn", daemon=True).start()
    try:
        waiting.result(patience)
    except TimeoutError:
        later = held.pop_all()
        waiting.add_done_callback(lambda _: later.close())
        raise OperationalError(LOCKED) from None


def _wait_for_lock(file: int, waiting: Future[None]) -> None:
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
    except OSError as error:
        waiting.set_exception(error)
    else:
        waiting.set_result(None)


def _unlock(file: int) -> None:
    with suppress(OSError):
        fcntl.flock(file, fcntl.LOCK_UN)  # a process that is being started may have a copy of the descriptor
    os.close(file)


_turns: dict[str, Turn] = {}
os.register_at_fork(after_in_child=_turns.clear)


def turn_at(database: str) -> Turn:
    return _turns.get(database) or _turns.setdefault(database, Turn(database))
