"""The plans and pauses that a caller of the API can reach."""

from contextlib import suppress

from plans import lifecycle
from plans.models import Pause, PauseKind, Plan
from tendril.core.auth.callers import Caller
from tendril.core.errors import NotFound


def find(reference: str, caller: Caller) -> Plan:
    """Look a plan up by its ULID or its slug. One of a repository beyond the caller's reach does not exist."""
    with suppress(NotFound):
        plan = lifecycle.find(reference)
        if caller.reaches(plan.repository.name):
            return plan
    raise lifecycle.not_found(reference)


def pauses(caller: Caller) -> list[Pause]:
    """The pauses in force, oldest first. The factory's and an agent's hold everybody's work, so everybody sees them."""
    shown = []
    for pause in Pause.objects.in_force().order_by("since"):
        if pause.kind not in (PauseKind.FACTORY, PauseKind.AGENT) and not caller.reaches(pause.name):
            continue
        if not pause.paused_by and pause.kind == PauseKind.AGENT and not _reaches_all(caller, pause.failed_plans):
            pause.reason = "The cause is not shown to this token."  # it quotes the output of one of those plans
        shown.append(pause)
    return shown


def _reaches_all(caller: Caller, plan_ids: list[str]) -> bool:
    return caller.repos is None or caller.within_reach(Plan.objects.filter(pk__in=plan_ids)).count() == len(plan_ids)
