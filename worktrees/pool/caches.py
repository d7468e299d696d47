"""Pruning the package caches, which agents share with each other, as do gates.

A tool's cache goes whole, since most cannot do without single files, and only while no checkout could be using it.
"""

import logging
import stat
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from django.conf import settings
from filelock import FileLock, Timeout

from tendril.core import disk_space, sizes
from tendril.core.processes.homes import SEEDED_CACHES, cache_name
from tendril.core.processes.watching.disk_use import BLOCK, files_in
from worktrees import disk

logger = logging.getLogger(__name__)

UNUSED_SECONDS = 30 * 24 * 3600
# Environments link to these interpreters and browsers, also in people's own worktrees.
KEPT = frozenset(map(cache_name, SEEDED_CACHES))


class Cache(NamedTuple):
    last_use: float
    size: int
    folder: Path


def pruned_at(purpose: str) -> float:
    """What was set up before this time may have lost its downloads."""
    with suppress(FileNotFoundError):
        return _stamp(purpose).stat().st_mtime
    return 0


def prune(purpose: str) -> bool:
    """Return False if the caches are in use, so that it has to be tried again."""
    with ExitStack() as locks:
        if not _hold_checkouts(purpose, locks):
            return False
    unwanted = _unwanted(purpose, _measure(purpose))  # with no lock, since this may take a while
    with ExitStack() as locks:
        if unwanted and not _hold_checkouts(purpose, locks):
            return False
        for cache in unwanted:
            logger.info("Pruning %s, which holds %s", cache.folder, sizes.to_text(cache.size))
            _empty(cache.folder, purpose)
    return True


def choose(caches: Sequence[Cache], surplus: int, now: float) -> list[Cache]:
    """Those that are old, and then the least recently used, until `surplus` bytes are free."""
    chosen = []
    for cache in sorted(caches):
        if surplus > 0 or now - cache.last_use > UNUSED_SECONDS:
            chosen.append(cache)
            surplus -= cache.size
    return chosen


def _unwanted(purpose: str, caches: list[Cache]) -> list[Cache]:
    surplus = 0
    # Otherwise only warming has filled them, and would do so again and again.
    if any(note.stat().st_mtime > pruned_at(purpose) for note in _in_pools(f"{purpose}-*.used")):
        surplus = sum(cache.size for cache in caches) - settings.TENDRIL_CACHE_SIZE
    return choose(caches, max(surplus, disk_space.shortfall()), time.time())


def _measure(purpose: str) -> list[Cache]:
    caches = []
    for folder in _folder(purpose).glob("*"):
        if folder.name in KEPT or not disk.is_plain_folder(folder):
            continue
        last_use, size = 0.0, 0
        for file in files_in([folder]):
            if stat.S_ISREG(file.st_mode):  # a folder's time of access would be that of this very look
                last_use, size = max(last_use, file.st_atime, file.st_mtime), size + BLOCK * file.st_blocks
        if size:
            caches.append(Cache(last_use, size, folder))
    return caches


def _empty(folder: Path, purpose: str) -> None:
    """It is moved first, so that a crash leaves no half of a cache. The folder stays, since HOMEs link to it."""
    with suppress(OSError):  # a full disk may have no room for it yet
        _stamp(purpose).touch()
    discarded = folder.with_name("discarded")
    if folder != discarded:
        disk.remove(discarded)
        with suppress(OSError):
            folder.rename(discarded)
    disk.remove(discarded)
    disk.remove(folder)
    folder.mkdir()
    _stamp(purpose).touch()


def _hold_checkouts(purpose: str, locks: ExitStack) -> bool:
    try:
        for path in {path.with_suffix(".busy") for path in _in_pools(f"{purpose}-*")}:
            locks.enter_context(FileLock(path).acquire(blocking=False))
    except Timeout:
        return False
    return True


def _in_pools(pattern: str) -> list[Path]:
    return list((settings.TENDRIL_HOME / "worktrees").glob(f"*/{pattern}"))


def _folder(purpose: str) -> Path:
    return settings.TENDRIL_HOME / "caches" / purpose


def _stamp(purpose: str) -> Path:
    return _folder(purpose).with_suffix(".pruned")
