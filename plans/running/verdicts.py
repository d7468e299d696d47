"""What a run makes of the plan's present commit: it passes, it fails, or the agent is to repair it."""

import re
from datetime import timedelta
from typing import Any, NamedTuple

from plans import pauses
from plans.allowances import allowed_paths, task_of
from plans.models import Phase, RunKind
from plans.running import conflict_base, lineup, prompts, red_gates
from plans.running.active import ActiveRun, Wait
from plans.running.branch import PlanBranch
from plans.running.objections import Objections
from plans.runs import Ending
from plans.schedules import quiet_runs
from plans.standing import Waiting
from tendril.core.events import SYSTEM
from tendril.plain import counted
from verification import protection, verify
from verification.models import Report, Trigger
from verification.protection import findings, old_tests
from verification.protection.findings import Finding, Kind
from verification.protection.tests import Judgement
from verification.protection.touched import TouchedTests
from verification.rounds import Job
from worktrees.errors import SetupFailed
from worktrees.models import Purpose
from worktrees.pool import checkouts

ENDS_WITH_A_QUESTION = re.compile(r"[?\uff1f][*_`\"')]*\Z")


class Verdict(NamedTuple):
    """How the run would end now or, without an `ending`, what the agent is to repair."""

    ending: Ending | None = None
    feedback: str = ""


def assess(active: ActiveRun, branch: PlanBranch, objections: Objections, *, may_repair: bool) -> Verdict:
    plan = active.plan
    if not branch.has_changes():
        return Verdict(_unchanged(active, objections))
    if plan.conflicts:
        remaining = Ending("CONFLICT", f"Conflict markers remain in {', '.join(plan.conflicts)}.")
        return Verdict(None if may_repair else remaining, active.run.feedback)
    job = Job(active.clone, active.base.config, **_supervision(active))
    fork = active.clone.fork_point(plan.commit, active.base.commit)
    touched = TouchedTests(active.clone, fork, plan.commit)
    try:
        with old_tests.beside(job, touched, plan.profile) as wait_for_old_tests:
            report = _judge(active)
            if report is None or report.success:
                tests = protection.examine(job, touched, wait_for_old_tests(), report, allowed_paths(plan))
                return Verdict(_passed(active, report, objections, tests))
    except SetupFailed as failure:
        return _setup_failed(active, failure, may_repair=may_repair)
    _require_disk_space(active)
    if not report.repairable:
        return Verdict(_looks_different(report))
    _require_sound_ground(active)
    red = red_gates.find(active, report, _supervision(active), anew=not may_repair)
    if not may_repair or (red.on_the_base and _is_unattended(active)):
        return Verdict(_failed(active, report, red))
    if not red.names:
        return Verdict(feedback=report.feedback())
    # A gate that the base fails may list complaints from all over the project, and an agent would set about them all.
    active.log.say(red_gates.explain(active, red))
    return Verdict(feedback=prompts.with_red_base(report.feedback(), red.names))


def _unchanged(active: ActiveRun, objections: Objections) -> Ending:
    """The agent's last words may say why, or ask what to do. Either way a person can answer them."""
    words = active.plan.summary if active.run.turns.exists() else ""
    sentences = objections.sentences()
    if not sentences and ENDS_WITH_A_QUESTION.search(words):
        return Ending("NO_CHANGES", words, waiting=Waiting.QUESTION)
    if not sentences and quiet_runs.is_scheduled(active.plan):
        return quiet_runs.end(active.plan, active.clone)
    detail = " ".join([f"The branch does not differ from {active.base.branch}.", *sentences])
    return Ending("NO_CHANGES", f"{detail} The agent's last words: {words}" if words else detail)


def _setup_failed(active: ActiveRun, failure: SetupFailed, *, may_repair: bool) -> Verdict:
    """The failure is the change's if the base sets up. If that fails too, its error ends the run."""
    _require_disk_space(active)
    base = active.base
    active.log.say(f"Set-up fails with this change. Checking that it passes on {base.branch}.")
    with checkouts.borrow(active.clone, base.commit, base.config, purpose=Purpose.GATES, **_supervision(active)):
        pass
    if may_repair:
        return Verdict(feedback=prompts.with_broken_setup("", failure.detail))
    return Verdict(Ending(failure.code, f"Set-up passes on {base.branch}, but not with this change. {failure.detail}"))


def _require_disk_space(active: ActiveRun) -> None:
    if full := active.full_disk():  # no repair would help
        raise full


def _judge(active: ActiveRun) -> Report | None:
    plan = active.plan
    if plan.profile == "none":
        return None
    active.enter(Phase.GATES, f"Running the gates on {plan.commit[:10]}.")
    is_only_moved = active.run.kind == RunKind.RESTACK and not active.run.turns.exists()
    return verify.verify(
        active.clone,
        plan.commit,
        active.base,
        profiles=(plan.profile,),
        subject=plan.pk,
        attempt=active.run.attempt,
        trigger=Trigger.RESTACK if is_only_moved else Trigger.RUN,
        **_supervision(active),
    )


def _require_sound_ground(active: ActiveRun) -> None:
    """A conflict is resolved on work that may yet fail its own gates. That is not for this plan's agent to mend."""
    if not (unproven := conflict_base.unproven_below(active.run)):
        return
    below, may_yet_pass = unproven
    if may_yet_pass:
        raise Wait(Waiting.CONFLICT, f"It fails its gates on top of {below.slug}, and waits for that plan's verdict.")
    lineup.give_back_attempt(active, needs_turn=True)
    reason = f"It rests on work of {below.slug} that has not passed, so it is resolved again."
    raise Wait(Waiting.CONFLICT, reason, timedelta(0))


def _is_unattended(active: ActiveRun) -> bool:
    """Nobody has said that this work is to go ahead on a red base, which it may be meant to mend."""
    task = task_of(active.plan)
    return task is not None and not task.dispatch_override and active.run.started_by == SYSTEM


def _passed(active: ActiveRun, report: Report | None, objections: Objections, tests: Judgement) -> Ending:
    conflicts = [
        Finding(path, Kind.CONFLICT, f"{path} had a conflict, and is as the merge left it.")
        for path in active.plan.conflicted
    ]
    found = findings.stored([*tests.findings, *conflicts, *objections.findings()])
    if tests.summary:
        active.log.say(tests.summary)
    for reason in dict.fromkeys(finding["reason"] for finding in found):
        active.log.say(f"Needs a person: {reason}")
    doubts = protection.doubts(active.clone, active.base, active.plan.commit, report)
    changes: dict[str, Any] = {
        "findings": found,
        "protected_changes": findings.paths(found),
        "doubts": [*doubts, *objections.sentences()],
    }
    if report:
        changes |= _verdict(report)
        changes["verification"]["old_tests"] = tests.summary
    return Ending(plan_changes=changes)


def _looks_different(report: Report) -> Ending:
    advice = "Accept the difference if it is intended, or comment and revise."
    detail = f"Pages look different in {_failed_gates(report)}. {advice}"
    return Ending("GATES_FAILED", detail, _verdict(report), Waiting.VISUAL)


def _failed(active: ActiveRun, report: Report, red: red_gates.Red) -> Ending:
    plan, base = active.plan, active.real_base
    detail = f"{_failed_gates(report)} failed after {counted(active.run.attempt, 'attempt')}."
    if red.names:
        detail += f" {red_gates.explain(active, red)}"
    if red.on_the_base and plan.lands_on == plan.repository.base_branch:
        waiting = [plan.pk] if plan.task else []
        pauses.pause_for_red_base(plan.repository.name, base.branch, base.commit, red.on_the_base, *waiting)
        if waiting:
            detail += f" It goes on by itself once {base.branch} is green."
            detail += f" If it is the fix, `tendril plans run {plan.slug}` gives it all its attempts."
    return Ending("GATES_FAILED", detail, _verdict(report))


def _failed_gates(report: Report) -> str:
    return ", ".join(gate.name for gate in report.gates.all() if not gate.success)


def _verdict(report: Report) -> dict[str, Any]:
    return {"report": report, "verification": report.as_result()}


def _supervision(active: ActiveRun) -> dict[str, Any]:
    return {"env": active.environment(active.run.attempt), "log": active.log.output, "should_stop": active.should_stop}
