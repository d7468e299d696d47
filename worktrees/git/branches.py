"""Moving, fetching and pushing the branches of a repository, each only from where it was last seen."""

import os
from collections.abc import Callable
from pathlib import Path

from worktrees import disk
from worktrees.errors import BranchMoved, EditsInTheWay, GitError
from worktrees.git import linked, sources
from worktrees.git.command import Git, without_logins
from worktrees.git.history import History
from worktrees.git.names import ORIGIN, OWN_PREFIX, checked, is_branch_name
from worktrees.models import Repository

FETCH = ("fetch", "--quiet", "--no-write-fetch-head", "--no-recurse-submodules")


class Branches(History):
    def __init__(self, repository: Repository, path: Path, git_dir: Path, common_dir: Path) -> None:
        super().__init__(sources.signed_in(Git(path, git_dir), repository.source, repository.login), path, common_dir)
        self.repository = repository
        self.is_bare = path == git_dir
        # Called at the last moment before a branch changes, after any wait. It raises to prevent that.
        self.fence: Callable[[], object] = lambda: None
        self.branch_prefix = f"refs/remotes/{ORIGIN}/" if repository.is_url else "refs/heads/"

    def tip(self, branch: str) -> str | None:
        """Where this host last saw the branch."""
        return self.git.commit_id(self.branch_prefix + checked(branch))

    def remote_url(self, remote: str) -> str | None:
        """Without its login."""
        return without_logins(self.settings.get(f"remote.{remote}.url", "")) or None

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

    def has_had(self, branch: str, commit: str) -> bool:
        """Whether the local branch holds the commit, or did before it was amended or rebased."""
        ref = f"refs/heads/{checked(branch)}"
        tips = [ref, *self.git.text("log", "--walk-reflogs", "--no-show-signature", "--format=%H", ref, "--").split()]
        return not self.git.text("rev-list", "-1", commit, "--not", *tips, "--")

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

    def remote_checkout(self, remote: str) -> Path | None:
        """Its folder, if the remote is somebody's checkout on this host."""
        place = self.path / (self.remote_url(remote) or "").removeprefix("file://")
        if place.name == ".git":
            return place.parent
        return place if os.path.lexists(place / ".git") else None

    def remote_head(self, remote: str) -> str:
        """The remote's default branch now, or "" if it has none that could be a base."""
        if self.remote_checkout(remote):
            return ""  # its HEAD is only what somebody is working on
        for line in self.git.text("ls-remote", "--symref", checked(remote), "HEAD").splitlines():
            if line.startswith("ref: refs/heads/") and line.endswith("\tHEAD"):
                name = line.removeprefix("ref: refs/heads/").removesuffix("\tHEAD")
                return name if is_branch_name(name) and not name.startswith(OWN_PREFIX) else ""
        return ""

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
