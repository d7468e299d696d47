"""A scheduled run that finds nothing to change has done its job: its plan is put away, and its task is done."""

from contextlib import suppress

from plans.models import Plan
from plans.runs import Ending
from plans.schedules.models import Schedule, ScheduleQuerySet
from plans.standing import Standing
from tendril.core.errors import DomainError
from worktrees.repositories.clones import Clone


def is_scheduled(plan: Plan) -> bool:
    return bool(plan.task) and _schedule_of(plan).exists()


def end(plan: Plan, clone: Clone) -> Ending:
    _schedule_of(plan).update(found_nothing=True)
    if plan.commit == plan.base_commit:  # or each run would leave an empty branch
        with suppress(DomainError):
            clone.delete_branch(plan.branch, plan.commit)
    return Ending(detail="Its schedule's run found nothing to change.", move="find_nothing")


def has_ended(plan: Plan) -> bool:
    return plan.standing == Standing.ICEBOX and _schedule_of(plan).filter(found_nothing=True).exists()


def _schedule_of(plan: Plan) -> ScheduleQuerySet:
    return Schedule.objects.filter(repository=plan.repository_id, last_task=plan.task)
