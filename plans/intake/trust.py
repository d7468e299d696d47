"""Work that an outsider's words asked for waits for a person. The task says so itself, so an export keeps it."""

from plans.models import Plan
from tasks.models import Task

FROM_ISSUES = WRITERS_ISSUE, OUTSIDERS_ISSUE = "issue", "outsider's issue"  # a task's `source`
DOUBT = "Somebody without write access wrote its issue."


def doubts(plan: Plan) -> list[str]:
    is_outsiders = plan.task and Task.objects.filter(pk=plan.task, source=OUTSIDERS_ISSUE).exists()
    return [DOUBT] if is_outsiders else []
