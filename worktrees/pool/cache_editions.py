"""Which folder holds each tool's package cache, so that one can be pruned while commands still use it.

Retiring a cache starts a new, empty edition for those who come later. The old one goes when its last user has ended.
Editions are numbered across all tools. The records are empty files, since a full disk has no room for others.
"""

import fcntl
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from django.conf import settings

from tendril.core.processes.command import Editions
from worktrees import disk


@contextmanager
def held(purpose: str) -> Iterator[Editions]:
    """The present editions, none of which is removed until this ends or its process dies."""
    _records(purpose).mkdir(parents=True, exist_ok=True)
    with _turn(purpose):
        editions = present(purpose)
        lock = (_records(purpose) / f"{_latest(editions)}.held").open("a")
        fcntl.flock(lock, fcntl.LOCK_SH)
    with lock:
        yield editions


def present(purpose: str) -> Editions:
    return {tool: number for number, tool in _starts(purpose)}


def retire(purpose: str, tool: str) -> None:
    _records(purpose).mkdir(parents=True, exist_ok=True)
    with _turn(purpose):
        _start_record(purpose, _latest(present(purpose)) + 1, tool).touch()


def retired_at(purpose: str) -> float:
    """When any cache last was."""
    with _turn(purpose):
        return max((_start_record(purpose, *start).stat().st_mtime for start in _starts(purpose)), default=0)


def in_use(purpose: str) -> list[Editions]:
    """The present editions, and the earlier ones that somebody still holds. The rest are forgotten."""
    with _turn(purpose):
        starts, used = _starts(purpose), [present(purpose)]
        for lock in _records(purpose).glob("*.held"):
            if _is_held(lock):
                used.append({tool: number for number, tool in starts if number <= int(lock.stem)})
            else:
                lock.unlink()
        for number, tool in starts:
            if all(editions.get(tool) != number for editions in used):
                _start_record(purpose, number, tool).unlink()
        return used


def _is_held(lock: Path) -> bool:
    with lock.open() as file, suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return False
    return True


def _starts(purpose: str) -> list[tuple[int, str]]:
    names = (record.stem.partition(".") for record in _records(purpose).glob("*.start"))
    return sorted((int(number), tool) for number, _, tool in names)


def _latest(editions: Editions) -> int:
    return max(editions.values(), default=0)


def _start_record(purpose: str, number: int, tool: str) -> Path:
    return _records(purpose) / f"{number}.{tool}.start"


def _records(purpose: str) -> Path:
    """Beside the caches, where no command can write."""
    return settings.TENDRIL_HOME / "caches" / f"{purpose}-editions"


def _turn(purpose: str) -> AbstractContextManager[None]:
    return disk.locked(_records(purpose), "caches")
