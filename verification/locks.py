"""Locks by name, across the processes of one host. The system releases them when their holder dies."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from filelock import FileLock, Timeout

from worktrees.disk import short_hash
from worktrees.errors import Stopped


def path_of(name: str) -> Path:
    return settings.TENDRIL_HOME / "locks" / f"gate-{short_hash(name)}"


@contextmanager
def hold(name: str, *, on_wait: Callable[[], object], should_stop: Callable[[], bool]) -> Iterator[None]:
    lock = FileLock(path_of(name))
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
