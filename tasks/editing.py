"""Changing and deleting a task, and what only a person can do for one."""

from typing import Any

from tasks import access, bodies, claims, dependencies, late_calls, rows, wire
from tasks.models import NOT_WAITING, TENDRIL, Status, Task
from tasks.validation import parse
from tendril.core.auth.callers import Caller
from tendril.core.db import transactions
from tendril.core.errors import Conflict, Invalid

SHIPPING = (Status.MERGED, Status.DEPLOYING, Status.DEPLOYED)


@transactions.writes
def update(task_id: str, body: object, caller: Caller, *, epoch: int | None = None) -> Task:
    """Write the keys of `body`, which is spelt as on the wire (see `wire.body`)."""
    task = rows.lock_for(task_id, caller, epoch)
    changes = bodies.task_fields(bodies.TaskChanges, body)
    if changes.pop("id", task.id) != task.id:
        raise Invalid("INVALID_FIELD", "id: a task's id cannot be changed.")
    if not caller.is_admin:
        _hold_to_an_agents_rights(task, changes, caller)
    fields = sorted(name for name, value in changes.items() if value != getattr(task, name))
    if changes.get("status") == Status.PENDING:
        changes |= rows.UNCLAIMED
    rows.change(task, "updated", caller.name, changes, late_calls.ending_by(caller, task), fields=fields)
    if "dependencies" in fields:
        dependencies.relink(task)
    return task


@transactions.writes
def delete(task_id: str, caller: Caller, *, epoch: int | None = None) -> None:
    task = rows.lock_for(task_id, caller, epoch)
    rows.require_no_hitl(task, caller)
    rows.record([task], "deleted", caller.name, title=task.title)
    task.delete()


@transactions.writes
def clear_hitl(task_id: str, caller: Caller, answer: str | None = None, *, epoch: int | None = None) -> Task:
    """Let a task that waited for a person go on. The answer joins the description, which every agent reads."""
    task = rows.lock_for(task_id, caller, epoch)
    access.require_admin(caller, "clear hitl")
    if not task.hitl:
        raise Conflict("NOT_WAITING", f"Task {task.id} does not wait for a person.")
    changes: dict[str, Any] = {"hitl": False, "hitl_notified_at": None}
    if answer := (parse(bodies.Answer, {"answer": answer}).answer or "").strip():
        changes["description"] = f"{task.description or ''}\n\n## Answer from {caller.name}\n\n{answer}".lstrip("\n")
    if task.status == Status.BLOCKED:
        changes |= claims.RELEASED
    return rows.change(task, "hitl_cleared", caller.name, changes, answer=answer)


@transactions.writes
def let_through(task_id: str, caller: Caller, *, epoch: int | None = None) -> Task:
    """Have dispatch start a task that it is holding back, such as the fix for a red base branch."""
    task = rows.lock_for(task_id, caller, epoch)
    access.require_admin(caller, "let a task through")
    return rows.change(task, "let_through", caller.name, {"dispatch_override": True, **NOT_WAITING})


def _hold_to_an_agents_rights(task: Task, changes: dict[str, Any], caller: Caller) -> None:
    if claim := wire.body(**{name: None for name in rows.UNCLAIMED if name in changes}):
        raise Invalid("INVALID_FIELD", f"{', '.join(claim)}: an agent token cannot set this.", "Use claim or release.")
    if (changes.get("allow_protected", task.allow_protected) or []) != (task.allow_protected or []):
        access.require_admin(caller, "set allowProtected")
    status = changes.get("status")
    if status == Status.PENDING:
        raise Invalid("INVALID_FIELD", "status: an agent token cannot set pending.", "Use release.")
    is_shipping = task.status in SHIPPING and status in SHIPPING  # whoever recorded the merge
    if status not in (None, task.status) and not is_shipping:
        rows.refuse_late_call(task, caller, as_holder=True)
    access.require_repo(caller, changes.get("repo"))
    if access.owns(caller, task):
        changes.pop("assignee", None)
    if TENDRIL in (task.assignee, changes.get("assignee")):
        access.require_admin(caller, f"hand a task to {TENDRIL}, or edit one of its tasks")
    if status not in (None, Status.BLOCKED) or not changes.get("hitl", True):
        rows.require_no_hitl(task, caller)
    if (task.status, status) == (Status.PENDING, Status.IN_PROGRESS):
        claims.require_met_dependencies(task)
