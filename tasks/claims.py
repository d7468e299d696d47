"""Taking a task, keeping it, and giving it up. `epoch` fences a write to the claim that it was meant for."""

from functools import cache
from typing import Any

from django.db.models import Q

from tasks import access, dependencies, late_calls, pausing, rows
from tasks.models import CLOSED, NOT_WAITING, TENDRIL, Status, Task, claim_cutoff, stamp
from tasks.validation import MAX_INTEGER
from tendril.core.auth.callers import Caller
from tendril.core.db import sql, transactions
from tendril.core.errors import Conflict

RELEASED: dict[str, Any] = {"status": Status.PENDING, **rows.UNCLAIMED}

_next_up = Task.objects.next_up(sql.Param("cutoff")).select_for_update()
_assigned = Q(assignee=sql.Param("holder"))
_next_for_tendril = sql.Query(_next_up.filter(_assigned))


@cache  # this and the next are built at first use, once pauses are registered
def _next_for_outsider(*, is_admin: bool) -> sql.Query[Task]:
    offered = _assigned | Q(assignee=None) if is_admin else access.VISIBLE["agent"]
    return sql.Query(pausing.unless_paused(_next_up.filter(offered)))


@cache
def _lock_unless_paused() -> sql.Query[Task]:
    return sql.Query(pausing.unless_paused(Task.objects.filter(pk=sql.Param("id")).select_for_update()))


@transactions.writes
def claim(task_id: str, caller: Caller, claimed_by: str | None = None, *, epoch: int | None = None) -> Task:
    unpaused = None if "\0" in task_id else _lock_unless_paused().first(id=task_id)
    task = unpaused or rows.lock(task_id)
    if not access.in_pool_of(caller, task):  # losing the race for a pool task is a conflict, not a trespass
        access.require_write(caller, task)
    holder = access.claimant(caller, claimed_by)
    rows.require_epoch(task, epoch)
    if task.claimed_by is not None:
        raise Conflict("ALREADY_CLAIMED", f"Task {task.id} is already claimed by {task.claimed_by}.")
    if task.status != Status.PENDING:
        raise Conflict("NOT_PENDING", f"Task {task.id} is {task.status}, and only a pending task can be claimed.")
    if not unpaused and pausing.stops(holder):
        raise pausing.refusal()
    if not caller.is_admin:
        if task.hitl:
            raise Conflict("WAITS_FOR_A_PERSON", f"Task {task.id} waits for a person to clear hitl.")
        require_met_dependencies(task)
    return _take(task, holder, caller)


@transactions.writes
def claim_next(caller: Caller, claimed_by: str | None = None) -> Task | None:
    """Claim the best ready task that is assigned to the claimant or is in its pool."""
    holder = access.claimant(caller, claimed_by)
    candidates = _next_for_tendril if holder == TENDRIL else _next_for_outsider(is_admin=caller.is_admin)
    transactions.one_at_a_time("claim-next")  # or two callers could each start a task on one branch
    task = candidates.first(cutoff=claim_cutoff(), holder=holder, **access.viewer(caller))
    return _take(task, holder, caller) if task else None


@transactions.writes
def heartbeat(task_id: str, caller: Caller, *, epoch: int | None = None) -> Task:
    task = rows.lock_for(task_id, caller, epoch, as_holder=True)
    if task.status == Status.PENDING:
        raise Conflict("NOT_CLAIMED", f"Task {task.id} is pending: any claim on it has ended.", "Claim it again.")
    if task.status == Status.CANCELLED:
        raise Conflict("STALE_CLAIM", f"Task {task.id} is cancelled.", "Stop working on it.")
    rows.save(task, heartbeat_at=stamp())
    return task


@transactions.writes
def complete(task_id: str, caller: Caller, *, epoch: int | None = None) -> Task:
    task = rows.lock_for(task_id, caller, epoch, as_holder=True)
    rows.require_no_hitl(task, caller)
    changes = {"status": Status.DONE, "completed_at": stamp()}
    return rows.change(task, "completed", caller.name, changes, late_calls.ending_by(caller, task))


@transactions.writes
def fail(task_id: str, caller: Caller, reason: str | None = None, *, epoch: int | None = None) -> Task:
    task = rows.lock_for(task_id, caller, epoch, as_holder=True)
    changes = {"status": Status.BLOCKED, "blocked_at": stamp()} | ({} if reason is None else {"blocked_reason": reason})
    return rows.change(task, "failed", caller.name, changes, reason=reason)


@transactions.writes
def release(task_id: str, caller: Caller, *, epoch: int | None = None) -> Task:
    task = rows.lock_for(task_id, caller, epoch)
    if task.status in CLOSED and not caller.is_admin:
        raise Conflict("TASK_CLOSED", f"Task {task.id} is {task.status}, and only an admin can reopen it.")
    return rows.change(task, "released", caller.name, RELEASED, late_calls.ending_by(caller, task))


@transactions.writes
def skip(task_id: str, caller: Caller, *, epoch: int | None = None) -> Task:
    task = rows.lock_for(task_id, caller, epoch)
    count = min(task.skip_count + 1, MAX_INTEGER)
    changes = {"skip_count": count, "last_skipped_at": stamp()}
    if count >= rows.SKIPS_THAT_BLOCK and task.status not in CLOSED:
        changes |= {"status": Status.BLOCKED, "blocked_reason": rows.skipped_too_often(count)}
    return rows.change(task, "skipped", caller.name, changes)


@transactions.writes
def reset_skips(task_id: str, caller: Caller, *, epoch: int | None = None) -> Task:
    task = rows.lock_for(task_id, caller, epoch)
    return rows.change(task, "skips_reset", caller.name, {"skip_count": 0, "last_skipped_at": None})


def require_met_dependencies(task: Task) -> None:
    # Whether an open PR has been merged meanwhile is for the agent's harness to ask GitHub.
    needs = dependencies.unmet([task]).get(task.id, [])
    if waits := [need.id for need in needs if need.status != Status.PR_OPEN or need.pr is None]:
        raise Conflict("UNMET_DEPENDENCIES", f"Task {task.id} still waits for {', '.join(waits)}.")


def _take(task: Task, holder: str, caller: Caller) -> Task:
    changes = rows.claimed_by(holder)
    changes |= {
        "status": Status.IN_PROGRESS,
        "claim_epoch": task.claim_epoch + 1,
        "started_at": changes["claimed_at"] if task.started_at is None else task.started_at,
        **NOT_WAITING,
    }
    if task.blocked_reason is not None:  # such as why dispatch held it back
        changes["reason_is_old"] = True
    return rows.change(task, "claimed", caller.name, changes, holder=holder, epoch=changes["claim_epoch"])
