"""Taking a task, keeping it, and giving it up. `epoch` fences a write to the claim that it was meant for."""

from contextlib import suppress
from functools import cache
from typing import Any

from django.db.models import Q, QuerySet

from tasks import access, dependencies, late_calls, pausing, rows
from tasks.models import CLOSED, NOT_WAITING, TENDRIL, Status, Task, claim_cutoff, stamp
from tendril.core.auth.callers import Caller
from tendril.core.db import sql, transactions
from tendril.core.errors import Conflict

RELEASED: dict[str, Any] = {"status": Status.PENDING, **rows.UNCLAIMED}


class _Offer:
    """The queries for the tasks that claim-next offers to one kind of claimant."""

    def __init__(self, tasks: QuerySet[Task]) -> None:
        self.best = sql.Query(tasks.select_for_update())
        self.best_unlocked = sql.Query(tasks.select_for_update(skip_locked=True))
        self.best_of_branch = sql.Query(tasks.filter(branch=sql.Param("branch")).values_list("pk"))


class _Overtaken(Exception):
    """Another task of the same branch has started, or comes first."""


@cache  # this and the next are built at first use, once pauses are registered
def _offer(*, to_tendril: bool, by_admin: bool) -> _Offer:
    next_up, assigned = Task.objects.next_up(sql.Param("cutoff")), Q(assignee=sql.Param("holder"))
    if to_tendril:
        return _Offer(next_up.filter(assigned))
    offered = assigned | Q(assignee=None) if by_admin else access.VISIBLE["agent"]
    return _Offer(pausing.unless_paused(next_up.filter(offered)))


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


def claim_next(caller: Caller, claimed_by: str | None = None) -> Task | None:
    """Claim the best ready task that is assigned to the claimant or is in its pool.

    Callers pass over the tasks that others are writing to. One that then finds none waits for those, since an edit or
    a claim that fails leaves its task ready.
    """
    holder = access.claimant(caller, claimed_by)
    with suppress(_Overtaken):
        if transactions.overlap() and (task := _claim_best(holder, caller, wait=False)):
            return task
    while True:  # each try has its own transaction, so that none waits while it holds the locks of the last
        with suppress(_Overtaken):
            return _claim_best(holder, caller, wait=True)


def hold_branch(branch: str | None) -> None:
    """Keep others from starting a task on a branch. Lock the task first, and ask afterwards whether it is ready."""
    if branch:
        transactions.one_at_a_time(f"branch {branch}")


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
    changes = rows.one_more_skip(task, None if task.status in CLOSED else {"status": Status.BLOCKED})
    return rows.change(task, "skipped", caller.name, changes)


@transactions.writes
def reset_skips(task_id: str, caller: Caller, *, epoch: int | None = None) -> Task:
    task = rows.lock_for(task_id, caller, epoch)
    return rows.change(task, "skips_reset", caller.name, rows.NO_SKIPS)


def require_met_dependencies(task: Task) -> None:
    # Whether an open PR has been merged meanwhile is for the agent's harness to ask GitHub.
    needs = dependencies.unmet([task]).get(task.id, [])
    if waits := [need.id for need in needs if need.status != Status.PR_OPEN or need.pr is None]:
        raise Conflict("UNMET_DEPENDENCIES", f"Task {task.id} still waits for {', '.join(waits)}.")


@transactions.writes
def _claim_best(holder: str, caller: Caller, *, wait: bool) -> Task | None:
    offer = _offer(to_tendril=holder == TENDRIL, by_admin=caller.is_admin)
    values = {"cutoff": claim_cutoff(), "holder": holder, **access.viewer(caller)}
    task = (offer.best if wait else offer.best_unlocked).first(**values)
    if not task:
        return None
    if task.branch and transactions.overlap():
        hold_branch(task.branch)
        if offer.best_of_branch.first(branch=task.branch, **values) != (task.id,):
            raise _Overtaken
    return _take(task, holder, caller)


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
