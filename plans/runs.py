"""Starting and ending runs. A run is a row; `plans.running` is what a worker does with it."""

from dataclasses import dataclass, field
from typing import Any

from django.db import transaction
from django.utils import timezone

from plans import choosing
from plans.lifecycle import NO_LANDING, NO_OUTCOME, changing, move, refusal
from plans.models import Landing, Phase, Plan, Run, RunKind, State
from tendril.core import events
from tendril.core.db import leases
from tendril.core.db.leases import Lease
from tendril.core.errors import Invalid
from verification.gates import selection
from verification.visual import comparing
from worktrees.repositories import registry

CANCELLED = "CANCELLED"
NEEDS_ANSWER = "NEEDS_ANSWER"
PUSH_REFUSED = "PUSH_REFUSED"


@dataclass(frozen=True)
class Ending:
    """How a run ended. No code is success."""

    code: str = ""
    detail: str = ""
    plan_changes: dict[str, Any] = field(default_factory=dict)


def run(plan: Plan, actor: str, profile: str | None = None) -> Plan:
    """Start an approved plan, or continue a failed one on its branch."""
    if refused := refusal(plan, "run"):
        raise refused
    profile = profile or plan.profile
    config = registry.known_config(plan.repository)
    if name := plan.agent or config.agent:
        choosing.agent_named(name, config)
    if profile != "none":
        selection.choose_gates(config, (profile,), "all")
    with changing(plan, "run"):
        if _lacks_only_its_push(plan):
            start(plan, actor, profile=profile, attempt=plan.attempts, needs_turn=False)
        else:
            start(plan, actor, profile=profile, feedback=last_failure(plan))
    return plan


def revise(plan: Plan, actor: str) -> Plan:
    """Hand the open comments to the agent: on a Draft they lead to a new text, otherwise to new work."""
    with changing(plan, "revise"):
        if not plan.annotations.filter(is_open=True).exists():
            hint = f"Comment first: POST /api/v1/plans/{plan.slug}/annotations."
            raise Invalid("NO_OPEN_COMMENTS", "The plan has no open comments.", hint)
        kind = RunKind.DRAFT if plan.state == State.DRAFT else RunKind.WORK
        start(plan, actor, kind=kind, feedback=last_failure(plan))
    return plan


def draft(plan: Plan, actor: str) -> Plan:
    with changing(plan, "draft"):
        start(plan, actor, kind=RunKind.DRAFT)
    return plan


def split(plan: Plan, actor: str) -> Plan:
    with changing(plan, "split"):
        start(plan, actor, kind=RunKind.SPLIT)
    return plan


def answer(plan: Plan, actor: str, text: str) -> Plan:
    """Answer the agent's question, and let it go on with what it was doing."""
    with changing(plan, "answer"):
        plan.annotations.create(text=f"You asked: {plan.question}\nThe answer: {text}", author=actor)
        asking = plan.runs.latest("id")
        start(plan, actor, kind=RunKind(asking.kind), feedback=asking.feedback)
    return plan


def accept_visual(plan: Plan, actor: str) -> Plan:
    """Accept the screenshots as intended. The gates then judge the same commit again; no agent runs."""
    with changing(plan, "accept"):
        assert plan.report
        comparing.accept(plan.report, actor)
        start(plan, actor, attempt=plan.attempts, needs_turn=False)
    return plan


def start(
    plan: Plan,
    actor: str,
    *,
    kind: RunKind = RunKind.WORK,
    profile: str = "",
    feedback: str = "",
    attempt: int = 0,
    needs_turn: bool = True,
) -> Run:
    """Queue a run, inside `changing(plan)`. `attempt` counts the turns already used.

    Before a turn, the present base is merged into the branch, and the agent is told of any conflicts.
    Without `needs_turn`, the branch goes straight to the gates.
    """
    queued = {"state": State.RUNNING, "phase": Phase.QUEUED, "phase_detail": "Waiting for a free worker."}
    move(plan, "started", actor, kind, attempts=attempt, profile=profile or plan.profile, **queued, **NO_OUTCOME)
    return plan.runs.create(kind=kind, started_by=actor, feedback=feedback, attempt=attempt, needs_turn=needs_turn)


def cancel(plan: Plan, actor: str) -> Plan:
    """Stop the plan's run, keeping its work, or take the plan out of the merge queue."""
    live = plan.runs.live()
    # The run's row is written before the plan's, in the same order as a worker does, or the two could deadlock.
    if live.update(cancelled_by=actor):
        if lease := leases.take(live):
            with lease:
                end(lease, Ending())
        plan.refresh_from_db()
        return plan
    with changing(plan, "cancel"):
        if plan.landing == Landing.QUEUED:
            detail = f"Taken out of the merge queue by {actor}. Press Merge to queue it again."
            move(plan, "withdrawn", actor, **NO_LANDING | {"landing_detail": detail})
            return plan
    return cancel(plan, actor)  # a run started just now


def end(lease: Lease[Run], ending: Ending) -> None:
    with transaction.atomic():
        lease.write()
        run, actor = Run.objects.select_related("plan").get(pk=lease.row.pk), events.SYSTEM
        if run.cancelled_by:  # read under the row's lock, so that a cancelled run never goes on to land
            actor = run.cancelled_by
            ending = Ending(CANCELLED, f"Cancelled by {actor}. Run it again to continue from the work so far.")
        lease.write(ended_at=timezone.now(), outcome=ending.code or "OK", in_hand=False)
        if not ending.code or ending.plan_changes.get("visual_difference"):  # the agent has dealt with them
            run.plan.annotations.filter(pk__lte=run.last_comment).update(is_open=False)
        # A plan that was only being written out has not been approved, so it must not become runnable.
        state = State.DRAFT if run.kind != RunKind.WORK else State.FAILED if ending.code else State.COMPLETED
        success = {RunKind.WORK: "completed", RunKind.DRAFT: "drafted", RunKind.SPLIT: "proposed"}[RunKind(run.kind)]
        failure = {"failure_code": ending.code, "failure_detail": ending.detail}
        changes = {"state": state, "phase": "", "phase_detail": "", **failure, **ending.plan_changes}
        move(run.plan, "failed" if ending.code else success, actor, ending.code, **changes)


def _lacks_only_its_push(plan: Plan) -> bool:
    """The agent finished its turn, and nobody has asked for more since."""
    if plan.failure_code != PUSH_REFUSED or plan.annotations.filter(is_open=True).exists():
        return False
    return not plan.runs.latest("id").needs_turn


def last_failure(plan: Plan) -> str:
    """What the agent needs to know of the run before this one."""
    if plan.failure_code == PUSH_REFUSED:
        return plan.failure_detail
    return plan.report.feedback() if plan.report and not plan.report.success else ""
