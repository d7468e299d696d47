"""The repositories and worktrees that a caller of the API can reach. Any other does not exist."""

from tendril.core.auth.callers import Caller
from worktrees.models import Repository, Worktree
from worktrees.on_request import managing
from worktrees.repositories import registry


def choose_repository(name: str | None, caller: Caller) -> Repository:
    return registry.choose(name, among=caller.within_reach(Repository.objects.all(), "name"))


def find_worktree(worktree_id: str, caller: Caller) -> Worktree:
    if row := caller.within_reach(Worktree.objects.filter(pk=worktree_id)).first():
        return row
    raise managing.not_found()
