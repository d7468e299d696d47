"""Consent to protected changes that a person gave beforehand, on a plan's task."""

from plans.models import Plan
from tasks.models import Task


def allowed_paths(plan: Plan) -> list[str]:
    """The patterns in the task's `allowProtected`. A later task with the same id is another task."""
    if not plan.task:
        return []
    task = Task.objects.filter(pk=plan.task, created_at__lte=plan.created_at)
    return task.values_list("allow_protected", flat=True).first() or []
