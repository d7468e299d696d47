"""The run loop: the agent works, the gates judge, and failures go back to the agent."""

from contextlib import ExitStack
from typing import Any

from plans import pauses
from plans.models import Diff, PauseKind, Phase
from plans.running import prompts, turns
from plans.running.active import ActiveRun
from plans.running.branch import PlanBranch
from plans.runs import Ending
from verification import protection, selection, verify
from verification.feedback import printable
from verification.models import Report
from worktrees.checkouts import Checkout


def work(active: ActiveRun) -> Ending:
    run, plan, config = active.run, active.plan, active.base.config
    if plan.profile != "none":
        selection.choose_gates(config, (plan.profile,), "all")  # refuse before any money is spent
    branch, checkout = PlanBranch(active), None
    if not run.needs_turn:
        branch.follow_rewritten_base()
    with ExitStack() as borrowed:
        while True:
            if run.needs_turn:
                turns.wait_unless_allowed(active)
                checkout = checkout or borrowed.enter_context(active.borrow_checkout(branch.catch_up()))
                _let_agent_work(active, branch, checkout)
            branch.record()
            if not branch.has_changes():
                return Ending("NO_CHANGES", f"The branch does not differ from {active.base.branch}.")
            last_attempt = run.attempt >= config.attempts
            if plan.conflicts and last_attempt:
                return Ending("CONFLICT", f"Conflict markers remain in {', '.join(plan.conflicts)}.")
            if plan.conflicts:
                active.lease.write(needs_turn=True)
                continue
            report = _judge(active)
            if report is None or report.success:
                return _passed(active, report)
            if full := active.full_disk():  # no repair would help
                raise full
            if last_attempt or not report.repairable:
                return _failed(active, report)
            active.lease.write(needs_turn=True, feedback=_feedback(active, report))


def _let_agent_work(active: ActiveRun, branch: PlanBranch, checkout: Checkout) -> None:
    def prompt(remembers: bool) -> str:
        diff = None if remembers else Diff.objects.filter(plan=active.plan).first()
        feedback = active.run.feedback
        return prompts.for_work(active.plan, active.base.config, diff=diff.text if diff else "", feedback=feedback)

    pauses.count_success(PauseKind.SETUP, active.plan.repository.name)
    result = turns.take_turn(active, checkout, prompt)
    branch.keep_work(checkout)
    turns.conclude(active, result)
    turns.count_turn(active, needs_turn=False)


def _judge(active: ActiveRun) -> Report | None:
    plan = active.plan
    if plan.profile == "none":
        return None
    active.enter(Phase.GATES, f"Running the gates on {plan.commit[:10]}.")
    return verify.verify(
        active.clone,
        plan.commit,
        active.base,
        profiles=(plan.profile,),
        subject=plan.pk,
        attempt=active.run.attempt,
        trigger="run",
        **_supervision(active),
    )


def _feedback(active: ActiveRun, report: Report) -> str:
    # A linter that the base fails lists complaints from all over the project, and an agent would set about them all.
    if red := verify.failing_on_base(active.clone, active.base, report, suite="lint", **_supervision(active)):
        active.log.output(_red_base(active, red))
        return prompts.with_red_base(report.feedback(), red)
    return report.feedback()


def _red_base(active: ActiveRun, gates: list[str]) -> str:
    return (
        f"{', '.join(gates)} also fails on the base, {active.base.branch} at {active.base.commit[:10]}. "
        "Unless this plan is to mend that, fix the base or change the gate in .tendril.toml."
    )


def _passed(active: ActiveRun, report: Report | None) -> Ending:
    protected = protection.protected_changes(
        active.clone, active.base, active.plan.commit, report, **_supervision(active)
    )
    unresolved = [printable(path) for path in active.plan.conflicted]
    for path in unresolved:
        active.log.say(f"Protected: {path} had a conflict, and is as the merge left it")
    changes: dict[str, Any] = {"protected_changes": sorted({*protected, *unresolved})}
    return Ending(plan_changes=changes | _verdict(report) | {"doubts": report.doubts} if report else changes)


def _failed(active: ActiveRun, report: Report) -> Ending:
    verdict, base = _verdict(report), active.base
    names = ", ".join(gate["name"] for gate in verdict["verification"]["gates"] if not gate["success"])
    if not report.repairable:
        detail = f"Pages look different in {names}. Accept the difference if it is intended, or comment and revise."
        return Ending("GATES_FAILED", detail, verdict | {"visual_difference": True})
    attempts = active.run.attempt
    detail = f"{names} failed after {attempts} attempt{'' if attempts == 1 else 's'}."
    if red := verify.failing_on_base(active.clone, base, report, **_supervision(active)):
        detail += f" {_red_base(active, red)}"
        pauses.pause_for_red_base(active.plan.repository.name, base.branch, base.commit, red)
    return Ending("GATES_FAILED", detail, verdict)


def _verdict(report: Report) -> dict[str, Any]:
    return {"report": report, "verification": report.as_result()}


def _supervision(active: ActiveRun) -> dict[str, Any]:
    return {"env": active.environment(active.run.attempt), "log": active.log.output, "should_stop": active.should_stop}
