"""Turning a task into its one plan, or taking that plan up again from the work so far."""

from collections.abc import Sequence
from contextlib import suppress

from plans import comments, editing, runs, stacks
from plans.dispatch import task_sync
from plans.dispatch.models import Assignment
from plans.lifecycle import changing, move
from plans.models import Plan
from plans.standing import UNDER_WAY, Standing
from tasks import rows
from tasks.models import Task
from tendril.core.errors import NotFound
from tendril.core.events import SYSTEM
from worktrees.models import Repository


def start(task: Task, repository: Repository, parents: Sequence[Plan]) -> None:
    """Claim a locked, ready task and set its plan going, in the caller's transaction."""
    fields, digest = task_sync.plan_fields(task), task_sync.digest_of(task)
    known = Assignment.objects.filter(pk=task.pk).first()
    if plan := _earlier_plan(task, repository, known):
        _take_up(plan, fields, is_new=not known or known.digest != digest)
    else:
        plan = editing.insert(Plan(repository=repository, task=task.pk, **fields), SYSTEM)
        with changing(plan):
            runs.start(plan, SYSTEM)
    stacks.set_parents(plan, parents)
    task_sync.claim(task)
    tie = {
        "task_created_at": task.created_at,
        "plan": plan,
        "digest": digest,
        "withdrawn": False,
        "status": task.status,
    }
    Assignment(pk=task.pk, **tie).save(force_insert=not known)
    task_sync.follow(task.pk)


def _earlier_plan(task: Task, repository: Repository, known: Assignment | None) -> Plan | None:
    """A task that was reopened after its merge, moved to another repository or base, or made anew starts afresh."""
    if not (plan := Plan.objects.filter(task=task.pk).first()):
        return None
    is_its_own = known is not None or plan.created_at >= task.created_at
    fits_the_base = not plan.commit or plan.lands_on == (task.base or repository.base_branch)
    if is_its_own and plan.repository_id == repository.pk and fits_the_base and plan.standing != Standing.MERGED:
        return plan
    editing.detach_from_task(plan)
    if task.branch == plan.branch:
        rows.save(task, branch=None)
    return None


def _take_up(plan: Plan, fields: dict[str, str], *, is_new: bool) -> None:
    with suppress(NotFound), changing(plan):
        if plan.standing in UNDER_WAY:
            return
        if is_new:
            if (plan.title, plan.description) != (fields["title"], fields["description"]):
                editing.keep_revision(plan, SYSTEM)
            move(plan, "edit", SYSTEM, "from its task", session=None, agent_choice=None, **fields)
            runs.start(plan, SYSTEM, feedback=runs.last_failure(plan))
        elif plan.standing == Standing.HELD and not comments.open_on(plan):
            move(plan, "reconsider", SYSTEM)  # the work is done, and only its landing is open
        else:
            runs.go_on(plan, SYSTEM)
