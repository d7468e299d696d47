"""A repository's pool of warm checkouts on this host. File locks say who has which, and die with their holder."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import psutil
from django.conf import settings
from django.db import DatabaseError, connection
from django.db.models import QuerySet
from filelock import BaseFileLock, Timeout

from tendril.core.errors import DomainError
from worktrees import disk
from worktrees.errors import Stopped
from worktrees.models import Purpose, Worktree
from worktrees.pool import preparing
from worktrees.pool.collecting import Collector
from worktrees.pool.pooled_worktree import Phase, PooledWorktree
from worktrees.repositories.clones import Clone

logger = logging.getLogger(__name__)

POLL_SECONDS, LONGEST_POLL_SECONDS = 0.002, 0.1
DYING_SECONDS = 12  # the processes of a killed worker are gone within 10 s

_cleaners = ThreadPoolExecutor(2, "clean")
_cleanings: set[Future[None]] = set()


def folder(clone: Clone) -> Path:
    return settings.TENDRIL_HOME / "worktrees" / disk.short_hash(str(clone.common_dir))[:8]


def worktrees_of(clone: Clone, purpose: str) -> list[PooledWorktree]:
    numbers = sorted(int(path.name.rpartition("-")[2]) for path in folder(clone).glob(f"{purpose}-*[0-9]"))
    return [numbered(clone, purpose, number) for number in numbers]


def numbered(clone: Clone, purpose: str, number: int) -> PooledWorktree:
    return PooledWorktree(clone, folder(clone) / f"{purpose}-{number}")


@contextmanager
def claim(
    clone: Clone, purpose: str, commit: str, key: str, log: preparing.Log, should_stop: Callable[[], bool]
) -> Iterator[PooledWorktree]:
    """The best free pooled worktree, or a new one: the pool is as large as the most that were ever needed at once."""
    for pooled in _candidates(clone, purpose, commit, key):
        with holding(pooled.claim) as claimed:
            if not claimed:
                continue
            with _when_free(pooled, log, should_stop):
                if not recover(pooled):
                    continue
                try:
                    yield pooled
                finally:
                    pooled.folder.with_suffix(".used").touch()
                    with suppress(RuntimeError):  # the process is ending, and the next borrower will clean
                        _cleanings.add(cleaning := _cleaners.submit(_clean_if_used, pooled))
                        cleaning.add_done_callback(_cleanings.discard)
                return


@contextmanager
def holding(lock: BaseFileLock) -> Iterator[bool]:
    """Take the lock if it is free, and tell whether it was."""
    try:
        lock.acquire(blocking=False)
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        lock.release()


def settle() -> None:
    """Wait for the cleaning that this process has begun."""
    wait(_cleanings.copy())


def retire(pooled: PooledWorktree) -> bool:
    """Remove a pooled worktree, unless somebody has it or its work cannot be saved."""
    with holding(pooled.claim) as claimed, holding(pooled.busy) as free:
        if not (claimed and free) or not recover(pooled, thorough=True):
            return False
        pooled.discard()
        _row(pooled).delete()
        return True


def recover_all(clone: Clone) -> None:
    """Save what the agents of killed workers left."""
    for pooled in (*worktrees_of(clone, Purpose.AGENT), *worktrees_of(clone, Purpose.GATES)):
        if pooled.may_hold_work:
            with holding(pooled.busy) as free:
                if free:
                    recover(pooled)


def recover(pooled: PooledWorktree, *, thorough: bool = False) -> bool:
    """Save whatever its last borrower may have left, and tell whether it can be cleaned. Hold `busy` for this.

    With `thorough`, an idle one is looked through too: a person's editor may still have been open in it.
    """
    state = pooled.load()
    if thorough and state.phase == Phase.READY and pooled.purpose == Purpose.AGENT and pooled.path.is_dir():
        state.phase, state.tip = Phase.RETURNED, state.commit
    if state.phase == Phase.RETURNED:
        return give_back(pooled, "It was edited after the agent had finished.", logger.warning)
    if state.phase != Phase.BORROWED:
        return True
    deadline = time.monotonic() + DYING_SECONDS
    while _has_processes(pooled.path) and time.monotonic() < deadline:
        time.sleep(0.2)
    if pooled.is_linked():  # if its host crashed, so did the git that was collecting its work
        Path(state.git_dir, "index.lock").unlink(missing_ok=True)
    return give_back(pooled, "Its worker stopped during the run.", logger.warning, worker_lost=True)


def give_back(
    pooled: PooledWorktree, reason: str, log: preparing.Log, *, collected: bool = False, worker_lost: bool = False
) -> bool:
    """Save its work. If that fails, the pooled worktree stays as it is: nobody uses it, and the sweep tries again.

    When the work is `collected` already, looking through the files once more is left to the cleaning.
    """
    try:
        if pooled.purpose == Purpose.AGENT:
            collector = Collector(pooled, log)
            try:
                if collected:
                    collector.save_tip(reason)
                else:
                    collector.save_all(reason, worker_lost=worker_lost)
            finally:
                if pooled.state.phase == Phase.BORROWED:
                    _row(pooled).update(branch="")
        pooled.enter(Phase.RETURNED if collected else Phase.USED)
    except (DomainError, OSError, DatabaseError) as error:
        logger.warning("The work in %s cannot be saved yet, so it stays there: %s", pooled.path, error)
        return False
    return True


def show(pooled: PooledWorktree) -> None:
    """Have GET /worktrees list it."""
    if not _row(pooled).update(branch=pooled.state.branch):
        about = {"repository": pooled.clone.repository, "purpose": pooled.purpose, "branch": pooled.state.branch}
        Worktree.objects.update_or_create(about, host=settings.TENDRIL_HOST, path=str(pooled.path))


def _row(pooled: PooledWorktree) -> QuerySet[Worktree]:
    return Worktree.objects.filter(host=settings.TENDRIL_HOST, path=str(pooled.path))


def _candidates(clone: Clone, purpose: str, commit: str, key: str) -> Iterator[PooledWorktree]:
    def rank(pooled: PooledWorktree) -> tuple[bool, ...]:
        state = pooled.state
        is_ours = bool(key) and (state.key == key or pooled.homes.has(key))
        is_ready = state.phase == Phase.READY
        return not is_ours, state.phase == Phase.BORROWED, not state.setup.key, not is_ready, state.commit != commit

    known = worktrees_of(clone, purpose)
    yield from sorted(known, key=rank)
    tried = {pooled.folder for pooled in known}
    yield from (pooled for number in count(1) if (pooled := numbered(clone, purpose, number)).folder not in tried)


@contextmanager
def _when_free(pooled: PooledWorktree, log: preparing.Log, should_stop: Callable[[], bool]) -> Iterator[None]:
    """Waiting for one that is being cleaned or warmed is quicker than building another."""
    began, has_told = time.monotonic(), False
    while True:
        with holding(pooled.busy) as held:
            if held:
                yield
                return
        if should_stop():
            raise Stopped
        waited = time.monotonic() - began
        if waited > 2 and not has_told:
            log("Waiting for a checkout that is being set up.")
            has_told = True
        time.sleep(min(POLL_SECONDS + waited / 50, LONGEST_POLL_SECONDS))  # a set-up can take minutes


def _clean_if_used(returned: PooledWorktree) -> None:
    pooled = PooledWorktree(returned.clone, returned.folder)  # with locks of its own, which wait for the borrower's
    with suppress(Timeout), pooled.busy.acquire(timeout=1, poll_interval=POLL_SECONDS):
        try:
            if pooled.load().phase != Phase.BORROWED and recover(pooled) and pooled.state.phase == Phase.USED:
                preparing.clean(pooled)
        finally:
            connection.close()


def _has_processes(path: Path) -> bool:
    return any(Path(process.info["cwd"] or "/").is_relative_to(path) for process in psutil.process_iter(["cwd"]))
