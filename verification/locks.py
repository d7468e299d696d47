"""Locks by name, across the processes of one host. The system releases them when their holder dies."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.conf import settings
from filelock import FileLock, Timeout

from worktrees.errors import Stopped


@contextmanager
def hold(name: str, *, on_wait: Callable[[], object], should_stop: Callable[[], bool]) -> Iterator[None]:
    lock = FileLock(settings.TENDRIL_HOME / "locks" / f"gate-{hashlib.sha256(name.encode()).hexdigest()[:32]}")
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
