"""What is tracked in a person's checkout, and where its other links lead. Cached, for it is asked before commands."""

import os
import time
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from django.conf import settings

from tendril.core.masking import SECRET_NAME
from worktrees import disk, manifests
from worktrees.errors import GitError
from worktrees.git import pointers
from worktrees.git.command import Git

SETTLED_NS = 2 * 10**9  # within one tick of the file system's clock, a folder can change and keep its time
FOLDERS_SEARCHED = 100  # for links, from the top down
NOT_SEARCHED = frozenset({".git", "node_modules", ".venv", "venv", "__pycache__", "target"})
SYSTEM_FOLDERS = ("/usr/", "/nix/", "/etc/ssl/", "/etc/pki/")


class Listing(NamedTuple):
    files: frozenset[str] = frozenset()  # links too
    folders: frozenset[str] = frozenset()
    links: tuple[str, ...] = ()


def count(top: str) -> int:
    """About how many files are tracked, from the header of the index."""
    return int.from_bytes(disk.read_plain(_index(top), 12)[8:])


def tracked_at(top: str, path: str) -> list[str]:
    """The tracked file at `path`, or those below it."""
    files = _tracked(top, manifests.signature(_index(top)))
    position = bisect_left(files, path)
    if files[position : position + 1] == [path]:
        return [path]
    return files[bisect_left(files, path + "/") : bisect_left(files, path + "0")]  # "0" comes next after "/"


def tracked_by_folder(top: str) -> list[str]:
    """The tracked files, where a folder that holds nothing else stands for its own. Its name ends in a slash."""
    folders = _tracked_folders(top, manifests.signature(_index(top)))
    whole: set[str] = set()
    for folder, tracked in folders.items():
        found = _listing(folder)
        inner_are_whole = (found.folders | tracked.folders) - whole <= {f"{folder}/__pycache__"}
        if inner_are_whole and found.files <= tracked.files and found.folders >= tracked.folders and folder != top:
            whole.add(folder)
    mixed = [tracked for folder, tracked in folders.items() if folder not in whole]
    inner = (f"{folder}/" for tracked in mixed for folder in tracked.folders if folder in whole)
    return [*inner, *(file for tracked in mixed for file in tracked.files)]


def linked_from(top: str) -> Iterator[Path]:
    """Where untracked links lead, as in `.env -> ~/secrets/shop`. Programs, and folders by other names, are tools."""
    for link in _links(top):
        target = os.path.realpath(link)
        is_data = Path(target).is_file() and not os.access(target, os.X_OK)
        if not (is_data or SECRET_NAME.search(Path(link).name)) or target.startswith(SYSTEM_FOLDERS):
            continue
        is_elsewhere = not manifests.is_within(target, (top, os.path.realpath(settings.TENDRIL_HOME)))
        if is_elsewhere and not Path(top).is_relative_to(target) and not tracked_at(top, link):
            yield Path(target)


def _links(top: str) -> Iterator[str]:
    folders = deque([top])
    for _ in range(FOLDERS_SEARCHED):
        if not folders:
            return
        found = _listing(folders.popleft())
        yield from found.links
        folders.extend(sorted(inner for inner in found.folders if inner.rpartition("/")[2] not in NOT_SEARCHED))


def _listing(folder: str) -> Listing:
    try:
        changed_at = os.stat(folder).st_ctime_ns  # noqa: PTH116 - pathlib is slow
        is_settled = time.time_ns() - changed_at > SETTLED_NS
        return _list(folder, changed_at) if is_settled else _list.__wrapped__(folder, changed_at)
    except OSError:
        return Listing(files=frozenset({folder}))  # never taken for wholly tracked


@lru_cache(maxsize=50_000)
def _list(folder: str, _changed_at: int) -> Listing:
    with os.scandir(folder) as found:
        entries = list(found)
    folders = frozenset(entry.path for entry in entries if entry.is_dir(follow_symlinks=False))
    links = tuple(entry.path for entry in entries if entry.is_symlink())
    return Listing(frozenset(entry.path for entry in entries) - folders, folders, links)


def _index(top: str) -> Path:
    return pointers.git_dir(Path(top)) / "index"


@lru_cache(maxsize=128)
def _tracked(top: str, _index_signature: int | None) -> list[str]:
    try:
        return sorted(f"{top}/{name}" for name in Git(Path(top)).fields("ls-files", "--recurse-submodules", "-z"))
    except GitError:  # such as a worktree that was deleted
        return []


@lru_cache(maxsize=128)
def _tracked_folders(top: str, index_signature: int | None) -> dict[str, Listing]:
    """Each with what is tracked directly in it, the deepest first."""
    files: dict[str, set[str]] = defaultdict(set)
    folders: dict[str, set[str]] = defaultdict(set)
    for file in _tracked(top, index_signature):
        folder = file.rpartition("/")[0]
        files[folder].add(file)
        while folder != top and folder not in folders[parent := folder.rpartition("/")[0]]:
            folders[parent].add(folder)
            folder = parent
    deepest_first = sorted(files.keys() | folders.keys(), key=len, reverse=True)
    return {folder: Listing(frozenset(files[folder]), frozenset(folders[folder])) for folder in deepest_first}
