"""Locks across the processes of one host. The system releases them when their holder dies."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from worktrees.disk import short_hash
from worktrees.errors import Stopped


def named(name: str) -> Path:
    """A gate's `lock`. It is outside TENDRIL_HOME, since workers with separate homes may share one test database."""
    return Path(tempfile.gettempdir(), f"tendril-{os.getuid()}-{short_hash(name)}.lock")


@contextmanager
def hold(path: Path, *, on_wait: Callable[[], object], should_stop: Callable[[], bool]) -> Iterator[None]:
    lock = FileLock(path, mode=0o600)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        on_wait()
        try:
            lock.acquire(cancel_check=should_stop)
        except Timeout:
            raise Stopped from None
    try:
        yield
    finally:
        lock.release()
