"""Telling whether anything in a folder has changed, including what git does not track."""

import os
import stat
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

# A path in the checkout, and its signature. A file's covers the inode and ctime, which no process can set back.
# A folder's is its mode, negated: what it holds has entries of its own.
Manifest = dict[str, int]


def scan(root: Path, *, enter: Container[str] | None = None) -> Manifest:
    """Everything but the top `.git`. With `enter`, other folders are listed but not looked into."""
    found: Manifest = {}
    folders = [""]
    while folders:
        prefix = folders.pop()
        descriptor = os.open(f"{root}/{prefix}", os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in os.listdir(descriptor):  # noqa: PTH208 - by descriptor, the kernel walks no path again
                if (path := prefix + name) != ".git":
                    found[path] = mark = _signature(os.lstat(name, dir_fd=descriptor))
                    if mark < 0 and (enter is None or path in enter):
                        folders.append(path + "/")
        finally:
            os.close(descriptor)
    return found


def signature(path: Path) -> int | None:
    try:
        return _signature(path.lstat())
    except (FileNotFoundError, NotADirectoryError):
        return None


def signatures(root: Path, paths: Iterable[str]) -> dict[str, int | None]:
    """Of `paths` and the folders above them; None for what is not there, or only through a link."""
    found: dict[str, int | None] = {}
    for path in sorted({name for leaf in paths for name in (leaf, *folders_above(leaf))}):
        parent = path.rpartition("/")[0]
        found[path] = signature(root / path) if not parent or is_folder(found[parent]) else None
    return found


def updated(manifest: Manifest, changes: dict[str, int | None]) -> Manifest:
    merged = manifest | {path: mark for path, mark in changes.items() if mark is not None}
    for path, mark in changes.items():
        if mark is None:
            merged.pop(path, None)
    return merged


def is_folder(mark: int | None) -> bool:
    return mark is not None and mark < 0


def folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def is_within(path: str, roots: Container[str]) -> bool:
    return path in roots or any(folder in roots for folder in folders_above(path))


def _signature(found: os.stat_result) -> int:
    if stat.S_ISDIR(found.st_mode):
        return -found.st_mode
    return abs(hash((found.st_ino, found.st_ctime_ns, found.st_mtime_ns, found.st_size, found.st_mode)))
