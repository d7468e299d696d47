"""What a plan takes from its task as that is now: consent to protected changes, given beforehand, and notes."""

from plans.models import Plan
from tasks.models import Task


def task_of(plan: Plan) -> Task | None:
    """A later task with the same id is another task."""
    return Task.objects.filter(pk=plan.task, created_at__lte=plan.created_at).first() if plan.task else None


def allowed_paths(plan: Plan) -> list[str]:
    """The patterns in the task's `allowProtected`."""
    task = task_of(plan)
    return (task.allow_protected if task else None) or []
