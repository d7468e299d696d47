"""The run loop: the agent works, the gates and a reviewer judge, and what they find goes back to the agent."""

from contextlib import ExitStack, suppress

from plans import choosing, pauses
from plans.merge_queue import already_landed
from plans.models import Diff, PauseKind, RunKind
from plans.running import lineup, prompts, reviewing, stack_base, steering, turns, verdicts
from plans.running.active import ActiveRun, Ended, Wait
from plans.running.branch import PlanBranch
from plans.running.objections import Objections
from plans.runs import Ending
from tendril.core.errors import DomainError
from verification import verify
from worktrees.errors import SetupFailed, Stopped
from worktrees.pool.checkouts import Checkout


def work(active: ActiveRun) -> Ending:
    if landed := already_landed.find(active.clone, active.present_base, active.plan):
        return Ending(plan_changes=already_landed.merged_fields(active.present_base, landed), move="land")
    run, plan, config = active.run, active.plan, active.base.config
    if plan.profile != "none":
        verify.require_runnable(config, plan.profile)  # refuse before any money is spent
    if run.needs_turn:
        choosing.reviewers_for(config)
    reviewing.wait_if_still_held(active)
    branch, checkout, told = PlanBranch(active), None, set[str]()
    branch.take_up_unpushed()
    if run.kind == RunKind.RESTACK and not run.needs_turn:
        branch.catch_up()
    elif not run.needs_turn:
        branch.follow_rewritten_base()
    with ExitStack() as borrowed:
        while True:
            if run.needs_turn:
                lineup.choose_author(active)
                checkout = checkout or _check_out(active, branch.catch_up(), borrowed)
                _let_agent_work(active, branch, checkout)
            branch.publish()
            branch.record()
            with steering.unless_a_comment_comes(active):
                if ending := _judge(active, branch, told, has_worked=checkout is not None):
                    return ending


def _judge(active: ActiveRun, branch: PlanBranch, told: set[str], *, has_worked: bool) -> Ending | None:
    """How the run ends, or None if the work has gone back to the agent. `told` has the files that it has heard of."""
    objections = Objections.find(active, active.run.left_out)
    may_repair = _may_repair(active)
    verdict = verdicts.assess(active, branch, objections, may_repair=may_repair)
    # A run that was only to verify a commit starts no agent for what a person can judge.
    has_news = has_worked and not objections.paths <= told
    if verdict.ending and not (has_news and may_repair) and (ending := reviewing.judge(active, verdict.ending)):
        steering.stop_for_a_late_comment(active)
        _check_consent(active, ending)
        return ending
    told |= objections.paths
    _send_back(active, verdict.feedback, objections)
    return None


def _may_repair(active: ActiveRun) -> bool:
    run = active.run
    if run.kind == RunKind.VERIFY:
        return False
    # What a parent's change breaks gets a turn, even if the plan had used all of its own.
    return lineup.has_attempts_left(active) or (run.kind == RunKind.RESTACK and not run.turns.exists())


def _check_consent(active: ActiveRun, ending: Ending) -> None:
    run = active.run
    if not run.consent or ending.code:
        return
    if not stack_base.consent_survives(active.clone, run.consent, active.plan, ending.plan_changes):
        active.log.say(f"It is no longer just what {run.consent['by']} merged, so it needs a new Merge.")
        active.lease.write(consent=None)


def _send_back(active: ActiveRun, feedback: str, objections: Objections) -> None:
    sentences = objections.sentences()
    for sentence in sentences:
        active.log.say(f"Back to the agent: {sentence}")
    active.lease.write(needs_turn=True, consent=None, feedback=prompts.with_objections(feedback, sentences))


def _check_out(active: ActiveRun, commit: str, borrowed: ExitStack) -> Checkout:
    """If the plan's work has broken the set-up, the agent gets the base's, so that it can mend that."""
    base = active.base
    try:
        checkout = borrowed.enter_context(active.borrow_checkout(commit))
    except SetupFailed as failure:
        if active.clone.tree(commit) == active.clone.tree(base.commit):
            raise
        checkout = borrowed.enter_context(active.borrow_checkout(base.commit))
        checkout.switch_to(commit)
        active.log.say(f"Set-up fails with the plan's change, so the agent works with that of {base.branch}.")
        active.lease.write(feedback=prompts.with_broken_setup(active.run.feedback, failure.detail))
    if not base.config.services:  # otherwise the set-up is good only once they have started
        pauses.count_success(PauseKind.SETUP, active.plan.repository.name)
    return checkout


def _let_agent_work(active: ActiveRun, branch: PlanBranch, checkout: Checkout) -> None:
    def prompt(remembers: bool) -> str:
        diff = None if remembers else Diff.objects.filter(plan=active.plan).first()
        feedback = active.run.feedback
        return prompts.for_work(active.plan, active.base.config, diff=diff.text if diff else "", feedback=feedback)

    if checkout.tip != branch.tip:  # its commits were pushed as one
        checkout.switch_to(branch.tip)
    result = turns.take_turn(active, checkout, prompt, keep_work=lambda: branch.keep_work(checkout))
    try:
        turns.conclude(active, result)
    except (Ended, Wait, Stopped):
        with suppress(Ended, DomainError):  # how the turn ended matters more, and the next run pushes its work
            branch.publish()
        raise
    lineup.count_attempt(active, needs_turn=False, left_out=checkout.left_out)
