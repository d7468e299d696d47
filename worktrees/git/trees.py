"""Listing a tree's files, and making a new tree with some of them changed, without a checkout."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from django.conf import settings

from worktrees.git.command import Git, nul_separated


class TreeEntry(NamedTuple):
    mode: str
    kind: str
    blob: str

    def at(self, path: str) -> str:
        """The line for `edited` that puts it at `path`."""
        return f"{self.mode} {self.blob}\t{path}"


def entries(git: Git, tree: str) -> list[tuple[str, TreeEntry]]:
    """Every file, link and submodule, with its path. A crafted tree can have a path twice."""
    lines = (line.partition("\t") for line in git.fields("ls-tree", "-r", "-z", "--full-tree", tree))
    return [(path, TreeEntry(*about.split())) for about, _, path in lines]


def removal(path: str, commit: str) -> str:
    """The line for `edited` that takes `path` out. `commit` only gives the length of an id."""
    return f"0 {'0' * len(commit)}\t{path}"


def edited(git: Git, tree: str, lines: Iterable[str]) -> str:
    """The id of the tree after these lines of `update-index --index-info`."""
    with index_of(git, tree) as indexed:
        indexed.run("update-index", "-z", "--index-info", stdin=nul_separated(lines))
        return indexed.text("write-tree")


@contextmanager
def index_of(git: Git, tree: str) -> Iterator[Git]:
    """The same git, on an index of its own that holds the tree."""
    with TemporaryDirectory(dir=settings.TENDRIL_HOME) as folder:
        indexed = git.with_env(GIT_INDEX_FILE=Path(folder, "index"))
        indexed.run("read-tree", tree)
        yield indexed
