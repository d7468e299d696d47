"""What a host does about the worktrees of a repository that has been moved or removed."""

import logging
from collections import defaultdict
from pathlib import Path

from django.conf import settings

from tendril.core.errors import DomainError
from worktrees.git import linked
from worktrees.models import Purpose, Repository, Worktree
from worktrees.on_request.user_worktree import UserWorktree
from worktrees.pool import allocation
from worktrees.pool.pooled_worktree import PooledWorktree
from worktrees.repositories import clones
from worktrees.repositories.clones import Clone

logger = logging.getLogger(__name__)


def tidy() -> None:
    here = Worktree.objects.filter(host=settings.TENDRIL_HOST)
    pools = defaultdict(set)
    for row in here.only("repository", "path"):
        pools[row.repository_id].add(_pool_of(row))
    for repository in Repository.with_removed.filter(pk__in=here.values("repository")):
        try:
            if _all_in_place(repository, pools[repository.pk]):
                continue
            relink(repository)
            _retire_pools(repository)
        except (DomainError, OSError) as error:
            logger.warning("Cannot tidy the former worktrees of %s: %s", repository.name, error)


def _all_in_place(repository: Repository, pools: set[Path]) -> bool:
    if repository.removed_at or clones.is_missing(repository):
        return False
    return pools == {allocation.folder(clones.open_clone(repository))}


def relink(repository: Repository) -> None:
    """The worktrees that people asked for follow a folder that has moved."""
    if repository.is_url or clones.is_missing(repository):
        return
    clone = clones.open_clone(repository)
    for row in repository.worktrees.listed().filter(host=settings.TENDRIL_HOST, purpose=Purpose.USER):
        if _pool_of(row) != allocation.folder(clone):
            UserWorktree(clone, Path(row.path)).follow_move()


def _retire_pools(repository: Repository) -> None:
    """Whatever they hold is saved first, so without the repository's folder they stay."""
    rows = list(repository.worktrees.filter(host=settings.TENDRIL_HOST).exclude(purpose=Purpose.USER))
    if not rows or clones.is_missing(repository):
        return
    clone = clones.open_clone(repository)
    for pool in {_pool_of(row) for row in rows} - _in_use(clone):
        for folder in (*pool.glob(f"{Purpose.AGENT}-*[0-9]"), *pool.glob(f"{Purpose.GATES}-*[0-9]")):
            pooled = _as_it_was(clone, folder)
            if allocation.retire(pooled):
                linked.remove(clone, pooled.path)  # saving its work may have linked it a second time
        gone = [row.pk for row in rows if _pool_of(row) == pool and not Path(row.path).exists()]
        repository.worktrees.filter(pk__in=gone).delete()


def _pool_of(row: Worktree) -> Path:
    return Path(row.path).parents[2]


def _in_use(clone: Clone) -> set[Path]:
    """A pool belongs to a place, at which another repository may have been registered since."""
    is_registered = Repository.objects.filter(source=clone.repository.source).exists()
    return {allocation.folder(clone)} if is_registered else set()


def _as_it_was(clone: Clone, folder: Path) -> PooledWorktree:
    """In the git repository that it is linked to, and under the name that its checkout was given then."""
    pooled = PooledWorktree(clone, folder)
    pooled.path = next((folder / "work").glob("*"), pooled.path)
    if pooled.is_linked() and (common := Path(pooled.state.git_dir).parents[1]) != clone.common_dir:
        pooled.clone = Clone(clone.repository, common, common, common)
    return pooled
