"""Open comments: those that no agent has worked on yet."""

from plans.models import Annotation, Plan
from tendril.plain import counted


def open_on(plan: Plan) -> list[Annotation]:
    """A list of plans can prefetch their `annotations`."""
    return [comment for comment in plan.annotations.all() if comment.is_open]


def notice(plan: Plan) -> str:
    count = len(open_on(plan))
    return f"It has {counted(count, 'open comment')} that the agent has not worked on." if count else ""
