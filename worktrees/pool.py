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
from worktrees import disk, preparing
from worktrees.berths import Berth, Phase
from worktrees.clones import Clone
from worktrees.collecting import Collector
from worktrees.errors import Stopped
from worktrees.models import Purpose, Worktree

logger = logging.getLogger(__name__)

WORKER_LOST = "Its worker stopped during the run."
POLL_SECONDS = 0.002
DYING_SECONDS = 12  # the processes of a killed worker are gone within 10 s

_cleaners = ThreadPoolExecutor(2, "clean")
_cleanings: set[Future[None]] = set()


def folder(clone: Clone) -> Path:
    return settings.TENDRIL_HOME / "worktrees" / disk.short_hash(str(clone.common_dir))[:8]


def berths(clone: Clone, purpose: str) -> list[Berth]:
    numbers = sorted(int(path.name.rpartition("-")[2]) for path in folder(clone).glob(f"{purpose}-*[0-9]"))
    return [berth_at(clone, purpose, number) for number in numbers]


def berth_at(clone: Clone, purpose: str, number: int) -> Berth:
    return Berth(clone, folder(clone) / f"{purpose}-{number}")


@contextmanager
def claim(
    clone: Clone, purpose: str, commit: str, key: str, log: preparing.Log, should_stop: Callable[[], bool]
) -> Iterator[Berth]:
    """The best free berth, or a new one: the pool is as large as the most that were ever needed at once."""
    for berth in _candidates(clone, purpose, commit, key):
        with holding(berth.claim) as claimed:
            if not claimed:
                continue
            with _when_free(berth, log, should_stop):
                if not recover(berth):
                    continue
                try:
                    yield berth
                finally:
                    berth.folder.with_suffix(".used").touch()
                    with suppress(RuntimeError):  # the process is ending, and the next borrower will clean
                        _cleanings.add(cleaning := _cleaners.submit(_clean_if_used, berth))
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


def retire(berth: Berth) -> bool:
    """Remove a berth, unless somebody has it or its work cannot be saved."""
    with holding(berth.claim) as claimed, holding(berth.busy) as free:
        if not (claimed and free) or not recover(berth, thorough=True):
            return False
        berth.discard()
        _row(berth).delete()
        return True


def recover_all(clone: Clone) -> None:
    """Save what the agents of killed workers left."""
    for berth in (*berths(clone, Purpose.AGENT), *berths(clone, Purpose.GATES)):
        if berth.may_hold_work:
            with holding(berth.busy) as free:
                if free:
                    recover(berth)


def recover(berth: Berth, *, thorough: bool = False) -> bool:
    """Save whatever its last borrower may have left, and tell whether it can be cleaned. Hold `busy` for this.

    With `thorough`, an idle one is looked through too: a person's editor may still have been open in it.
    """
    state = berth.load()
    if thorough and state.phase == Phase.READY and berth.purpose == Purpose.AGENT and berth.path.is_dir():
        state.phase, state.tip = Phase.RETURNED, state.commit
    if state.phase == Phase.RETURNED:
        return give_back(berth, "It was edited after the agent had finished.", logger.warning)
    if state.phase != Phase.BORROWED:
        return True
    deadline = time.monotonic() + DYING_SECONDS
    while _has_processes(berth.path) and time.monotonic() < deadline:
        time.sleep(0.2)
    if berth.is_linked():  # if its host crashed, so did the git that was collecting its work
        Path(state.git_dir, "index.lock").unlink(missing_ok=True)
    return give_back(berth, WORKER_LOST, logger.warning)


def give_back(berth: Berth, reason: str, log: preparing.Log, *, collected: bool = False) -> bool:
    """Save its work. If that fails, the berth stays as it is: nobody uses it, and the sweep tries again.

    When the work is `collected` already, looking through the files once more is left to the cleaning.
    """
    try:
        if berth.purpose == Purpose.AGENT:
            collector = Collector(berth, log)
            try:
                (collector.save_tip if collected else collector.save_all)(reason)
            finally:
                if berth.state.phase == Phase.BORROWED:
                    _row(berth).update(branch="")
        berth.enter(Phase.RETURNED if collected else Phase.USED)
    except (DomainError, OSError, DatabaseError) as error:
        logger.warning("The work in %s cannot be saved yet, so it stays there: %s", berth.path, error)
        return False
    return True


def show(berth: Berth) -> None:
    """Have GET /worktrees list it."""
    if not _row(berth).update(branch=berth.state.branch):
        about = {"repository": berth.clone.repository, "purpose": berth.purpose, "branch": berth.state.branch}
        Worktree.objects.update_or_create(about, host=settings.TENDRIL_HOST, path=str(berth.path))


def _row(berth: Berth) -> QuerySet[Worktree]:
    return Worktree.objects.filter(host=settings.TENDRIL_HOST, path=str(berth.path))


def _candidates(clone: Clone, purpose: str, commit: str, key: str) -> Iterator[Berth]:
    def rank(berth: Berth) -> tuple[bool, ...]:
        state = berth.state
        is_ours = bool(key) and (state.key == key or berth.homes.has(key))
        is_ready = state.phase == Phase.READY
        return not is_ours, state.phase == Phase.BORROWED, not state.setup.key, not is_ready, state.commit != commit

    known = berths(clone, purpose)
    yield from sorted(known, key=rank)
    tried = {berth.folder for berth in known}
    yield from (berth for number in count(1) if (berth := berth_at(clone, purpose, number)).folder not in tried)


@contextmanager
def _when_free(berth: Berth, log: preparing.Log, should_stop: Callable[[], bool]) -> Iterator[None]:
    """Waiting for one that is being cleaned or warmed is quicker than building another."""
    for tries in count(1):
        with holding(berth.busy) as held:
            if held:
                yield
                return
        if should_stop():
            raise Stopped
        if tries == 2 / POLL_SECONDS:
            log("Waiting for a checkout that is being set up.")
        time.sleep(POLL_SECONDS)


def _clean_if_used(returned: Berth) -> None:
    berth = Berth(returned.clone, returned.folder)  # with locks of its own, which wait for the borrower's
    with suppress(Timeout), berth.busy.acquire(timeout=1, poll_interval=POLL_SECONDS):
        try:
            if berth.load().phase != Phase.BORROWED and recover(berth) and berth.state.phase == Phase.USED:
                preparing.clean(berth)
        finally:
            connection.close()


def _has_processes(path: Path) -> bool:
    return any(Path(process.info["cwd"] or "/").is_relative_to(path) for process in psutil.process_iter(["cwd"]))
