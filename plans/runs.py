"""Starting and ending runs. A run is a row; `plans.running` is what a worker does with it."""

from dataclasses import dataclass, field
from typing import Any

from django.db import transaction
from django.utils import timezone

from plans import choosing, configs, stacks
from plans.lifecycle import PUSH_BROKE_OFF, changing, hold, is_landing, move, require
from plans.models import Phase, Plan, Run, RunKind
from plans.standing import Standing, Waiting
from tendril.core import events
from tendril.core.db import leases
from tendril.core.db.leases import Lease
from tendril.core.errors import Invalid
from verification.gates import selection
from verification.visual import comparing

CANCELLED = "CANCELLED"
NEEDS_ANSWER = "NEEDS_ANSWER"
PUSH_REFUSED = "PUSH_REFUSED"
SUCCESS = {RunKind.DRAFT: "write_out", RunKind.SPLIT: "propose"}  # of the runs that only read


@dataclass(frozen=True)
class Ending:
    """How a run ended. No code is success."""

    code: str = ""
    detail: str = ""
    plan_changes: dict[str, Any] = field(default_factory=dict)
    waiting: Waiting = Waiting.FAILURE  # after a failure
    move: str = ""  # for a success that is not the usual one


def run(plan: Plan, actor: str, profile: str | None = None) -> Plan:
    """Start an approved plan, or continue a failed one on its branch."""
    require(plan, "run")
    profile = profile or plan.profile
    config = configs.known(plan.repository, plan.base)
    choosing.check(config, choosing.asked_of(plan))
    if profile != "none":
        selection.choose_gates(config, (profile,), "all")
    with changing(plan, "run"):
        go_on(plan, actor, "run", profile)
    return plan


def go_on(plan: Plan, actor: str, step: str = "start", profile: str = "") -> None:
    """Queue a run that carries on from the last one, inside `changing(plan)`."""
    if _lacks_only_its_push(plan):
        start(plan, actor, step, profile=profile, attempt=plan.attempts, needs_turn=False)
    else:
        start(plan, actor, step, profile=profile, feedback=last_failure(plan))


def revise(plan: Plan, actor: str) -> Plan:
    """Hand the open comments to the agent: on a Draft they lead to a new text, otherwise to new work."""
    with changing(plan, "revise"):
        if not plan.annotations.filter(is_open=True).exists():
            hint = f"Comment first: POST /api/v1/plans/{plan.slug}/annotations."
            raise Invalid("NO_OPEN_COMMENTS", "The plan has no open comments.", hint)
        kind = RunKind.DRAFT if plan.standing == Standing.DRAFT else RunKind.WORK
        start(plan, actor, "revise", kind=kind, feedback=last_failure(plan))
    return plan


def draft(plan: Plan, actor: str) -> Plan:
    with changing(plan, "draft"):
        start(plan, actor, "draft", kind=RunKind.DRAFT)
    return plan


def split(plan: Plan, actor: str) -> Plan:
    with changing(plan, "split"):
        start(plan, actor, "split", kind=RunKind.SPLIT)
    return plan


def answer(plan: Plan, actor: str, text: str) -> Plan:
    """Answer the agent's question, and let it go on with what it was doing."""
    with changing(plan, "answer"):
        plan.annotations.create(text=f"You asked: {plan.question or plan.summary}\nThe answer: {text}", author=actor)
        asking = plan.runs.latest("id")
        kind = RunKind.WORK if asking.kind == RunKind.VERIFY else RunKind(asking.kind)
        start(plan, actor, "answer", kind=kind, feedback=asking.feedback)
    return plan


def accept_visual(plan: Plan, actor: str) -> Plan:
    """Accept the screenshots as intended. The gates then judge the same commit again; no agent runs."""
    with changing(plan, "accept"):
        assert plan.report
        comparing.accept(plan.report, actor)
        start(plan, actor, "accept", attempt=plan.attempts, needs_turn=False)
    return plan


def start(
    plan: Plan,
    actor: str,
    step: str = "start",
    *,
    kind: RunKind = RunKind.WORK,
    profile: str = "",
    feedback: str = "",
    attempt: int = 0,
    needs_turn: bool = True,
    consent: dict[str, Any] | None = None,
    after: str = "",
) -> Run:
    """Queue a run, inside `changing(plan)`. `attempt` counts the turns already used.

    Before a turn, the present base is merged into the branch, and the agent is told of any conflicts.
    Without `needs_turn`, the branch goes straight to the gates.
    """
    if plan.has_no_agent and kind == RunKind.WORK and not needs_turn:
        kind = RunKind.VERIFY
    queued = {"phase": Phase.QUEUED, "waiting": Waiting.WORKER}
    move(plan, step, actor, kind, attempts=attempt, profile=profile or plan.profile, **queued)
    # With no turn, nothing can have mended what the last one left out of the commit.
    left_out = {} if needs_turn else plan.runs.values_list("left_out", flat=True).last() or {}
    progress = {"feedback": feedback, "attempt": attempt, "needs_turn": needs_turn, "left_out": left_out}
    return plan.runs.create(kind=kind, started_by=actor, consent=consent, after=after, **progress)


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
        if plan.standing == Standing.QUEUED:
            detail = f"Taken out of the merge queue by {actor}. Merge it to queue it again."
            if is_landing(plan):
                detail += f" {PUSH_BROKE_OFF} If it has, the plan becomes merged."
            hold(plan, actor, Waiting.WITHDRAWN, detail, name="cancel")
            return plan
    return cancel(plan, actor)  # a run started just now


def end(lease: Lease[Run], ending: Ending) -> None:
    with transaction.atomic():
        lease.write()
        run, actor = Run.objects.select_related("plan").get(pk=lease.row.pk), events.SYSTEM
        if run.cancelled_by:  # read under the row's lock, so that a cancelled run never goes on to land
            actor = run.cancelled_by
            detail = f"Cancelled by {actor}. Run it again to continue from the work so far."
            ending = Ending(CANCELLED, detail, waiting=Waiting.CANCELLED)
        lease.write(ended_at=timezone.now(), outcome=ending.code or "OK", in_hand=False)
        if not ending.code or ending.waiting == Waiting.VISUAL:  # the agent has dealt with them
            run.plan.annotations.filter(pk__lte=run.last_comment).update(is_open=False)
        changes = {"detail": ending.detail, "failure_code": ending.code, **ending.plan_changes}
        if not ending.code:
            if ending.move == "land":
                stacks.note_landing(run.plan, as_verified=False)
            move(run.plan, ending.move or SUCCESS.get(RunKind(run.kind), "complete"), actor, **changes)
        elif run.kind not in SUCCESS:
            move(run.plan, "fail", actor, ending.code, waiting=ending.waiting, **changes)
        elif ending.code == CANCELLED:  # it is a draft as before
            move(run.plan, "fail_drafting", actor, ending.code, **changes)
        else:
            move(run.plan, "fail_drafting", actor, ending.code, waiting=ending.waiting, **changes)


def _lacks_only_its_push(plan: Plan) -> bool:
    """The agent finished its turn, and nobody has asked for more since."""
    if plan.failure_code != PUSH_REFUSED or plan.annotations.filter(is_open=True).exists():
        return False
    return not plan.runs.latest("id").needs_turn


def last_failure(plan: Plan) -> str:
    """What the agent needs to know of the run before this one."""
    if plan.failure_code == PUSH_REFUSED or plan.waiting in (Waiting.REJECTED, Waiting.TURNED_DOWN):
        return plan.detail
    return plan.report.feedback() if plan.report and not plan.report.success else ""
