"""The task of a plan that has been reverted is not done, and neither is what depends on it free to go on."""

from plans import allowances
from plans.dispatch import task_sync
from plans.models import Plan
from tasks import access, editing, wire
from tasks.models import FINISHED, Dependency, Status, stamp


def lock_task_of(plan: Plan) -> None:
    """Before the plan's own lock, as everywhere. This also has the task hear of the landing first."""
    if task_id := Plan.objects.filter(pk=plan.pk).values_list("task", flat=True).first():
        task_sync.follow(task_id)


def follow(plan: Plan, actor: str) -> None:
    if not (task := allowances.task_of(plan)):
        return
    caller = access.admin(actor)
    if not plan.reverted_commit and task.status == Status.BLOCKED:
        editing.update(task.pk, wire.body(status=Status.MERGED, blocked_reason=None, blocked_at=None), caller)
    elif plan.reverted_commit and task.status in FINISHED:
        undone = f"Its change was reverted by {plan.reverted_commit[:10]} of {plan.lands_on}."
        reason = f"{undone} Release the task to have it done afresh, or cancel it."
        editing.update(task.pk, wire.body(status=Status.BLOCKED, blocked_reason=reason, blocked_at=stamp()), caller)
        for dependent in list(Dependency.objects.filter(needs_id=task.pk).values_list("task", flat=True)):
            task_sync.put_back(dependent, f"It depends on the task {task.pk}, which has been reverted.")
