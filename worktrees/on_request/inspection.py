"""What worktrees hold at this moment."""

import logging
import os
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.conf import settings

from tendril.core.errors import DomainError, Invalid, Unavailable
from worktrees import remote_calls
from worktrees.agent_work import snapshots
from worktrees.agent_work.exclusions import Exclusions
from worktrees.git import linked, private_git
from worktrees.git.command import Git
from worktrees.models import Purpose, Worktree
from worktrees.on_request.user_worktree import UserWorktree
from worktrees.pool import allocation
from worktrees.pool.pooled_worktree import Phase, PooledWorktree
from worktrees.repositories import bases, copies
from worktrees.repositories.clones import Clone, open_clone

logger = logging.getLogger(__name__)

PATIENCE_SECONDS = 3
UNCOMMITTED = "Take the uncommitted edits"

Look = tuple[str, bool]  # branch, clean


def survey() -> list[Worktree]:
    """Every worktree in use, as its host sees it now. One whose host is away is as last seen, and not `reachable`."""
    rows = list(Worktree.objects.listed().select_related("repository"))
    in_reach, by_host = remote_calls.hosts_in_reach(), defaultdict(list)
    for row in rows:
        if row.host in in_reach:
            by_host[row.host].append(row.pk)
    looks: dict[str, Look | None] = {}
    for answer in [remote_calls.start(host, look_at, ids=ids) for host, ids in by_host.items()]:
        with suppress(Unavailable):
            looks |= answer(PATIENCE_SECONDS)
    for row in rows:
        row.reachable = row.pk in looks
        if look := looks.get(row.pk):
            row.branch, row.is_clean = look
    return [row for row in rows if looks.get(row.pk) or (not row.reachable and row.purpose == Purpose.USER)]


@remote_calls.register
def look_at(ids: list[str]) -> dict[str, Any]:
    """None for one that is gone, or no longer in use."""
    wanted = set(ids)
    here = Worktree.objects.listed().filter(host=settings.TENDRIL_HOST).select_related("repository")
    rows = [row for row in here if row.pk in wanted]
    clones = {}
    for repository in {row.repository for row in rows}:
        with suppress(DomainError):
            clones[repository] = open_clone(repository)
    with ThreadPoolExecutor(min(16, 2 * (os.cpu_count() or 1))) as threads:
        looks = threads.map(lambda row: _look(clones.get(row.repository), row), rows)
        return dict.fromkeys(ids) | dict(zip((row.pk for row in rows), looks, strict=True))


def present_content(clone: Clone, branch: str) -> str:
    """A commit of the branch's tip plus the uncommitted edits of whichever worktree on this host has it."""
    here = Worktree.objects.filter(repository=clone.repository, host=settings.TENDRIL_HOST)
    for pooled in allocation.worktrees_of(clone, Purpose.AGENT):
        if pooled.state.phase == Phase.BORROWED and pooled.state.branch == branch:
            return _with_edits(clone, pooled.git, pooled.state.tip, pooled.state.setup.exclusions, screen=True)
    for worktree in linked.having(clone, branch):
        if here.filter(path=str(worktree.path)).exists():
            return UserWorktree(clone, worktree.path).snapshot(UNCOMMITTED)
        config = bases.find(clone, fetch=False).config
        git = clone.git.at(worktree.path, worktree.git_dir)
        exclusions = Exclusions.for_copies(clone, config, copies.find(clone, config), git)
        return _with_edits(clone, git, git.text("rev-parse", "HEAD"), exclusions)
    if tip := clone.plan_tip(branch):
        return tip
    raise Invalid("UNKNOWN_REF", f"There is no branch named {branch}.", "Run the plan first.")


def _with_edits(clone: Clone, original: Git, head: str, exclusions: Exclusions, *, screen: bool = False) -> str:
    with snapshots.spare_index(original) as git:
        snapshots.stage(clone, git, exclusions, screen=screen)
        tree = git.text("write-tree")
    return head if tree == clone.tree(head) else clone.commit_tree(tree, [head], UNCOMMITTED)


def _look(clone: Clone | None, row: Worktree) -> Look | None:
    path = Path(row.path)
    if not path.is_dir():
        return None
    try:
        if clone and row.purpose == Purpose.USER:
            return UserWorktree(clone, path).look()
        if clone:
            return _look_at_agents(PooledWorktree(clone, path.parents[1]))
    except (DomainError, OSError) as error:
        logger.warning("Cannot tell what %s holds: %s", path, error)
    return row.branch, False  # when unsure, there may be work in it


def _look_at_agents(pooled: PooledWorktree) -> Look | None:
    """Clean as the agent's own git would say it, but without running under its config."""
    state, private = pooled.state, pooled.private_git_dir
    if state.phase != Phase.BORROWED:
        return None
    with snapshots.spare_index(pooled.git, private / "index") as git:
        git = git.with_env(GIT_ALTERNATE_OBJECT_DIRECTORIES=private / "objects")
        unstaged = [edit.path for edit in snapshots.edits(git) if edit.state[1] != " "]
        if not all(state.setup.exclusions.is_as_setup_left_it(pooled.path, path) for path in unstaged):
            return state.branch, False
        staged = git.attempt("diff-index", "--cached", "--quiet", private_git.head(private) or state.tip).status
    return state.branch, not staged
