"""Borrowing a checkout that holds exactly one commit, plus what `setup` and `copy` put there."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from django.conf import settings

from worktrees import disk, manifests
from worktrees.agent_work import snapshots
from worktrees.agent_work.tool_output import ToolFolders
from worktrees.config import Config
from worktrees.errors import SetupFailed, Stopped
from worktrees.models import Purpose
from worktrees.pool import allocation, preparing, services
from worktrees.pool.collecting import Collector
from worktrees.pool.pooled_worktree import Phase, PooledWorktree
from worktrees.pool.running import Runner
from worktrees.repositories import partial_clones
from worktrees.repositories.clones import Clone

__all__ = ["Checkout", "SetupFailed", "Stopped", "borrow", "left_behind"]

logger = logging.getLogger(__name__)


class Checkout(Runner):
    def __init__(
        self, pooled: PooledWorktree, config: Config, env: Mapping[str, str] | None, log: preparing.Log
    ) -> None:
        super().__init__(pooled, config, env)
        self._collector = Collector(pooled, log)
        self._log, self._services = log, ExitStack()

    def start_services(self, should_stop: Callable[[], bool], *, read_only: bool = False) -> None:
        """Unless they run already. They end with the borrowing, or sooner. Raises ServiceFailed or Stopped."""
        if not self.service_ports:
            self._services.enter_context(services.running(self, self._log, should_stop, read_only=read_only))

    def end_services(self) -> None:
        self._services.close()

    def commit_work(self, message: str) -> str:
        """Import the agent's commits, commit what it left, and return the tip. No branch moves.

        The agent's git then starts afresh from that tip, so a stash or a side branch goes to saved work.
        """
        tip = self._collector.commit_work(message)
        self._pooled.lend_git(tip, self._pooled.state.branch)
        self.is_collected = True
        return tip

    @property
    def tip(self) -> str:
        return self._pooled.state.tip

    @property
    def left_out(self) -> dict[str, str]:
        """What the last `commit_work` did not take although it looks like work: each path, with the reason."""
        return self._collector.left_out

    def switch_to(self, commit: str) -> None:
        """Hold another commit, without running `setup` again. Whatever it held must have been committed."""
        pooled = self._pooled
        pooled.git.run("read-tree", "--reset", "-u", commit)
        pooled.state.tip = commit
        pooled.enter(Phase.BORROWED)
        pooled.set_head(commit)
        pooled.lend_git(commit, pooled.state.branch)

    def new_files(self) -> list[str]:
        """Those that nothing ignores, and that would count as work if an agent had made them."""
        untracked = [edit.path for edit in snapshots.edits(self._pooled.git) if edit.state == snapshots.UNTRACKED]
        tools = ToolFolders(self.path, untracked)
        return [path for path in untracked if tools.owner(path) is None]

    def touched_files(self) -> dict[str, int | None]:
        """The tracked files that were written or removed since the commit was checked out, with their signatures."""
        paths = self._pooled.git.fields("diff-files", "--name-only", "--ignore-submodules", "-z")
        return {path: manifests.signature(self.path / path) for path in paths}


@contextmanager
def borrow(
    clone: Clone,
    commit: str,
    config: Config,
    *,
    purpose: str = Purpose.AGENT,
    branch: str = "",
    prefer: str = "",
    env: Mapping[str, str] | None = None,
    log: preparing.Log = logger.info,
    should_stop: Callable[[], bool] = lambda: False,
    saves_work: bool = True,
) -> Iterator[Checkout]:
    """Borrowers with the same `prefer` get the same path and HOME while that is free. Raises SetupFailed or Stopped.

    Afterwards, work of an agent's that is on no branch goes under refs/tendril/, unless it was only to read.
    """
    if purpose == Purpose.AGENT:
        partial_clones.fill_history(clone, commit, log)
    key = prefer and disk.short_hash(prefer)
    with allocation.claim(clone, Purpose(purpose), commit, key, log, should_stop) as pooled, pooled.using_caches():
        preparing.prepare(pooled, commit, config, log, should_stop)
        checkout = Checkout(pooled, config, env, log)
        state = pooled.state
        state.key, state.branch, state.tip = key, branch, commit
        pooled.enter(Phase.BORROWED)
        try:
            pooled.homes.bring_back(key)
            pooled.lend_git(commit, branch)
            pooled.lend_submodules()
            if branch and purpose == Purpose.AGENT:
                allocation.show(pooled)
            with ExitStack() as stack:
                stack.callback(checkout.end_services)
                yield checkout
        finally:
            if saves_work:
                reason = "The run ended before it was on a branch."
                allocation.give_back(pooled, reason, log, collected=checkout.is_collected)
            else:
                pooled.enter(Phase.USED)


def left_behind(clone: Clone, branch: str) -> str | None:
    """The commit of the latest work on `branch` that a killed worker left on this host, saved first if need be."""
    allocation.recover_all(clone)
    # That passes over a checkout which the upkeep is saving just now. A frozen worker's stays taken, hence the limit.
    deadline = time.monotonic() + allocation.DYING_SECONDS
    while _is_borrowed(clone, branch) and time.monotonic() < deadline:
        time.sleep(0.2)
        allocation.recover_all(clone)
    saved = clone.repository.saved_work.filter(host=settings.TENDRIL_HOST, branch=branch, worker_lost=True)
    commit = saved.values_list("commit", flat=True).first()
    return commit and clone.git.commit_id(commit)


def _is_borrowed(clone: Clone, branch: str) -> bool:
    states = (pooled.state for pooled in allocation.worktrees_of(clone, Purpose.AGENT))
    return any(state.phase == Phase.BORROWED and state.branch == branch for state in states)
