"""Making and removing worktrees on request, on whichever host they belong."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import transaction

from tendril.core import events
from tendril.core.errors import DomainError, Invalid, NotFound
from tendril.core.ids import new_id
from worktrees import disk, remote_calls
from worktrees.config import Config
from worktrees.errors import BranchMoved, GitError
from worktrees.git import linked
from worktrees.git.names import ORIGIN, OWN_PREFIX, checked
from worktrees.models import Purpose, Repository, SavedWork, Worktree
from worktrees.on_request.user_worktree import UserWorktree
from worktrees.pool import allocation
from worktrees.pool.pooled_worktree import PooledWorktree, checkout_name
from worktrees.repositories import bases
from worktrees.repositories.clones import Clone, open_clone

MAX_PER_REPOSITORY = 1000


def create(repository: Repository, branch: str, base_ref: str = "HEAD", *, actor: str) -> Worktree:
    """Check out `branch` as it is or, if there is none, start it at `base_ref`. The result also has `notes`."""
    if checked(branch).startswith("refs/"):
        raise Invalid("BAD_BRANCH", f"{branch!r} is a full ref, not a branch name.", "Leave out refs/heads/.")
    if f"{branch}/" == OWN_PREFIX:
        raise Invalid("BAD_BRANCH", f"A branch named {branch} would block every plan's branch.", "Choose another name.")
    host = host_for(repository, branch)
    made = remote_calls.ask(
        host, create_here, repository_id=repository.pk, branch=branch, base_ref=base_ref, actor=actor
    )
    return from_answer(made)


def from_answer(made: dict[str, Any]) -> Worktree:
    """The row, with its `notes`, of a worktree that a host says it has made."""
    worktree = Worktree.objects.get(pk=made["id"])
    worktree.notes = made["notes"]
    return worktree


def not_found() -> NotFound:
    return NotFound("WORKTREE_NOT_FOUND", "There is no such worktree.", "GET /api/v1/worktrees lists them.")


def delete(worktree_id: str, *, actor: str, forget: bool = False) -> list[SavedWork]:
    """Save its uncommitted work, then remove it. Its branch stays. With `forget`, give up one whose host is gone."""
    if not (row := Worktree.objects.filter(pk=worktree_id).first()):
        raise not_found()
    if forget and row.host not in remote_calls.hosts_in_reach():
        _drop(row, "forgotten", actor)
        return []
    return list(
        SavedWork.objects.filter(pk__in=remote_calls.ask(row.host, delete_here, worktree_id=row.pk, actor=actor))
    )


def host_for(repository: Repository, branch: str) -> str:
    """Where to make a new worktree, if there is room for one."""
    if repository.worktrees.filter(purpose=Purpose.USER).count() >= MAX_PER_REPOSITORY:
        detail = f"{repository.name} has {MAX_PER_REPOSITORY} worktrees already."
        raise Invalid("TOO_MANY_WORKTREES", detail, "Remove some with DELETE /api/v1/worktrees/{id}.")
    return host_having(repository, branch) or (remote_calls.ANY_WORKER if repository.is_url else settings.TENDRIL_HOST)


def host_having(repository: Repository, branch: str) -> str | None:
    """The host on which a worktree has this branch, and so its uncommitted edits."""
    rows = repository.worktrees.filter(branch=branch, host__in=remote_calls.hosts_in_reach())
    return rows.values_list("host", flat=True).first()


@remote_calls.register
def create_here(repository_id: int, branch: str, base_ref: str, actor: str) -> dict[str, object]:
    clone = open_clone(Repository.objects.get(pk=repository_id))
    if clone.repository.is_url:
        clone.fetch_all()
    start = _starting_point(clone, branch, base_ref)
    row = make(clone, branch, start, actor, lambda worktree: worktree.build(branch, _config(clone)))
    return {"id": row.pk, "notes": row.notes}


def one_at_a_time(clone: Clone, branch: str) -> AbstractContextManager[object]:
    """For those who would rather have the worktree that is being made than be refused one."""
    return disk.locked(clone.common_dir / branch, "checkout")


def make(clone: Clone, branch: str, start: str, actor: str, build: Callable[[UserWorktree], list[str]]) -> Worktree:
    """On this host. `start` is for a branch that does not exist yet, and `build` returns the notes."""
    _refuse_if_checked_out(clone, branch)
    worktree_id = new_id()
    worktree = UserWorktree(clone, allocation.folder(clone) / worktree_id / "work" / checkout_name(clone))
    # Until it has its branch the row is not listed, and tells the sweep what a crash has left.
    place = {"repository": clone.repository, "host": settings.TENDRIL_HOST, "path": str(worktree.path)}
    row = Worktree.objects.create(id=worktree_id, **place)
    branched = False
    try:
        with suppress(BranchMoved):  # it exists, and stays where it is
            clone.move_branch(branch, start, None)
            branched = True
        row.notes = build(worktree)
    except Exception as error:
        worktree.discard()
        row.delete()
        if branched:
            clone.delete_local_branch(branch, start)
        if not isinstance(error, GitError):
            raise
        _refuse_if_checked_out(clone, branch)
        raise Invalid("WORKTREE_REFUSED", f"git refuses: {error.message}", "Choose another branch.") from None
    with transaction.atomic():
        Worktree.objects.filter(pk=row.pk).update(branch=branch)
        events.record("worktree", row.pk, "created", actor, branch=branch, repo=clone.repository.name)
    return row


@remote_calls.register
def delete_here(worktree_id: str, actor: str) -> list[int]:
    with disk.locked(Path(worktree_id), "delete"):
        if not (row := Worktree.objects.filter(pk=worktree_id).first()):
            return []
        clone, path, saved = open_clone(row.repository), Path(row.path), None
        if row.purpose != Purpose.USER:
            if not allocation.retire(PooledWorktree(clone, path.parents[1])):
                raise Invalid("WORKTREE_IN_USE", "A run is using this worktree.", "Cancel its plan, or let it finish.")
        else:
            worktree = UserWorktree(clone, path)
            saved = worktree.save(row.branch, actor) if row.branch else None
            # From here on its files are leftovers: removing half of them must not look like an edit.
            Worktree.objects.filter(pk=row.pk).update(branch="")
            worktree.discard()
        _drop(row, "removed", actor)
    return [saved.pk] if saved else []


def _drop(row: Worktree, action: str, actor: str) -> None:
    with transaction.atomic():
        events.record("worktree", row.pk, action, actor, branch=row.branch, path=row.path, repo=row.repository.name)
        row.delete()


def _starting_point(clone: Clone, branch: str, base_ref: str) -> str:
    names = [base_ref]
    if clone.repository.is_url:
        names = [clone.branch_prefix + base_ref, base_ref]
    if base_ref == "HEAD":  # a branch that only the remote has is an existing one too
        names = [f"refs/remotes/{ORIGIN}/{branch}", *names]
    for name in names:
        if commit := clone.git.commit_id(name):
            return commit
    if base_ref == "HEAD":  # it names a branch without commits
        return bases.find(clone, fetch=False).commit
    raise Invalid("UNKNOWN_REF", f"base_ref {base_ref[:300]!r} names no commit.", "Give a branch, a tag or a commit.")


def _refuse_if_checked_out(clone: Clone, branch: str) -> None:
    pooled = clone.repository.worktrees.filter(branch=branch, purpose=Purpose.AGENT, host=settings.TENDRIL_HOST)
    for path in (*(worktree.path for worktree in linked.having(clone, branch)), *(row.path for row in pooled)):
        hint = "Work there, or name a new branch and give this one as base_ref."
        raise Invalid("BRANCH_CHECKED_OUT", f"The branch {branch} is already checked out at {path}.", hint)


def _config(clone: Clone) -> Config:
    """A worktree may be wanted in order to mend the config."""
    try:
        return bases.find(clone, fetch=False).config
    except DomainError:
        return Config()
