"""What the console calls a plan's standing. The API says Failed of a question or a cancellation too."""

from django.db.models import Q

from plans.models import Plan
from plans.runs import CANCELLED, NEEDS_ANSWER
from plans.standing import LANDING, Standing, Waiting
from tendril.core.admin.display import badge

# Those that have not failed, each with its name in the stylesheet and its label.
AT_A_HALT = {
    Waiting.QUESTION: ("question", "Question"),
    Waiting.VISUAL: ("visual", "Visual difference"),
    Waiting.CANCELLED: ("cancelled", "Cancelled"),
    Waiting.TURNED_DOWN: ("rejected", "Rejected"),
    Waiting.PARENT_REJECTED: ("stopped", "Stopped"),
}
NO_FAILURE = ("OK", CANCELLED, NEEDS_ANSWER)  # among the outcomes of runs
HAS_FAILED = Q(standing=Standing.FAILED, waiting=Waiting.FAILURE)


def of(plan: Plan) -> tuple[str, str]:
    if plan.waiting in AT_A_HALT:
        return AT_A_HALT[Waiting(plan.waiting)]
    if plan.reverted_commit:
        return "reverted", "Reverted"
    if plan.standing == Standing.REJECTED:
        return "rejected", "Cannot land"  # the merge queue's or the forge's word, and not a person's
    if plan.standing in LANDING:
        return plan.standing, plan.get_standing_display()
    return plan.state.lower(), plan.state


def reason(plan: Plan) -> str:
    """Without the output that the merge queue adds for the agent."""
    return plan.reason.partition("\n\n")[0] if plan.waiting == Waiting.REJECTED else plan.reason


def status(plan: Plan) -> str:
    return badge(*of(plan))
