"""Reading and setting the entries of an index."""

from collections.abc import Iterable
from typing import NamedTuple

from worktrees.git.command import Git, nul_separated


class IndexEntry(NamedTuple):
    mode: str
    blob: str
    path: str


def entries(git: Git) -> list[IndexEntry]:
    found = []
    for field in git.fields("ls-files", "--stage", "-z"):
        about, path = field.split("\t", 1)
        mode, blob, _ = about.split()
        found.append(IndexEntry(mode, blob, path))
    return found


def set_entries(git: Git, entries: Iterable[IndexEntry]) -> None:
    if lines := nul_separated(f"{mode} {blob}\t{path}" for mode, blob, path in entries):
        git.run("update-index", "-z", "--index-info", stdin=lines)
