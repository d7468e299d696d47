"""The repositories and worktrees that a caller of the API can reach. Any other does not exist."""

from tendril.core.auth.callers import Caller
from tendril.core.errors import NotFound
from worktrees.models import Repository, Worktree
from worktrees.repositories import registry


def choose_repository(name: str | None, caller: Caller) -> Repository:
    return registry.choose(name, among=caller.within_reach(Repository.objects.all(), "name"))


def find_worktree(worktree_id: str, caller: Caller) -> Worktree:
    if row := caller.within_reach(Worktree.objects.filter(pk=worktree_id)).first():
        return row
    raise NotFound("WORKTREE_NOT_FOUND", "There is no such worktree.", "GET /api/v1/worktrees lists them.")
