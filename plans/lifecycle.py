"""Which step a plan's state allows, and the one way in which a plan moves."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from plans.models import Landing, Plan, State
from tendril.core import events
from tendril.core.db.sql import Param, Query
from tendril.core.errors import Invalid, NotFound
from worktrees.models import Repository

RESTING = {State.DRAFT, State.APPROVED, State.COMPLETED, State.FAILED, State.ICEBOX}
STATES_FOR = {
    "edit": RESTING,
    "delete": RESTING,
    "approve": {State.DRAFT, State.ICEBOX},
    "icebox": RESTING - {State.ICEBOX},
    "run": {State.APPROVED, State.FAILED},
    "revise": {State.DRAFT, State.COMPLETED, State.FAILED},
    "draft": {State.DRAFT, State.APPROVED},
    "split": {State.DRAFT, State.APPROVED},
    "answer": {State.DRAFT, State.FAILED},
    "accept": {State.FAILED},
    "merge": {State.COMPLETED},
}
NO_FAILURE: dict[str, Any] = {"failure_code": "", "failure_detail": "", "question": "", "visual_difference": False}
NO_LANDING: dict[str, Any] = {"landing": "", "landing_detail": "", "landing_by": "", "queued_at": None}
# A verdict and a consent belong to one commit and one text, so whatever may change either clears them.
NO_OUTCOME = {"report": None, "verification": None, "protected_changes": [], "doubts": [], **NO_FAILURE, **NO_LANDING}

_BY_REFERENCE = Query(Plan.objects.filter(Q(pk=Param("id")) | Q(slug=Param("slug"))))
_REPOSITORY = Query(Repository.objects.filter(pk=Param("id")))


def find(reference: str) -> Plan:
    """Look a plan up by its ULID or its slug."""
    if "\0" not in reference and (plan := _BY_REFERENCE.first(id=reference.upper(), slug=reference)):
        plan.repository = _REPOSITORY.all(id=plan.repository_id)[0]
        return plan
    raise not_found(reference)


def not_found(reference: str) -> NotFound:
    return NotFound("PLAN_NOT_FOUND", f"There is no plan {reference!r}.", "GET /api/v1/plans lists the ids and slugs.")


def refusal(plan: Plan, step: str) -> Invalid | None:
    """Say why the plan cannot take that step now."""
    if step == "cancel":
        if plan.state == State.RUNNING or plan.landing == Landing.QUEUED:
            return None
        return Invalid("PLAN_NOT_RUNNING", f"The plan is {plan.state}.", "Only a run or a queued merge is cancelled.")
    if plan.state == State.RUNNING:
        return Invalid("PLAN_ALREADY_RUNNING", "The plan is running.", "Wait for the run to end, or cancel it.")
    if plan.landing == Landing.MERGED and step != "delete":
        return Invalid("PLAN_ALREADY_MERGED", "The plan has been merged.", "Create a new plan for further changes.")
    if plan.state not in STATES_FOR[step]:
        return _wrong_state(plan, step)
    if step == "answer" and not plan.question:
        return Invalid("NO_QUESTION", "The agent has asked nothing.", "To give it notes, comment and then revise.")
    if step == "accept" and not plan.visual_difference:
        detail = "The plan did not fail on a visual difference alone."
        return Invalid("NO_VISUAL_DIFFERENCE", detail, "Run it again to repair the other gates first.")
    return None


def allowed_steps(plan: Plan) -> list[str]:
    return [step for step in (*STATES_FOR, "cancel") if not refusal(plan, step)]


@contextmanager
def changing(plan: Plan, step: str = "") -> Iterator[None]:
    """A transaction in which `plan` is fresh, cannot change under us, and allows `step`."""
    with transaction.atomic():
        try:
            plan.refresh_from_db(from_queryset=Plan.objects.select_for_update(no_key=True))
        except Plan.DoesNotExist:
            raise NotFound("PLAN_NOT_FOUND", "The plan has been deleted.", "Create a new one.") from None
        if step and (refused := refusal(plan, step)):
            raise refused
        yield


def update(plan: Plan, **changes: Any) -> None:
    Plan.objects.filter(pk=plan.pk).update(**changes)
    for name, value in changes.items():
        setattr(plan, name, value)


def move(plan: Plan, action: str, actor: str, note: str = "", **changes: Any) -> None:
    """Change the plan and tell the audit trail. Call it inside `changing`, or under the run's lease."""
    update(plan, moved_at=timezone.now(), **changes)
    announce(plan, action, actor, note)


def announce(plan: Plan, action: str, actor: str, note: str = "") -> None:
    detail = {"state": plan.state, "task": plan.task, "note": note}
    if action == "deleted":  # the row goes, so its last event says whose it was
        detail["repo"] = plan.repository.name
    events.record("plan", plan.pk, action, actor, **{key: value for key, value in detail.items() if value})


def _wrong_state(plan: Plan, step: str) -> Invalid:
    if step == "run" and plan.state == State.COMPLETED:
        hint = "To change its work, comment on it and POST /api/v1/plans/{id}/revise."
        return Invalid("PLAN_ALREADY_COMPLETED", "The plan is Completed.", hint)
    if step == "run":
        hint = f"Approve it first: POST /api/v1/plans/{plan.slug}/approve."
        return Invalid("PLAN_NOT_APPROVED", f"The plan is {plan.state}, not Approved.", hint)
    code = "PLAN_NOT_COMPLETED" if step == "merge" else "WRONG_PLAN_STATE"
    states = " or ".join(sorted(STATES_FOR[step]))
    return Invalid(code, f"The plan is {plan.state}.", f"Only a plan that is {states} allows `{step}`.")
