"""This host's git repository for a registered one: the user's own for a path, Tendril's clone for a URL."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from django.conf import settings

from tendril.core.errors import Invalid, Unavailable
from worktrees import detection, disk
from worktrees.config import Config
from worktrees.errors import GitError
from worktrees.git import merging, sources
from worktrees.git.branches import Branches
from worktrees.git.command import Git
from worktrees.git.merging import Merged
from worktrees.git.names import ORIGIN
from worktrees.models import Repository
from worktrees.repositories import bases, renaming
from worktrees.repositories.bases import Base, BaseMissing

_detected: dict[tuple[Path, str], tuple[object, Config]] = {}


class RepositoryMissing(Unavailable):
    def __init__(self, repository: Repository) -> None:
        detail = f"The repository {repository.name} is not at {repository.source} on the host {settings.TENDRIL_HOST}."
        super().__init__("REPOSITORY_MISSING", detail, "Put it back, or say where it is now with `tendril repos move`.")


class Clone(Branches):
    _base_commit = ""  # as last seen

    def base(self, fetch: bool = True, *, branch: str = "") -> Base:
        """The repository's base, or the `branch` that a plan lands on in its place."""
        require_registered(self.repository)
        if fetch and self.repository.is_url:
            self._fetch_and_remember()
        try:
            as_written = bases.find(self, fetch=fetch)
            base = self._completed(as_written)
        except Invalid as error:
            self._remember(config_error=error.detail, base_is_missing=False)
            raise
        except BaseMissing as error:
            if self.repository.is_url and not fetch:  # another host may have followed the remote to a newer branch
                return self.base(branch=branch)
            self._remember(base_is_missing=True, note=str(error))
            raise
        is_current = fetch or not self.repository.is_url  # a clone that lags behind would undo a rename
        if is_current and (refusal := self._take_name(base.config.name)):
            base = base._replace(note=f"{base.note} {refusal}".strip())
        config = base.config.model_dump(mode="json")
        soundness = {"config_error": "", "base_is_missing": False, "note": base.note}
        self._remember(config=config, base_branch=base.branch, defaults=base.defaults, **soundness)
        self.repository.base_commit = base.commit  # stored by the upkeep, so that no run waits for that write
        if branch not in ("", base.branch):
            base = self._completed(bases.other(self, as_written, branch, fetch=fetch))
        self._base_commit = base.commit
        return base

    @property
    def copy_folder(self) -> Path:
        """Where the operator puts `copy` files if there is no checkout. It may still have a former name."""
        root = settings.TENDRIL_HOME / "copy"
        present = root / self.repository.name
        if not present.is_dir():
            for name in self.repository.former_names:
                if (root / name).is_dir() and not Repository.objects.filter(name=name).exists():
                    return root / name
        return present

    def merge_trees(self, ours: str, theirs: str) -> Merged:
        """Merge two commits without a checkout. With conflicts, the tree holds their markers."""
        base = self._base_commit or self.base(fetch=False).commit
        return merging.merge(self, self._id(ours), self._id(theirs), base)

    def apply(self, fork: str, commit: str, *, onto: str) -> Merged:
        """Put the change from `fork` to `commit` on a tree. A plain merge would also bring all that `fork` has."""
        if onto == self.tree(fork):
            return Merged(self.tree(commit), [])
        return self.merge_trees(self.commit_tree(onto, [fork], "Stack"), commit)

    def _fetch_and_remember(self) -> None:
        try:
            self.fetch_all()
        except GitError as error:
            self._remember(out_of_reach=f"The last fetch failed: {error.message}")
            raise
        self._remember(out_of_reach="")

    def _completed(self, base: Base) -> Base:
        """With what detection adds to its config."""
        key, question = (self.common_dir, base.branch), (base.commit, base.config)
        known = _detected.get(key)
        if not known or known[0] != question:
            known = _detected[key] = question, detection.complete(self, base.commit, base.config)
        return base._replace(config=known[1])

    def _take_name(self, name: str | None) -> str:
        """Say why not, if the repository cannot have the name that its config gives."""
        if not name or name == self.repository.name or renaming.rename(self.repository, name):
            return ""
        return f"`name` has no effect, because another repository is registered as {name}."

    def _remember(self, **seen: Any) -> None:
        """Keep what was seen on the repository's row, for hosts that have no clone."""
        repository, rows = self.repository, Repository.objects
        if any(getattr(repository, field) != value for field, value in seen.items()):
            vars(repository).update(seen)
            if repository.pk:
                rows.filter(pk=repository.pk, source=repository.source).update(**seen)


def require_registered(repository: Repository) -> None:
    if repository.removed_at:
        detail = f"The repository {repository.name} has been removed."
        raise Invalid("REPOSITORY_REMOVED", detail, "Register it again to go on with its work.")


def is_missing(repository: Repository) -> bool:
    path = Path(repository.source)
    return not repository.is_url and not (path / ".git").exists() and not (path / "HEAD").exists()


def open_clone(repository: Repository) -> Clone:
    if not repository.is_url:
        if is_missing(repository):
            raise RepositoryMissing(repository)
        path = Path(repository.source)
        return Clone(repository, path, *git_dirs(path))
    path = clone_path(repository)
    if not path.exists():
        with disk.locked(path, "clone"):
            if not path.exists():
                draft = path.with_suffix(".draft")
                make_clone(repository, draft)
                draft.rename(path)
    return Clone(repository, path, path, path)


def clone_path(repository: Repository) -> Path:
    return settings.TENDRIL_HOME / "clones" / f"{disk.short_hash(repository.source)}.git"


def make_clone(repository: Repository, path: Path, *options: str) -> Clone:
    """A bare clone whose branches are all the remote's, under refs/remotes/origin/."""
    disk.remove(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    git = sources.signed_in(Git(path.parent), repository.source, repository.login)
    git.run("clone", "--quiet", "--bare", "--template=", f"--origin={ORIGIN}", *options, "--", repository.source, path)
    clone = Clone(repository, path, path, path)
    clone.git.run("config", f"remote.{ORIGIN}.fetch", f"+refs/heads/*:{clone.branch_prefix}*")
    moves = f"--format=create {clone.branch_prefix}%(refname:lstrip=2) %(objectname)%0adelete %(refname)"
    clone.git.run("update-ref", "--stdin", stdin=clone.git.run("for-each-ref", moves, "refs/heads/"))
    default = clone.git.text("symbolic-ref", "HEAD").removeprefix("refs/heads/")
    clone.git.run("symbolic-ref", f"{clone.branch_prefix}HEAD", clone.branch_prefix + default)
    return clone


@lru_cache(maxsize=256)
def git_dirs(path: Path) -> tuple[Path, Path]:
    """A checkout's own git directory, and the one that it shares with the repository's other worktrees."""
    own, common = Git(path).text("rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir").split("\n")
    return Path(own).resolve(), Path(common).resolve()
