"""Who may see and change which task."""

from dataclasses import replace
from typing import Any

from django.db.models import Q

from tasks.models import TENDRIL, Task
from tendril.core.auth.callers import ADMIN, Caller
from tendril.core.db.sql import AnyOf, Param
from tendril.core.errors import Conflict, Forbidden, Invalid

# The same rules twice: for lists, which take `viewer(caller)`, and for a task in hand.
_OWN = Q(assignee=Param("agent")) | Q(claimed_by=Param("agent"))
VISIBLE = {
    "admin": Q(),
    "team": _OWN | Q(AnyOf("repo", "scope")),
    "agent": _OWN | Q(AnyOf("repo", "scope"), assignee=None, claimed_by=None),
}


def reach(caller: Caller, *, for_work: bool = False) -> str:
    """The caller's key in VISIBLE. A team's agent sees its teammates' tasks, but is not offered them as work."""
    if caller.is_admin:
        return "admin"
    return "team" if caller.team and not for_work else "agent"


def viewer(caller: Caller) -> dict[str, Any]:
    return {"agent": caller.agent_id, "scope": caller.repos or ()}


def can_see(caller: Caller, task: Task) -> bool:
    if caller.is_admin or owns(caller, task):
        return True
    if caller.team:
        return task.repo in (caller.repos or ())
    return task.claimed_by is None and in_pool_of(caller, task)


def owns(caller: Caller, task: Task) -> bool:
    return caller.agent_id is not None and caller.agent_id in (task.assignee, task.claimed_by)


def in_pool_of(caller: Caller, task: Task) -> bool:
    return task.assignee is None and task.repo in (caller.repos or ())


def admin(name: str) -> Caller:
    """The caller for an action that Tendril itself, or a person in the admin, calls in-process."""
    return replace(ADMIN, name=name)


def require_admin(caller: Caller, to: str) -> None:
    if not caller.is_admin:
        raise Forbidden("ADMIN_ONLY", f"Only an admin token can {to}.")


def require_sight(caller: Caller, task: Task) -> None:
    if not can_see(caller, task):
        raise Forbidden("NOT_YOUR_TASK", f"Task {task.id} belongs to another agent, or is outside this token's repos.")


def require_write(caller: Caller, task: Task) -> None:
    require_sight(caller, task)
    if caller.team and TENDRIL in (task.assignee, task.claimed_by):
        raise Forbidden("NOT_YOUR_TASK", f"Task {task.id} is Tendril's, and a team token can only read it.")


def require_no_handover(caller: Caller, assignee: str | None) -> None:
    if assignee == TENDRIL:
        require_admin(caller, f"assign a task to {TENDRIL}")


def require_repo(caller: Caller, repo: str | None) -> None:
    if not caller.is_admin and repo is not None and repo not in (caller.repos or ()):
        raise Invalid(
            "REPO_NOT_IN_SCOPE", f"repo: {repo} is not in this token's scope.", "Add it to the token's repos."
        )


def require_no_other_holder(caller: Caller, holder: str | None, of: str) -> None:
    if not caller.is_admin and holder not in (None, caller.agent_id):
        raise Conflict("HELD_BY_ANOTHER", f"{of} is held by {holder}.")


def claimant(caller: Caller, named: str | None, key: str = "claimedBy") -> str:
    """An agent always claims for itself; an admin says for whom."""
    if holder := named if caller.is_admin else caller.agent_id:
        return holder
    raise Invalid("INVALID_FIELD", f"{key}: an admin token must say who claims.")
