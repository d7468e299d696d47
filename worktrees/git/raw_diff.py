"""Which files differ, with the mode and the blob of each."""

from collections.abc import Iterable
from typing import NamedTuple

from worktrees.git.command import Git

OPTIONS = ("-r", "-z", "--no-renames")


class Entry(NamedTuple):
    path: str
    status: str  # A, M, D or T
    mode: str
    blob: str
    old_blob: str


def between(git: Git, old: str, new: str) -> list[Entry]:
    return _parse(git.fields("diff-tree", *OPTIONS, "--end-of-options", old, new))


def of_commits(git: Git, commits: Iterable[str]) -> list[Entry]:
    """What each changes, against every one of its parents."""
    names = "".join(f"{commit}\n" for commit in commits).encode()
    return _parse(git.fields("diff-tree", *OPTIONS, "--stdin", "--no-commit-id", "--root", "-m", stdin=names))


def _parse(fields: list[str]) -> list[Entry]:
    entries = []
    for about, path in zip(fields[::2], fields[1::2], strict=True):
        _, mode, old_blob, blob, status = about.split()
        entries.append(Entry(path, status, mode, blob, old_blob))
    return entries
