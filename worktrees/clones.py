"""This host's git repository for a registered one: the user's own for a path, Tendril's clone for a URL."""

import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from django.conf import settings

from tendril.core.errors import Invalid, Unavailable
from worktrees import bases, disk, linked, merging, renaming, sources
from worktrees.bases import ORIGIN, Base, BaseMissing
from worktrees.config import Config
from worktrees.errors import BranchMoved, EditsInTheWay, GitError
from worktrees.git import Git, without_logins
from worktrees.history import Change, History
from worktrees.merging import Merged
from worktrees.models import Repository
from worktrees.names import OWN_PREFIX, checked, is_branch_name

__all__ = ["Base", "BranchMoved", "Change", "Clone", "EditsInTheWay", "Merged", "open_clone"]

FETCH = ("fetch", "--quiet", "--no-write-fetch-head", "--no-recurse-submodules")

# Completes a config from what a commit holds. The verification app supplies it.
detector: Callable[["Clone", str, Config], Config] | None = None
_detected: dict[Path, tuple[object, Config]] = {}


class Clone(History):
    def __init__(self, repository: Repository, path: Path, git_dir: Path, common_dir: Path) -> None:
        super().__init__(sources.signed_in(Git(path, git_dir), repository.source, repository.login), common_dir)
        self.repository, self.path = repository, path
        self.is_bare = path == git_dir
        # Called at the last moment before a branch changes, after any wait. It raises to prevent that.
        self.fence: Callable[[], object] = lambda: None
        self.branch_prefix = f"refs/remotes/{ORIGIN}/" if repository.is_url else "refs/heads/"
        self._base_commit = ""  # as last seen

    def base(self, fetch: bool = True) -> Base:
        if fetch and self.repository.is_url:
            self.fetch_all()
        try:
            base = bases.find(self, fetch=fetch)
            base = base._replace(config=self._complete(base))
        except Invalid as error:
            self._remember(config_error=error.detail, base_is_missing=False)
            raise
        except BaseMissing as error:
            if self.repository.is_url and not fetch:  # another host may have followed the remote to a newer branch
                return self.base()
            self._remember(base_is_missing=True, note=str(error))
            raise
        is_current = fetch or not self.repository.is_url  # a clone that lags behind would undo a rename
        if is_current and (refusal := self._take_name(base.config.name)):
            base = base._replace(note=f"{base.note} {refusal}".strip())
        config = base.config.model_dump(mode="json")
        branches = {"base_branch": base.branch, "default_branch": base.default_branch}
        soundness = {"config_error": "", "base_is_missing": False, "note": base.note}
        self._remember(config=config, followed_head=base.followed_head, **branches, **soundness)
        self._base_commit = base.commit
        self.repository.base_commit = base.commit  # stored by the upkeep, so that no run waits for that write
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

    def tip(self, branch: str) -> str | None:
        """Where this host last saw the branch."""
        return self.git.commit_id(self.branch_prefix + checked(branch))

    def remote_url(self, remote: str) -> str | None:
        """Without its login."""
        return without_logins(self.settings.get(f"remote.{remote}.url", "")) or None

    def merge_trees(self, ours: str, theirs: str) -> Merged:
        """Merge two commits without a checkout. With conflicts, the tree holds their markers."""
        base = self._base_commit or self.base(fetch=False).commit
        return merging.merge(self, self._id(ours), self._id(theirs), base)

    def present_content(self, branch: str) -> str:
        """A commit of the branch's tip plus the uncommitted edits of whichever worktree on this host has it."""
        from worktrees import inspection  # it builds on this module

        return inspection.present_content(self, checked(branch))

    # Local branches

    def move_branch(self, branch: str, new: str, old: str | None) -> None:
        """Move the branch if it is still at `old` (None: does not exist), along with a checkout that has it."""
        ref = f"refs/heads/{checked(branch)}"
        with disk.locked(self.common_dir, "worktrees"):
            checkouts = linked.having(self, branch) if old else []
            if old:
                linked.require_at_rest(self, branch, checkouts)
            if old and checkouts:
                if self.git.commit_id(ref) != old or not self.is_ancestor(old, new):
                    raise BranchMoved(branch)
                self._fast_forward(checkouts[0], new, old)
            else:
                self._update_ref(branch, old, "-m", "tendril", ref, new, old or "")

    def delete_branch(self, branch: str, old: str) -> None:
        """Delete the branch if it is still at `old`. One that is checked out, or gone already, is left alone."""
        if self.repository.is_url:
            self.delete_remote_branch(ORIGIN, branch, old)
        else:
            self.delete_local_branch(branch, old)

    def delete_local_branch(self, branch: str, old: str) -> None:
        ref = f"refs/heads/{checked(branch)}"
        with disk.locked(self.common_dir, "worktrees"):
            if self.git.commit_id(ref) and not linked.having(self, branch) and not linked.borrowing(self, branch):
                self._update_ref(branch, old, "-d", ref, old)

    def _update_ref(self, branch: str, old: str | None, *args: str) -> None:
        self.fence()
        try:
            self.git.with_config({"core.filesRefLockTimeout": "5000"}).run("update-ref", *args)
        except GitError:
            if self.git.commit_id(f"refs/heads/{branch}") != old:
                raise BranchMoved(branch) from None
            raise

    def _fast_forward(self, checkout: linked.Linked, new: str, old: str) -> None:
        # Git would bring back a file that the user has deleted but not yet staged.
        edited = (change.path for change in self.changes(old, new) if change.status in "MT")
        git = self.git.at(checkout.path, checkout.git_dir)
        missing = {path for path in edited if not os.path.lexists(checkout.path / path)}
        if missing and (deleted := missing.intersection(git.fields("ls-files", "--deleted", "-z"))):
            raise EditsInTheWay(checkout.path, sorted(deleted))
        options = ("--ff-only", "--no-overwrite-ignore", "--no-autostash", "--no-verify-signatures", "--no-squash")
        self.fence()
        reply = git.attempt("merge", "--quiet", *options, new)
        if reply.status == 0:
            return
        if self.git.commit_id(f"refs/heads/{checkout.branch}") != old:
            raise BranchMoved(checkout.branch)
        paths = [line.strip() for line in reply.message.splitlines() if line.startswith("\t")]
        raise EditsInTheWay(checkout.path, paths, "" if paths else reply.message.partition("\n")[0].rstrip("."))

    # Remotes

    def fetch_all(self, *options: str) -> None:
        with disk.locked(self.common_dir, "remote"):
            self.git.run(*FETCH, "--prune", *options, ORIGIN)

    def remote_head(self, remote: str) -> str | None:
        """The remote's default branch now, if it has one that could be a base."""
        place = self.path / (self.remote_url(remote) or "").removeprefix("file://")
        if place.name == ".git" or os.path.lexists(place / ".git"):
            return None  # somebody's checkout, whose HEAD is only what they are working on
        for line in self.git.text("ls-remote", "--symref", checked(remote), "HEAD").splitlines():
            if line.startswith("ref: refs/heads/") and line.endswith("\tHEAD"):
                name = line.removeprefix("ref: refs/heads/").removesuffix("\tHEAD")
                return name if is_branch_name(name) and not name.startswith(OWN_PREFIX) else None
        return None

    def fetch_branch(self, remote: str, branch: str) -> str | None:
        """The branch's tip on the remote now, or None if it has none."""
        tracking = f"refs/remotes/{checked(remote)}/{checked(branch)}"
        with disk.locked(self.common_dir, "remote"):
            try:
                self.git.run(*FETCH, "--no-tags", remote, f"+refs/heads/{branch}:{tracking}")
            except GitError as error:
                if "couldn't find remote ref" in error.message:
                    return None
                raise
            return self.git.commit_id(tracking)

    def push(self, remote: str, branch: str, new: str, old: str | None) -> None:
        """Move the remote's branch if it is still at `old`. Only Tendril's own branches may lose commits by it."""
        if old and not branch.startswith(OWN_PREFIX) and not self.is_ancestor(old, new):
            raise BranchMoved(branch)
        if (self.common_dir / "lfs" / "objects").is_dir() and linked.lfs_filter():  # LFS's own hook does not run
            self.git.run("lfs", "push", checked(remote), new)
        self._push(remote, branch, new, old)

    def delete_remote_branch(self, remote: str, branch: str, old: str) -> None:
        try:
            self._push(remote, branch, "", old)
        except BranchMoved:
            if self.fetch_branch(remote, branch):
                raise

    def _push(self, remote: str, branch: str, new: str, old: str | None) -> None:
        ref = f"refs/heads/{checked(branch)}"
        options = (
            "--porcelain",
            "--no-follow-tags",
            "--recurse-submodules=no",
            f"--force-with-lease={ref}:{old or ''}",
        )
        with disk.locked(self.common_dir, "remote"):
            self.fence()
            reply = self.git.attempt("push", *options, checked(remote), f"{new}:{ref}")
        if reply.status == 0:
            return
        report = reply.output.decode(errors="replace").splitlines()
        refusal = "".join(line.rpartition("\t")[2] for line in report if line.startswith("!"))
        if "stale info" in refusal or (refusal and self.fetch_branch(remote, branch) != old):
            raise BranchMoved(branch)
        raise GitError("push", f"{refusal} {reply.message}".strip())

    # Plan branches, in either deployment

    def plan_tip(self, branch: str) -> str | None:
        return self.fetch_branch(ORIGIN, branch) if self.repository.is_url else self.tip(branch)

    def publish(self, branch: str, new: str, old: str | None) -> None:
        if self.repository.is_url:
            self.push(ORIGIN, branch, new, old)
        else:
            self.move_branch(branch, new, old)

    def _complete(self, base: Base) -> Config:
        if not detector:
            return base.config
        question = (detector, base.commit, base.config)
        known = _detected.get(self.common_dir)
        if not known or known[0] != question:
            known = _detected[self.common_dir] = question, detector(self, base.commit, base.config)
        return known[1]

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
                rows.filter(pk=repository.pk).update(**seen)


def open_clone(repository: Repository) -> Clone:
    if not repository.is_url:
        path = Path(repository.source)
        if not (path / ".git").exists() and not (path / "HEAD").exists():
            detail = f"The repository {repository.name} is not at {path} on the host {settings.TENDRIL_HOST}."
            raise Unavailable("REPOSITORY_MISSING", detail, "Put it back, or register it by its git URL.")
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
