"""Changing and deleting a task, and what only a person can do for one."""

from typing import Any

from tasks import access, bodies, claims, dependencies, late_calls, rows, wire
from tasks.models import NOT_WAITING, TENDRIL, Status, Task
from tasks.validation import parse
from tendril.core.auth.callers import Caller
from tendril.core.db import transactions
from tendril.core.errors import Conflict, Invalid

SHIPPING = (Status.MERGED, Status.DEPLOYING, Status.DEPLOYED)
OF_THE_WORK = ("branch", "pr", "pr_url")  # a former holder must not put its own in place of its successor's
REOPENABLE = (Status.CANCELLED, Status.DONE)


@transactions.writes
def update(task_id: str, body: object, caller: Caller, *, epoch: int | None = None) -> Task:
    """Write the keys of `body`, which is spelt as on the wire (see `wire.body`)."""
    if isinstance(body, dict) and "dependencies" in body:
        dependencies.hold_graph()
    task = rows.lock_for(task_id, caller, epoch, as_editor=True)
    changes = bodies.task_fields(bodies.TaskChanges, body)
    if seen := changes.pop("if_unchanged", None):
        _require_unchanged(task, seen)
    if changes.pop("id", task.id) != task.id:
        raise Invalid("INVALID_FIELD", "id: a task's id cannot be changed.")
    if not caller.is_admin:
        _hold_to_an_agents_rights(task, changes, caller)
    fields = sorted(name for name, value in changes.items() if value != getattr(task, name))
    if changes.get("status") == Status.PENDING:
        changes |= rows.UNCLAIMED
    if "cost_usd" in fields:
        changes["cost_by"] = task.claimed_by or caller.agent_id or task.cost_by or task.assignee
    else:
        changes.pop("cost_usd", None)  # or whoever sends a task back as it was would take over its cost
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
def clear_hitl(
    task_id: str, caller: Caller, answer: str | None = None, question: str | None = None, *, epoch: int | None = None
) -> Task:
    """Let a task that waited for a person go on. Question and answer join the description, which every agent reads."""
    if not caller.clears_hitl:
        access.require_admin(caller, "clear hitl")
    task = rows.lock_for(task_id, caller, epoch, as_editor=True)
    if not task.hitl:
        raise Conflict("NOT_WAITING", f"Task {task.id} does not wait for a person.")
    if question is not None and question != (task.question or ""):
        detail = f"Task {task.id} asks something else by now: {task.question or 'see its description.'}"
        raise Conflict("QUESTION_CHANGED", detail, "Nothing was done.")
    changes: dict[str, Any] = {"hitl": False, "hitl_notified_at": None}
    if answer := (parse(bodies.Answer, {"answer": answer}).answer or "").strip():
        asked = task.question and f"## Question\n\n{task.question}"
        parts = (task.description, asked, f"## Answer from {caller.name}\n\n{answer}")
        changes["description"] = "\n\n".join(filter(None, parts))
    if task.status == Status.BLOCKED:
        changes |= claims.RELEASED
    return rows.change(task, "hitl_cleared", caller.name, changes, late_calls.ending_by(caller, task), answer=answer)


@transactions.writes
def reopen(task_id: str, caller: Caller, *, epoch: int | None = None) -> Task:
    """Undo a cancel, or a "done" that was said too soon."""
    task = rows.lock_for(task_id, caller, epoch)
    access.require_admin(caller, "reopen a task")
    if task.status not in REOPENABLE:
        detail = f"Task {task.id} is {task.status}, and only a cancelled or done task can be reopened."
        hint = "To undo its change, revert its plan." if task.status in SHIPPING else ""
        raise Conflict("NOT_REOPENABLE", detail, hint)
    forgotten = dict.fromkeys(("cancelled_at", "completed_at", "blocked_at", "blocked_reason"))
    return rows.change(task, "reopened", caller.name, claims.RELEASED | forgotten | rows.NO_SKIPS | NOT_WAITING)


@transactions.writes
def let_through(task_id: str, caller: Caller, *, epoch: int | None = None) -> Task:
    """Have dispatch start a task that it is holding back, such as the fix for a red base branch."""
    task = rows.lock_for(task_id, caller, epoch)
    access.require_admin(caller, "let a task through")
    return rows.change(task, "let_through", caller.name, {"dispatch_override": True, **NOT_WAITING})


def _require_unchanged(task: Task, seen: dict[str, Any]) -> None:
    present = wire.task(task)
    if unknown := seen.keys() - present.keys():
        raise Invalid("INVALID_FIELD", f"ifUnchanged: a task has no key {min(unknown)[:100]}.")
    if changed := [key for key, value in seen.items() if value != present[key]]:
        detail = f"Somebody has changed the {', '.join(changed)} of task {task.id} since you saw it."
        raise Conflict("VERSION_CHANGED", detail, "Nothing was done. Look at it again.")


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
        rows.refuse_late_call(task, caller, as_holder=not late_calls.is_handed_in_by_another(task, caller))
        if Status.IN_PROGRESS in (task.status, status):
            rows.require_no_other_holder(task, caller)
    if any(changes.get(name, getattr(task, name)) != getattr(task, name) for name in OF_THE_WORK):
        rows.refuse_late_call(task, caller, as_holder=late_calls.is_handed_in_by_another(task, caller))
    access.require_repo(caller, changes.get("repo"))
    if access.owns(caller, task) and not caller.team:
        changes.pop("assignee", None)
    if TENDRIL in (task.assignee, changes.get("assignee")):
        access.require_admin(caller, f"hand a task to {TENDRIL}, or edit one of its tasks")
    clears_hitl = not changes.get("hitl", True)
    if (status not in (None, Status.BLOCKED) or clears_hitl) and not (clears_hitl and caller.clears_hitl):
        rows.require_no_hitl(task, caller)
    if (task.status, status) == (Status.PENDING, Status.IN_PROGRESS):
        claims.require_met_dependencies(task)
