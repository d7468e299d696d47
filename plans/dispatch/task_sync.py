"""Keeping a task in step with its plan. `follow` is safe to call at any time, and as often as one likes."""

from collections.abc import Container, Iterable
from contextlib import suppress
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from plans import budgets, editing, pauses, runs
from plans.dispatch import faults, stacking
from plans.dispatch.models import Assignment, heartbeat_cutoff
from plans.drafting import documents
from plans.lifecycle import allows, changing, hold
from plans.models import Plan
from plans.schedules import quiet_runs
from plans.standing import UNDER_WAY, Standing, Waiting
from tasks import access, claims, rows
from tasks.models import CLOSED, IN_REVIEW, NOT_WAITING, TENDRIL, Dependency, Status, Task, stamp
from tendril.core import hashing
from tendril.core.db import sql
from tendril.core.errors import Invalid, NotFound
from tendril.core.events import SYSTEM

DISPATCH = access.admin(SYSTEM)
NO_REASON = {"blocked_reason": None, "blocked_at": None, **NOT_WAITING}

# A task is followed at each move of its plan, with SQLite's one write lock held.
_LOCKED_TASK = sql.Query(Task.objects.select_for_update().filter(pk=sql.Param("id")))
_LOCKED_ASSIGNMENT = sql.Query(Assignment.objects.select_for_update().filter(pk=sql.Param("id")))
_PLAN = sql.Query(Plan.objects.filter(pk=sql.Param("id")))

_STALE_IDS = sql.Query(Assignment.objects.stale(sql.Param("cutoff")).values_list("pk", "plan"))
_IS_WORKED = Exists(Assignment.objects.filter(pk=OuterRef("pk"), withdrawn=False))
_UNATTENDED = Task.objects.filter(~_IS_WORKED, assignee=TENDRIL, claimed_by=TENDRIL, status=Status.IN_PROGRESS)
_UNATTENDED_IDS = sql.Query(_UNATTENDED.values_list("pk"))


def follow_all(assignments: QuerySet[Assignment]) -> None:
    for task_id in list(assignments.values_list("pk", flat=True)):
        follow(task_id)


def follow_each(task_ids: Iterable[str]) -> None:
    """Like `follow_all`, but one that raises says so on its task, and the rest are still followed."""
    for task_id in task_ids:
        with faults.of_task(task_id):
            follow(task_id)


def stale() -> dict[str, str | None]:
    """The tasks that are due to be followed, each with its plan's id."""
    return dict(_STALE_IDS.all(cutoff=heartbeat_cutoff()))


def stale_of(plan_ids: Container[str]) -> dict[str, str]:
    return {task_id: plan_id for task_id, plan_id in stale().items() if plan_id and plan_id in plan_ids}


def blocked_by_a_pause() -> list[str]:
    if not (blameless := pauses.blameless_plans()):
        return []
    blocked = Assignment.objects.filter(status=Status.BLOCKED, withdrawn=False, plan__standing=Standing.FAILED)
    return list(blocked.filter(plan__in=blameless, plan__waiting=Waiting.FAILURE).values_list("pk", flat=True))


@transaction.atomic
def follow(task_id: str) -> None:
    """What a person did to the task reaches the plan, and otherwise the plan's progress reaches the task."""
    task = _LOCKED_TASK.first(id=task_id)
    if not (assignment := _LOCKED_ASSIGNMENT.first(id=task_id)):
        return
    if task and task.created_at != assignment.task_created_at:
        task = None
    plan = _PLAN.first(id=assignment.plan_id)
    if task and plan and task.status not in CLOSED:
        _compare(assignment, task, plan)
    elif plan:
        _stop(plan, f"Its task {task_id} is {task.status if task else 'deleted'}.")
        if task and task.claimed_by == TENDRIL:
            rows.save(task, **_spent(plan))
    elif task and task.claimed_by == TENDRIL and task.status not in CLOSED and not assignment.withdrawn:
        _show(task, _blocked(task, "Its plan was deleted. Release the task to start afresh."))

    if task and plan and task.status not in CLOSED:
        assignment.status, assignment.task_seen, assignment.plan_seen = task.status, task.updated_at, plan.moved_at
        sql.update(assignment, ("status", "task_seen", "plan_seen", "withdrawn"))
    else:
        assignment.delete()


def unattended() -> list[str]:
    """In progress in Tendril's name, though no plan works them: imported so, or set to that status by hand."""
    return [task_id for (task_id,) in _UNATTENDED_IDS.all()]


def release_unattended() -> None:
    for task_id in unattended():
        with faults.of_task(task_id), transaction.atomic():
            task = _LOCKED_TASK.first(id=task_id)
            if task and _UNATTENDED.filter(pk=task_id).exists():  # asked under the lock, which dispatch takes too
                _show(task, claims.RELEASED)


@transaction.atomic
def put_back(task_id: str, reason: str) -> None:
    """Stop a task's work and keep it from landing. The task waits in the queue until it is ready again."""
    follow(task_id)  # it locks the task, too
    working = Assignment.objects.filter(pk=task_id, withdrawn=False)
    stoppable = {*UNDER_WAY, Standing.HELD} - {Standing.PR_OPEN}
    if plan := Plan.objects.filter(assignment__in=working, standing__in=stoppable).first():
        working.update(withdrawn=True)
        _stop(plan, reason)
        _show(Task.objects.get(pk=task_id), claims.RELEASED | NO_REASON)


def claim(task: Task) -> None:
    vars(task).update(vars(claims.claim(task.pk, DISPATCH, TENDRIL)))


def plan_fields(task: Task) -> dict[str, str]:
    """The plan's fields, as they follow from its task."""
    title = " ".join(task.title.split())
    is_long = len(title) > editing.MAX_TITLE
    parts = (title if is_long else "", task.description, documents.criteria_as_markdown(task.acceptance_criteria))
    return {
        "title": title[: editing.MAX_TITLE] or task.pk,
        "description": "\n\n".join(filter(None, parts)),
        "agent": task.agent_hint or "",
        "model": (task.model or "")[:200],
        "base": task.base or "",
    }


def digest_of(task: Task) -> str:
    fields = plan_fields(task)
    if not task.base:  # so that the digests which are stored already stay right
        del fields["base"]
    return hashing.digest_of((task.repo, fields))


def _compare(assignment: Assignment, task: Task, plan: Plan) -> None:
    if plan.standing == Standing.MERGED and task.claimed_by in (None, TENDRIL):
        _show(task, _progress(task, plan))
    elif assignment.withdrawn:
        return
    elif reason := _taken_back(assignment, task, plan):
        # Neither its new assignee nor dispatch could claim a task that Tendril had blocked and still held.
        starts_anew = task.assignee != TENDRIL or _is_outdated(assignment, task, plan)
        is_left_blocked = starts_anew and task.status == assignment.status == Status.BLOCKED
        assignment.withdrawn = True
        _stop(plan, f"Its task {task.pk} {reason}.")
        if task.claimed_by == TENDRIL and (task.status == Status.IN_PROGRESS or is_left_blocked):
            _show(task, claims.RELEASED | NO_REASON | _spent(plan))
    elif task.status != Status.PENDING:
        _show(task, _progress(task, plan))
    elif plan.standing in UNDER_WAY:  # the claim lapsed while no worker ran, or a person ran the plan of a waiting task
        claim(task)
        _show(task, _progress(task, plan))


def _taken_back(assignment: Assignment, task: Task, plan: Plan) -> str:
    if task.hitl:
        return "waits for a person"
    if task.assignee != TENDRIL or task.claimed_by != (None if task.status == Status.PENDING else TENDRIL):
        return "has been handed to somebody else"
    if _is_outdated(assignment, task, plan):
        return "has been edited"
    if task.status == Status.PENDING:
        is_ready = plan.standing not in UNDER_WAY or _could_start(task, plan)
        return "" if is_ready else "is no longer ready"
    has_pr = plan.standing == Standing.PR_OPEN or assignment.status in IN_REVIEW
    expected = (assignment.status, Status.IN_PROGRESS, *(IN_REVIEW if has_pr else ()))
    return "" if task.status in expected else f"has been set to {task.status}"


def _could_start(task: Task, plan: Plan) -> bool:
    others = Dependency.objects.unmet().exclude(needs_id__in=plan.parent_links.values("parent__task"))
    return Task.objects.ready(unmet=others).filter(pk=task.pk).exists()


def _is_outdated(assignment: Assignment, task: Task, plan: Plan) -> bool:
    """Whether the work under way is not what the task now asks for. Dispatch then takes the task up again."""
    is_under_way = assignment.status == Status.IN_PROGRESS and plan.standing in UNDER_WAY
    follows_its_parent = plan.waiting in (Waiting.PARENT, Waiting.PARENT_REJECTED)  # blocked, but it goes on unasked
    if task.updated_at == assignment.task_seen or not (is_under_way or follows_its_parent) or task.pr:
        return False
    return assignment.digest != digest_of(task) or stacking.awaits_more_than_its_parents(task, plan)


def _stop(plan: Plan, reason: str) -> None:
    """End its run, and keep its work from landing until a person says so."""
    while True:
        if plan.runs.live().exists():
            with suppress(Invalid, NotFound):  # it ended by itself just now
                runs.cancel(plan, SYSTEM)
        with suppress(NotFound), changing(plan):
            if plan.runs.live().filter(cancelled_by="").exists():
                continue  # the merge queue sent it back just now
            if allows(plan, "hold"):
                hold(plan, SYSTEM, Waiting.WITHDRAWN, f"{reason} It lands only if a person merges it.")
        return


def _progress(task: Task, plan: Plan) -> dict[str, Any]:
    """The task's fields, as they follow from its plan."""
    fields = _spent(plan) | {"branch": task.branch or plan.branch}
    if plan.standing == Standing.MERGED:
        landed = {"merge_commit": plan.landed_commit, "merged_at": stamp(plan.landed_at)}
        fixes = {"ci_fix_attempts": task.ci_fix_attempts or 0}
        return fields | NO_REASON | landed | fixes | {"status": Status.MERGED}
    if quiet_runs.has_ended(plan):
        return fields | NO_REASON | {"status": Status.DONE, "completed_at": stamp(), "note": plan.detail}
    if plan.standing == Standing.PR_OPEN:
        return fields | NO_REASON | {"status": task.status if task.status in IN_REVIEW else Status.PR_OPEN}
    if plan.standing in UNDER_WAY and (plan.standing, plan.waiting) != (Standing.QUEUED, Waiting.PARENT):
        return fields | NO_REASON | {"status": Status.IN_PROGRESS, "heartbeat_at": stamp()}
    if plan.standing == Standing.FAILED and plan.waiting == Waiting.FAILURE and plan.pk in pauses.blameless_plans():
        return fields | NO_REASON | claims.RELEASED
    return fields | _blocked(task, _obstacle(plan))


def _obstacle(plan: Plan) -> str:
    if plan.question:
        return f"The agent asks: {plan.question}\nAnswer it on the plan {plan.slug}, and the work goes on."
    if plan.waiting in (Waiting.TURNED_DOWN, Waiting.PARENT, Waiting.PARENT_REJECTED):
        return plan.detail
    if plan.failure_code:
        return f"{plan.failure_code}: {plan.detail}"
    if plan.standing == Standing.REJECTED:
        return f"The merge queue rejected the plan {plan.slug}. {plan.detail}"
    if plan.standing == Standing.HELD:
        return f"The plan {plan.slug} waits for a person. {plan.detail}"
    return f"Its plan {plan.slug} is {plan.state}. Run the plan, or release the task."


def _blocked(task: Task, reason: str) -> dict[str, Any]:
    since = task.blocked_at if task.status == Status.BLOCKED and task.blocked_at else stamp()
    return {"status": Status.BLOCKED, "blocked_reason": reason, "blocked_at": since, **NOT_WAITING}


def _spent(plan: Plan) -> dict[str, Any]:
    return {name: getattr(plan, name) for name in budgets.SPENT_FIELDS if getattr(plan, name) is not None}


def _show(task: Task, fields: dict[str, Any]) -> None:
    changes = {name: value for name, value in fields.items() if value != getattr(task, name)}
    if status := changes.get("status"):
        action = {Status.PENDING: "released", Status.IN_PROGRESS: "resumed"}.get(status, status)
        reason = {"reason": changes["blocked_reason"][:300]} if changes.get("blocked_reason") else {}
        rows.change(task, action, SYSTEM, changes, **reason)
    elif changes:
        rows.save(task, **changes)
