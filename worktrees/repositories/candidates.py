"""A first look at a source that is not registered yet."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from django.conf import settings

from tendril.core.errors import Invalid
from worktrees.errors import GitError
from worktrees.git import sources
from worktrees.git.command import Git
from worktrees.models import Repository
from worktrees.repositories import clones
from worktrees.repositories.bases import BaseMissing


def at(source: str | Path) -> Repository:
    """An unsaved repository, which says only where it is."""
    location, is_url, login = sources.parse(str(source))
    return Repository(source=location if is_url else str(_top_folder(location)), is_url=is_url, login=login)


@contextmanager
def look_at(repository: Repository, *, with_history: bool = False) -> Iterator[clones.Clone]:
    """Read its base and config. A URL's clone is thrown away: this may be the web host, which needs none."""
    try:
        with TemporaryDirectory(dir=settings.TENDRIL_HOME) as folder:
            if repository.is_url:
                options = () if with_history else ("--depth=1", "--no-single-branch")
                clone = clones.make_clone(repository, Path(folder, "look.git"), *options)
            else:
                clone = clones.open_clone(repository)
            _read_base(clone)
            yield clone
    except GitError as error:
        raise sources.bad_source(f"{repository.source} cannot be read: {error.message}") from None


def continues(clone: clones.Clone, earlier: Repository) -> bool:
    """Whether it is the same project: it has the commit at which the other's base was last seen."""
    return not earlier.base_commit or bool(clone.git.commit_id(earlier.base_commit))


def _top_folder(text: str) -> Path:
    try:
        git = Git(Path(text).expanduser().resolve())
        if not git.folder.is_dir():
            raise sources.bad_source(f"There is no folder {git.folder}.")
        top = git.attempt("rev-parse", "--show-toplevel").status == 0
        found = Path(git.text("rev-parse", "--show-toplevel" if top else "--absolute-git-dir")).resolve()
    except GitError as error:
        raise sources.bad_source(f"{text} is not a git repository that can be used: {error.message}") from None
    except (OSError, RuntimeError) as error:
        raise sources.bad_source(f"The path cannot be read: {error}") from None
    return found.parent if found.name == ".git" else found


def _read_base(clone: clones.Clone) -> None:
    try:
        clone.base(fetch=False)
    except BaseMissing:
        pass  # a new login may be what lets a worker find it
    except Invalid as error:
        if error.code != "BAD_CONFIG":  # that one is on the row now, and runs are refused until it is mended
            raise
