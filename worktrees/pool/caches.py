"""Pruning the package caches, which agents share with each other, as do gates.

A tool's cache goes whole, since most cannot do without single files.
"""

import logging
import stat
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from django.conf import settings

from tendril.core import disk_space, sizes
from tendril.core.processes.command import edition_name
from tendril.core.processes.homes import CACHE_LOCKS, CACHE_VARIABLES, CACHES, SEEDED_CACHES, cache_name
from tendril.core.processes.watching.disk_use import BLOCK, files_in
from worktrees import disk
from worktrees.pool import cache_editions

logger = logging.getLogger(__name__)

UNUSED_SECONDS = 30 * 24 * 3600
TOOLS = (*map(cache_name, CACHES), *CACHE_VARIABLES.values())
# Environments link to these interpreters and browsers, also in people's own worktrees.
KEPT = frozenset(map(cache_name, (*SEEDED_CACHES, *CACHE_LOCKS)))


class Cache(NamedTuple):
    last_use: float
    size: int
    tool: str


def prune(purpose: str) -> None:
    """Retire the caches that are unwanted. Those that a command still uses go with a later `remove_retired`."""
    remove_retired(purpose)
    editions = cache_editions.present(purpose)
    folders = {tool: _folder(purpose) / edition_name(tool, editions) for tool in TOOLS}
    caches = [cache for tool, folder in folders.items() if (cache := _measure(tool, folder)).size]
    surplus = sum(cache.size for cache in caches) - settings.TENDRIL_CACHE_SIZE if _was_used(purpose) else 0
    if shortfall := disk_space.shortfall():
        going = (path for path in _entries(purpose) if path not in folders.values())
        surplus = max(surplus, shortfall - BLOCK * sum(file.st_blocks for file in files_in(going)))
    for cache in choose(caches, surplus, time.time()):
        logger.info("Pruning %s, which holds %s", folders[cache.tool], sizes.to_text(cache.size))
        cache_editions.retire(purpose, cache.tool)
    remove_retired(purpose)


def remove_retired(purpose: str) -> None:
    """With them goes whatever else was put among the caches. It is cheap when there is nothing to remove."""
    entries = _entries(purpose)  # first, or an edition that starts meanwhile would look like none that is in use
    used = {edition_name(tool, editions) for editions in cache_editions.in_use(purpose) for tool in TOOLS}
    for path in entries:
        if path.name not in used:
            disk.remove(path)


def choose(caches: Sequence[Cache], surplus: int, now: float) -> list[Cache]:
    """Those that are old, and then the least recently used, until `surplus` bytes are free."""
    chosen = []
    for cache in sorted(caches):
        if surplus > 0 or now - cache.last_use > UNUSED_SECONDS:
            chosen.append(cache)
            surplus -= cache.size
    return chosen


def _was_used(purpose: str) -> bool:
    """By a run, since the last pruning. Otherwise only warming has filled them, and would do so again and again."""
    pruned_at = cache_editions.retired_at(purpose)
    notes = (settings.TENDRIL_HOME / "worktrees").glob(f"*/{purpose}-*.used")
    return any(note.stat().st_mtime > pruned_at for note in notes)


def _measure(tool: str, folder: Path) -> Cache:
    last_use, size = 0.0, 0
    for file in files_in([folder]):
        if stat.S_ISREG(file.st_mode):  # a folder's time of access would be that of this very look
            last_use, size = max(last_use, file.st_atime, file.st_mtime), size + BLOCK * file.st_blocks
    return Cache(last_use, size, tool)


def _entries(purpose: str) -> list[Path]:
    return [path for path in _folder(purpose).glob("*") if path.name not in KEPT]


def _folder(purpose: str) -> Path:
    return settings.TENDRIL_HOME / "caches" / purpose
