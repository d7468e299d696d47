"""The steps that a plan's page offers at its top. The first is the one that its standing asks for."""

from typing import NamedTuple

from plans import comments, lifecycle
from plans.models import Plan, Proposal
from plans.standing import Standing, Waiting


class Button(NamedTuple):
    name: str  # of an action, or one of the links "proposal", "tasks" and "pull_request"
    label: str = ""  # if not the action's own


def for_plan(plan: Plan, proposal: Proposal | None, *, is_checked_out: bool) -> list[Button]:
    steps = lifecycle.allowed_steps(plan)
    if plan.question:
        return [Button("answer")]
    if "cancel" in steps:
        return [Button("cancel", "Take out of the queue" if plan.landing else "Cancel the run")]
    revise = [Button("revise")] if "revise" in steps and comments.open_on(plan) else []
    if proposal and proposal.approved_at and plan.standing == Standing.ICEBOX:
        return [Button("tasks"), Button("approve", "Approve it as well")]
    if proposal and not proposal.approved_at and plan.standing == Standing.DRAFT:
        return [Button("proposal"), *revise]
    if "approve" in steps:
        return (
            [*revise, Button("approve")] if proposal else [*revise, Button("start"), Button("approve", "Only approve")]
        )
    if plan.standing == Standing.PR_OPEN:
        return [*revise, Button("pull_request")]
    by_hand = [Button("verify", "Verify my changes")] if is_checked_out and "verify" in steps else []
    if plan.standing in (Standing.APPROVED, Standing.FAILED, Standing.REJECTED):
        return [*revise, *_to_mend(plan, steps, by_hand)]
    return [*revise, *([Button("merge")] if "merge" in steps else []), *by_hand]


def _to_mend(plan: Plan, steps: list[str], by_hand: list[Button]) -> list[Button]:
    if plan.waiting == Waiting.PARENT_REJECTED:  # the decision is on the plan below it
        return []
    offered = [Button(step) for step in ("accept", "answer") if step in steps]
    offered += by_hand or ([Button("verify", "Verify again")] if plan.has_no_agent else [])
    agent = "Have an agent mend it" if plan.has_no_agent else ""
    if plan.standing == Standing.REJECTED:
        merge = "Merge anyway" if plan.waiting == Waiting.TURNED_DOWN else "Queue it again"  # nobody overrules a gate
        return [*offered, Button("retry", agent), Button("merge", merge)]
    return [*offered, Button("run", agent or ("Run again" if plan.failure_code else "Run"))]
