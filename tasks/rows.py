"""The steps that every change to a task shares: lock the row, check the caller, write, and leave a trace."""

from datetime import datetime, timedelta
from typing import Any

from tasks import access, dependencies, late_calls
from tasks.late_calls import Ending
from tasks.models import CLOSED, IN_REVIEW, Claimable, Status, Task, now, stamp
from tasks.validation import MAX_INTEGER, read_time
from tendril.core import events
from tendril.core.auth.callers import Caller
from tendril.core.db import sql
from tendril.core.errors import Conflict, Forbidden, NotFound

UNCLAIMED = {"claimed_by": None, "claimed_at": None, "heartbeat_at": None}
NO_SKIPS: dict[str, Any] = {"skip_count": 0, "last_skipped_at": None}
SKIPS_THAT_BLOCK = 3
SKIPPED_TOO_OFTEN = "consecutive skips"  # clients look for these words in blockedReason

_by_id = Task.objects.filter(pk=sql.Param("id"))
_read, _lock = sql.Query(_by_id), sql.Query(_by_id.select_for_update())


def get(task_id: str, caller: Caller) -> Task:
    task = _find(_read, task_id)
    access.require_sight(caller, task)
    return task


def lock(task_id: str) -> Task:
    return _find(_lock, task_id)


def lock_for(
    task_id: str, caller: Caller, epoch: int | None, *, as_holder: bool = False, as_editor: bool = False
) -> Task:
    """The task, if this caller may change it now. An editor leaves the status and the claim as they are."""
    task = lock(task_id)
    access.require_write(caller, task)
    uses_claim = as_holder or epoch is not None or (task.status == Status.IN_PROGRESS and not as_editor)
    if uses_claim or not caller.team:  # a holder stays on a task that it has handed in, or that is blocked
        require_no_other_holder(task, caller)
    require_epoch(task, epoch)
    refuse_late_call(task, caller, as_holder=as_holder)
    return task


def require_no_other_holder(task: Task, caller: Caller) -> None:
    access.require_no_other_holder(caller, task.claimed_by, f"Task {task.id}")


def refuse_late_call(task: Task, caller: Caller, *, as_holder: bool) -> None:
    if as_holder or not (caller.team and late_calls.is_handed_in_by_another(task, caller)):
        late_calls.refuse(task, caller, f"the {task.status} task {task.id}", as_holder=as_holder)


def require_epoch(task: Task, epoch: int | None) -> None:
    is_held = task.claimed_by is not None and task.status != Status.CANCELLED
    if epoch is not None and not (is_held and task.claim_epoch == epoch):
        raise Conflict("STALE_CLAIM", f"Claim {epoch} on task {task.id} has ended.", "Stop working on it.")


def require_no_hitl(task: Task, caller: Caller) -> None:
    if task.hitl and not caller.is_admin:
        raise Forbidden(
            "WAITS_FOR_A_PERSON",
            f"Task {task.id} waits for a person, and this token cannot clear hitl.",
            "Until then an agent can only fail or release it.",
        )


def claimed_by(holder: str) -> dict[str, Any]:
    moment = stamp()
    return {"claimed_by": holder, "claimed_at": moment, "heartbeat_at": moment}


def auto_blocked(cause: str) -> str:
    """Shipwright's unblock command knows by this beginning that no agent or person wrote the reason."""
    return f"Auto-blocked after {cause}"


def one_more_skip(row: Claimable, blocking: dict[str, Any] | None) -> dict[str, Any]:
    """The changes for a skip. `blocking` has those that block the row, if it can be blocked."""
    count = min(row.skip_count + 1, MAX_INTEGER)
    changes = {"skip_count": count, "last_skipped_at": stamp()}
    if blocking and count >= SKIPS_THAT_BLOCK:
        reason = auto_blocked(f"{count} {SKIPPED_TOO_OFTEN} (dispatched but found nothing to do)")
        changes |= blocking | {"blocked_reason": reason}
    return changes


def last_heard(row: Claimable) -> datetime | None:
    text = row.heartbeat_at or row.claimed_at
    return read_time(text) if text else None


def save(row: Claimable, ending: Ending = Ending.REVOKED, /, **changes: Any) -> None:
    """Write changes to a locked task or PR record. `ending` matters only if they end a claim."""
    ended_claims = late_calls.ended_claims(row, changes, ending)
    if ended_claims != row.ended_claims:
        changes["ended_claims"] = ended_claims
    changes["updated_at"] = max(now(), row.updated_at + timedelta(milliseconds=1))  # it moves on every write
    if "cost_usd" in changes:
        changes = {"cost_by": row.claimed_by, "cost_at": changes["updated_at"]} | changes
    was_blocked = row.is_blocked
    row.__dict__.update(changes)
    if row.is_blocked != was_blocked or "blocked_reason" in changes:
        changes |= _age_reason(row, is_new="blocked_reason" in changes)
        row.__dict__.update(changes)
    if "heartbeat_at" in changes or "claimed_at" in changes:
        row.heard_at = changes["heard_at"] = last_heard(row)
    sql.update(row, changes)


def change(
    task: Task, action: str, actor: str, changes: dict[str, Any], ending: Ending = Ending.REVOKED, /, **detail: Any
) -> Task:
    """Write changes to a locked task, with an event."""
    if changes.get("status", task.status) != task.status:
        detail["was"] = task.status
        if changes["status"] in (*CLOSED, *IN_REVIEW) and dependencies.awaited_by_tendril(task):
            detail["awaited"] = True  # tells dispatch that this is worth waking for
    save(task, ending, **changes)
    record([task], action, actor, **detail)
    return task


def record(tasks: list[Task], action: str, actor: str, **detail: Any) -> None:
    details = {task.id: {"status": task.status, "assignee": task.assignee, **detail} for task in tasks}
    events.record_each("task", details, action, actor)


def _age_reason(row: Claimable, *, is_new: bool) -> dict[str, Any]:
    """A reason outlasts its block, as clients expect, but must not pass for that of the next one."""
    if is_new:
        return {"reason_is_old": False}
    if not row.is_blocked:
        return {"reason_is_old": True}
    return {"reason_is_old": False, "blocked_reason": None} if row.reason_is_old else {}


def _find(query: sql.Query[Task], task_id: str) -> Task:
    if "\0" in task_id or not (task := query.first(id=task_id)):
        raise NotFound("TASK_NOT_FOUND", f"There is no task {task_id}.")
    return task
