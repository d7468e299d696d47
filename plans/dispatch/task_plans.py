"""Turning a task into its one plan, or taking that plan up again from the work so far."""

from contextlib import suppress

from plans import editing, runs
from plans.dispatch import task_sync
from plans.dispatch.models import Assignment
from plans.lifecycle import changing, move
from plans.models import Landing, Plan, State
from tasks import rows
from tasks.models import Task
from tendril.core.errors import NotFound
from tendril.core.events import SYSTEM
from worktrees.models import Repository


def start(task: Task, repository: Repository) -> None:
    """Claim a locked, ready task and set its plan going, in the caller's transaction."""
    fields, digest = task_sync.plan_fields(task), task_sync.digest_of(task)
    known = Assignment.objects.filter(pk=task.pk).first()
    if plan := _earlier_plan(task, repository, known):
        _take_up(plan, fields, is_new=not known or known.digest != digest)
    else:
        # The agent's name was checked before the transaction began, since that asks git.
        plan = editing.create(repository, SYSTEM, task=task.pk, state=State.APPROVED, **fields | {"agent": ""})
        Plan.objects.filter(pk=plan.pk).update(agent=fields["agent"])
        with changing(plan):
            runs.start(plan, SYSTEM)
    task_sync.claim(task)
    tie = {
        "task_created_at": task.created_at,
        "plan": plan,
        "digest": digest,
        "withdrawn": False,
        "status": task.status,
    }
    Assignment.objects.update_or_create(pk=task.pk, defaults=tie)
    task_sync.follow(task.pk)


def _earlier_plan(task: Task, repository: Repository, known: Assignment | None) -> Plan | None:
    """A task that was reopened after its merge, moved to another repository or made anew starts afresh."""
    if not (plan := Plan.objects.filter(task=task.pk).first()):
        return None
    is_its_own = known is not None or plan.created_at >= task.created_at
    if is_its_own and plan.repository_id == repository.pk and plan.landing != Landing.MERGED:
        return plan
    editing.detach_from_task(plan)
    if task.branch == plan.branch:
        rows.save(task, branch=None)
    return None


def _take_up(plan: Plan, fields: dict[str, str], *, is_new: bool) -> None:
    with suppress(NotFound), changing(plan):
        if task_sync.is_under_way(plan):
            return
        feedback = plan.landing_detail if plan.landing == Landing.REJECTED else runs.last_failure(plan)
        if is_new:
            changes: dict[str, object] = dict(fields)
            if (plan.title, plan.description) != (fields["title"], fields["description"]):
                editing.keep_revision(plan, SYSTEM)
            move(plan, "edited", SYSTEM, "from its task", session=None, **changes)
        elif plan.state == State.COMPLETED and not plan.landing and not plan.annotations.filter(is_open=True).exists():
            move(plan, "reconsidered", SYSTEM, landing_detail="")  # the work is done, and only its landing is open
            return
        runs.start(plan, SYSTEM, feedback=feedback)
