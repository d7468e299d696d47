"""The one way in which a plan moves. `standing.py` has the table of moves."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from plans.models import Plan, Proposal
from plans.standing import MOVES, NEEDS_A_PERSON, STATE_OF, STEPS, WITH_CONSENT, Standing, State, Waiting
from tendril.core import events
from tendril.core.db.sql import Param, Query
from tendril.core.errors import Invalid, NotFound
from worktrees.models import Repository

# A verdict belongs to one commit and one text, so wherever either may change, it is gone.
WITHOUT_VERDICT = (Standing.DRAFT, Standing.APPROVED, Standing.ICEBOX, Standing.RUNNING)
NO_VERDICT: dict[str, Any] = {
    "report": None,
    "verification": None,
    "protected_changes": [],
    "findings": [],
    "doubts": [],
}
ASKED_FOR_ANEW = ("merge", "run", "revise", "verify", "start", "reconsider")
KEEP_FROM_LANDING = ("reject", "cancel", "revise", "verify", "icebox", "edit", "delete")
PUSH_BROKE_OFF = "Its push broke off, and may have reached the base."

_BY_REFERENCE = Query(Plan.objects.filter(Q(pk=Param("id")) | Q(slug=Param("slug"))))
_REPOSITORY = Query(Repository.with_removed.filter(pk=Param("id")))


def find(reference: str) -> Plan:
    """Look a plan up by its ULID or its slug."""
    if "\0" not in reference and (plan := _BY_REFERENCE.first(id=reference.upper(), slug=reference)):
        plan.repository = _REPOSITORY.all(id=plan.repository_id)[0]
        return plan
    raise not_found(reference)


def not_found(reference: str) -> NotFound:
    return NotFound("PLAN_NOT_FOUND", f"There is no plan {reference!r}.", "GET /api/v1/plans lists the ids and slugs.")


def allows(plan: Plan, step: str) -> bool:
    if (step, plan.standing) in (("cancel", Standing.RUNNING), ("reject", Standing.FAILED)):
        return True
    if step == "merge" and plan.waiting == Waiting.PARENT_REJECTED:
        return False
    if step == "revert" and plan.reverted_commit:
        return False
    if step == "answer" and (plan.failure_code, plan.waiting) == ("NO_CHANGES", Waiting.FAILURE):
        return bool(plan.summary)  # not every question has a question mark
    needed = {"answer": Waiting.QUESTION, "accept": Waiting.VISUAL}.get(step, plan.waiting)
    return plan.standing in MOVES[step].sources and plan.waiting == needed


def allowed_steps(plan: Plan) -> list[str]:
    return [step for step in STEPS if allows(plan, step)]


def require(plan: Plan, step: str) -> None:
    if not allows(plan, step):
        raise _refusal(plan, step)
    if step in KEEP_FROM_LANDING and is_landing(plan):  # the step would be accepted, and the plan land all the same
        if plan.waiting != Waiting.ERROR:
            raise Invalid("PLAN_IS_LANDING", "The plan is being put on the base just now.", "Look again in a moment.")
        if step != "cancel":  # the way out if the repository is gone for good
            hint = "Try again once the repository can be reached, or cancel the plan."
            raise Invalid("PLAN_IS_LANDING", f"{PUSH_BROKE_OFF} {plan.detail}", hint)


@contextmanager
def changing(plan: Plan, step: str = "") -> Iterator[None]:
    """A transaction in which `plan` is fresh, cannot change under us, and allows `step`."""
    with transaction.atomic():
        try:
            plan.refresh_from_db(from_queryset=Plan.objects.select_for_update(no_key=True))
        except Plan.DoesNotExist:
            raise NotFound("PLAN_NOT_FOUND", "The plan has been deleted.", "Create a new one.") from None
        if check := plan.precondition:
            plan.precondition = None
            check()
        if step:
            require(plan, step)
        yield


def lock_all(plans: Iterable[Plan]) -> None:
    """Call it before changing several in one transaction. All take them in one order, so that none deadlocks."""
    rows = Plan.objects.filter(pk__in=[plan.pk for plan in plans]).order_by("pk")
    list(rows.select_for_update(no_key=True).values_list("pk"))


def move(plan: Plan, name: str, actor: str, note: str = "", **changes: Any) -> None:
    """Make one of MOVES, and tell the audit trail. Call it inside `changing`, or under the run's lease.

    `changes` may say what the plan is `waiting` for, with its `detail`.
    """
    sources, target, event = MOVES[name]
    now = timezone.now()
    if target:
        changes = _on_arriving(plan, target) | ({"withdrawn": False} if name in ASKED_FOR_ANEW else {}) | changes
        changes["needs_person_since"] = now if changes["waiting"] in NEEDS_A_PERSON else None
    if not Plan.objects.filter(pk=plan.pk, standing__in=sources).update(moved_at=now, **changes):
        raise RuntimeError(f"The plan {plan.pk} is {plan.standing}, from where there is no move {name!r}")
    _remember(plan, moved_at=now, state=STATE_OF[target or Standing(plan.standing)], **changes)
    announce(plan, event, actor, note)


def wait(plan: Plan, code: str, detail: str = "", **changes: Any) -> None:
    """Say what it waits for where it stands. While it goes on needing a person, nobody is told again."""
    since = (plan.needs_person_since or timezone.now()) if code in NEEDS_A_PERSON else None
    if code != plan.waiting and {code, plan.waiting} & {Waiting.PARENT, Waiting.PARENT_REJECTED}:
        changes["moved_at"] = timezone.now()  # its task shows these
    update(plan, waiting=code, detail=detail, needs_person_since=since, **changes)


def update(plan: Plan, **changes: Any) -> None:
    """For the fields that are no part of its standing."""
    Plan.objects.filter(pk=plan.pk).update(**changes)
    _remember(plan, **changes)


def announce(plan: Plan, action: str, actor: str, note: str = "") -> None:
    detail: dict[str, Any] = {"state": plan.state, "task": plan.task, "commit": plan.commit, "note": note}
    if action in ("deleted", "merged"):  # these are counted after the row has gone
        detail["repo"] = plan.repository.name
    if action == "failed":  # for the console, which tells a visual difference and an agent's miss from the rest
        detail |= {"waiting": plan.waiting, "attempts": plan.attempts}
    if action == "merged" and plan.landed_at:
        detail["seconds"] = (plan.landed_at - plan.created_at).total_seconds()
    events.record("plan", plan.pk, action, actor, **{key: value for key, value in detail.items() if value})


def hold(plan: Plan, actor: str, code: Waiting, detail: str, *, name: str = "hold", **changes: Any) -> None:
    """Leave a completed plan to a person's Merge. What they must look at first decides the code."""
    if code == Waiting.WITHDRAWN:
        changes["withdrawn"] = True
    if plan.protected_changes:
        code = Waiting.PROTECTED
    elif changes.get("doubts", plan.doubts) and code != Waiting.FLAKE:
        code = Waiting.DOUBT
    move(plan, name, actor, detail, waiting=code, detail=detail, **changes)


def is_landing(plan: Plan) -> bool:
    in_flight = Repository.with_removed.filter(pk=plan.repository_id).values_list("merge_queue__in_flight", flat=True)
    return plan.standing == Standing.QUEUED and plan.pk in (in_flight.get() or ())


def _on_arriving(plan: Plan, target: Standing) -> dict[str, Any]:
    fields: dict[str, Any] = {"standing": target, "waiting": "", "detail": "", "phase": "", "failure_code": ""}
    if target in WITHOUT_VERDICT:
        fields |= NO_VERDICT
    if target not in WITH_CONSENT:
        fields |= {"landing_by": "", "queued_at": None}
    if target == Standing.DRAFT:
        has_proposal = Proposal.objects.filter(plan=plan, approved_at=None).exists()
        fields["waiting"] = Waiting.PROPOSAL if has_proposal else Waiting.APPROVAL
    if target == Standing.APPROVED:
        fields["waiting"] = Waiting.RUN
    return fields


def _remember(plan: Plan, **values: Any) -> None:
    for name, value in values.items():
        setattr(plan, name, value)


def _refusal(plan: Plan, step: str) -> Invalid:
    standing = plan.standing
    if step == "cancel":
        return Invalid("PLAN_NOT_RUNNING", f"The plan is {plan.state}.", "Only a run or a queued merge is cancelled.")
    if step == "revert":
        return Invalid("PLAN_NOT_MERGED", "The plan has not landed.", "To keep it from landing, reject it.")
    if standing == Standing.RUNNING:
        return Invalid("PLAN_ALREADY_RUNNING", "The plan is running.", "Wait for the run to end, or cancel it.")
    if standing == Standing.MERGED:
        return Invalid("PLAN_ALREADY_MERGED", "The plan has been merged.", "Create a new plan for further changes.")
    if step == "merge" and standing == Standing.PR_OPEN:
        return Invalid("PR_ALREADY_OPEN", "The plan has an open pull request.", "Merge the pull request.")
    if step == "merge" and plan.waiting == Waiting.PARENT_REJECTED:
        return Invalid("PARENT_REJECTED", plan.detail, "Or merge that plan after all.")
    if step == "answer" and standing in MOVES[step].sources:
        return Invalid("NO_QUESTION", "The agent has asked nothing.", "To give it notes, comment and then revise.")
    if step == "accept" and standing in MOVES[step].sources:
        detail = "The plan did not fail on a visual difference alone."
        return Invalid("NO_VISUAL_DIFFERENCE", detail, "Run it again to repair the other gates first.")
    if step == "run" and plan.state == State.COMPLETED:
        hint = "To change its work, comment on it and POST /api/v1/plans/{id}/revise."
        return Invalid("PLAN_ALREADY_COMPLETED", "The plan is Completed.", hint)
    if step in ("run", "checkout", "verify"):
        hint = f"Approve it first: POST /api/v1/plans/{plan.slug}/approve."
        return Invalid("PLAN_NOT_APPROVED", f"The plan is {plan.state}, not Approved.", hint)
    code = "PLAN_NOT_COMPLETED" if step == "merge" else "WRONG_PLAN_STATE"
    states = " or ".join(sorted({STATE_OF[source] for source in MOVES[step].sources}))
    return Invalid(code, f"The plan is {plan.state}.", f"Only a plan that is {states} allows `{step}`.")
