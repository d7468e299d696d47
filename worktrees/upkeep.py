"""What each host does for its pools in the background: recover, reclaim, warm and measure."""

import logging
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple, Self

from django.conf import settings
from django.utils import timezone

from tendril.core import disk_space, events
from tendril.core.errors import DomainError, Invalid
from tendril.core.processes import sandbox
from worktrees import disk, manifests
from worktrees.errors import SetupFailed, Stopped
from worktrees.models import Purpose, Repository, Worktree
from worktrees.on_request import inspection, managing
from worktrees.pool import allocation, caches, preparing
from worktrees.pool.pooled_worktree import Phase, PooledWorktree
from worktrees.pool.running import Runner
from worktrees.repositories.bases import Base, BaseMissing
from worktrees.repositories.clones import Clone, open_clone

logger = logging.getLogger(__name__)

POOLED = (Purpose.AGENT, Purpose.GATES)
SPARE_SECONDS = 30 * 60  # how long a checkout beyond the first of each kind is kept unused
DORMANT_SECONDS = 7 * 24 * 3600  # and the first
BUSY_SECONDS = 10  # runs keep a checkout warm that was used so lately, and would have to wait for the upkeep
RECHECK_SECONDS = 5 * 60
PRUNE_SECONDS = 30 * 60
HALF_MADE = timedelta(hours=1)


class _Watch(NamedTuple):
    """The file that git replaces whenever it moves the base, and its signature when last seen."""

    file: Path
    seen: int | None

    @classmethod
    def on(cls, clone: Clone, base: Base) -> Self:
        file = clone.common_dir / (f"refs/remotes/{base.remote}" if base.remote else "refs/heads") / base.branch
        return cls(file, manifests.signature(file))


_watched: dict[int, _Watch] = {}
_prune_at: dict[str, float] = {}
_checked_at: dict[Path, float] = {}


def moved_bases() -> list[int]:
    """The repositories whose base has moved since a checkout was last brought to it. Cheap enough to poll."""
    return [pk for pk, watch in _watched.copy().items() if manifests.signature(watch.file) != watch.seen]


def follow(repository_id: int, should_stop: Callable[[], bool] = lambda: False) -> None:
    """Bring one free checkout to the new base now, so that the next agent need not wait for that."""
    file = _watched[repository_id].file
    _watched[repository_id] = _Watch(file, manifests.signature(file))
    with suppress(DomainError, Stopped, Repository.DoesNotExist):  # the next round of upkeep reports it
        clone = open_clone(Repository.objects.get(pk=repository_id))
        base = clone.base(fetch=False)
        if ready := [
            pooled for pooled in allocation.worktrees_of(clone, Purpose.AGENT) if pooled.state.phase == Phase.READY
        ]:
            _warm(ready[0], base, should_stop)
            Runner(ready[0], base.config).look_ahead()


def tend_all(should_stop: Callable[[], bool]) -> None:
    for repository in list(Repository.objects.all()):
        try:
            tend(open_clone(repository), should_stop)
        except Stopped:
            return
        except (DomainError, OSError) as error:
            logger.warning("Cannot keep checkouts of %s ready: %s", repository.name, error)


def prune_caches() -> None:
    """Now and then, and at every round while the disk is nearly full."""
    for purpose in POOLED:
        try:
            if disk_space.shortfall() or time.monotonic() >= _prune_at.get(purpose, 0):
                caches.prune(purpose)
                _prune_at[purpose] = time.monotonic() + PRUNE_SECONDS
            else:
                caches.remove_retired(purpose)
        except (DomainError, OSError) as error:
            logger.warning("Cannot prune the package caches: %s", error)


def tend(clone: Clone, should_stop: Callable[[], bool] = lambda: False) -> None:
    allocation.recover_all(clone)
    dormant = time.time() - _last_use(clone) > DORMANT_SECONDS
    pools = {purpose: _retire_spares(clone, purpose, dormant=dormant) for purpose in POOLED}
    with suppress(Invalid, BaseMissing):  # either is on the repository's row, and refuses runs by itself
        base = clone.base(fetch=clone.repository.is_url)  # the user's own remotes are fetched only for a run
        stale = Repository.objects.filter(pk=clone.repository.pk).exclude(base_commit=base.commit)
        if stale.exists():
            stale.update(base_commit=base.commit)
        if not dormant and not sandbox.problem():
            _watched[clone.repository.pk] = _Watch.on(clone, base)
            for purpose in POOLED if settings.TENDRIL_WORKERS else (Purpose.GATES,):
                for pooled in pools[purpose] or [allocation.numbered(clone, purpose, 1)]:
                    if pooled.idle_seconds > BUSY_SECONDS or not pooled.state.setup.key:
                        _recheck(pooled)
                        _warm(pooled, base, should_stop)
    _take_stock(clone)


def _retire_spares(clone: Clone, purpose: str, *, dormant: bool) -> list[PooledWorktree]:
    """Return those that stay."""
    kept = []
    for pooled in allocation.worktrees_of(clone, purpose):
        is_spare = dormant or (pooled.number > 1 and pooled.idle_seconds > SPARE_SECONDS)
        if not (is_spare and allocation.retire(pooled)):
            kept.append(pooled)
    return kept


def _last_use(clone: Clone) -> float:
    uses = (note.stat().st_mtime for note in allocation.folder(clone).glob("*.used"))
    return max([clone.repository.created_at.timestamp(), *uses])


def _recheck(pooled: PooledWorktree) -> None:
    """A person or a power cut may have been at an idle checkout."""
    with allocation.holding(pooled.busy) as free:
        due = free and pooled.load().phase == Phase.READY and _is_due(pooled.folder)
        if due and allocation.recover(pooled, thorough=True):
            preparing.clean(pooled)


def _warm(pooled: PooledWorktree, base: Base, should_stop: Callable[[], bool]) -> None:
    with allocation.holding(pooled.busy) as free:
        pooled.load()
        if not free or pooled.may_hold_work or disk_space.shortfall():  # warming would fill the pruned caches again
            return
        attempt = ""
        try:
            with pooled.using_caches():
                attempt = disk.short_hash(base.commit, preparing.setup_key(pooled, base.config))
                if pooled.state.failed_warming != attempt:
                    preparing.prepare(pooled, base.commit, base.config, logger.debug, should_stop)
        except SetupFailed as error:
            logger.warning("Cannot set up a checkout of %s: %s", pooled.clone.repository.name, error.detail)
            if attempt:
                pooled.state.failed_warming = attempt
                pooled.enter(Phase(pooled.state.phase))


def _take_stock(clone: Clone) -> None:
    """Keep this host's rows true, for the console."""
    rows = clone.repository.worktrees.filter(host=settings.TENDRIL_HOST)
    known = {row.path: row for row in rows.all()}
    for pooled in (pooled for purpose in POOLED for pooled in allocation.worktrees_of(clone, purpose)):
        if (path := str(pooled.path)) not in known:
            about = {"repository": clone.repository, "purpose": pooled.purpose}
            known[path], _ = Worktree.objects.get_or_create(about, host=settings.TENDRIL_HOST, path=path)
    for row in list(known.values()):
        if row.purpose == Purpose.USER and not row.branch and row.created_at < timezone.now() - HALF_MADE:
            managing.delete_here(known.pop(row.path).pk, events.SYSTEM)

    is_time = _is_due(clone.common_dir)
    due = [row for row in known.values() if is_time or row.disk_bytes is None]
    in_use = [row.pk for row in due if row.branch]
    looks = inspection.look_at(in_use) if in_use else {}
    for row in due:
        branch, clean = looks.get(row.pk) or (row.branch, True)
        rows.filter(pk=row.pk).update(is_clean=clean, disk_bytes=_disk_use(Path(row.path).parents[1]))
        if row.purpose == Purpose.USER and branch != row.branch:
            rows.filter(pk=row.pk, branch=row.branch).update(branch=branch)
    if clone.repository.is_url and _is_due(clone.common_dir / "objects"):
        clone.git.with_config({"gc.auto": "6700", "gc.autoDetach": "false"}).attempt("gc", "--auto", "--quiet")


def _is_due(subject: Path) -> bool:
    """True at a worker's first look, and then now and again."""
    if due := time.monotonic() >= _checked_at.get(subject, 0):
        _checked_at[subject] = time.monotonic() + RECHECK_SECONDS
    return due


def _disk_use(folder: Path) -> int | None:
    """None while `setup` runs there, so that the next round asks again."""
    with allocation.holding(preparing.reading_lock(folder)) as free:
        if not free:
            return None
        du = subprocess.run(["du", "-sk", folder], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return 1024 * int(du.stdout.split()[0]) if du.stdout else 0
