"""What a plan takes from its task as that is now: consent to protected changes, given beforehand, and notes."""

from plans.models import Plan
from tasks.models import Task
from tendril.core.db.sql import Param, Query

_TASK = Query(Task.objects.filter(pk=Param("id"), created_at__lte=Param("planned_at")))


def task_of(plan: Plan) -> Task | None:
    """A later task with the same id is another task."""
    return _TASK.first(id=plan.task, planned_at=plan.created_at) if plan.task else None


def allowed_paths(plan: Plan) -> list[str]:
    """The patterns in the task's `allowProtected`."""
    task = task_of(plan)
    return (task.allow_protected if task else None) or []
