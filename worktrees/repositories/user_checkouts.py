"""The folders on this host in which people work on registered repositories. Read without git, before each command."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from django.conf import settings

from worktrees.git import pointers
from worktrees.models import Repository

_assumed: ContextVar[list[Path] | None] = ContextVar("assumed_repositories", default=None)


@contextmanager
def assuming(repositories: list[Path]) -> Iterator[None]:
    """In this thread, take these for the registered ones: `tendril init` runs gates before there is a database."""
    token = _assumed.set(repositories)
    try:
        yield
    finally:
        _assumed.reset(token)


def registered() -> list[Path]:
    """The repositories that are given by a path or a file: URL."""
    if (assumed := _assumed.get()) is not None:
        return assumed
    sources = Repository.objects.order_by().values_list("source", flat=True)
    paths = (unquote(urlsplit(source).path) if source.startswith("file://") else source for source in sources)
    return [Path(path) for path in paths if path.startswith("/")]


def find(repositories: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    """Their checkouts with the user's linked worktrees, and their git directories. All are real paths."""
    checkouts, git_dirs = [], []
    for repository in repositories:
        try:
            top, common = _layout(repository, (repository / ".git").stat().st_ino)
            checkouts.append(top)
        except OSError:
            common = repository.resolve()
            if not os.access(common / "HEAD", os.F_OK):  # neither bare, nor on this host
                continue
        git_dirs.append(common)
        if common.name == ".git":  # the main checkout, also where a linked one was registered
            checkouts.append(common.parent)
        checkouts += _linked_worktrees(common)
    return list(dict.fromkeys(checkouts)), git_dirs


@lru_cache(maxsize=4096)
def _layout(checkout: Path, _inode: int) -> tuple[Path, Path]:
    return checkout.resolve(), pointers.common_dir(pointers.git_dir(checkout)).resolve()


def _linked_worktrees(common: Path) -> Iterator[Path]:
    try:
        changed_at = os.stat(f"{common}/worktrees").st_mtime_ns  # noqa: PTH116 - pathlib is slow
    except OSError:
        return
    for git_dir in _users_git_dirs(common, changed_at):
        if worktree := _worktree_of(git_dir):  # read each time, since it may have been moved
            yield worktree


@lru_cache(maxsize=4096)
def _users_git_dirs(common: Path, _changed_at: int) -> list[Path]:
    """Tendril's own worktrees are in its home, which is hidden anyway."""
    home = settings.TENDRIL_HOME.resolve()
    worktrees = {git_dir: _worktree_of(git_dir) for git_dir in common.glob("worktrees/*")}
    return [git_dir for git_dir, path in worktrees.items() if not path or home not in path.parents]


def _worktree_of(git_dir: Path) -> Path | None:
    worktree = pointers.worktree(git_dir)
    return worktree.resolve() if worktree else None
