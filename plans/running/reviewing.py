"""A second agent's opinion of a change that has passed its gates. What goes wrong here is a doubt, never a failure."""

from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from plans import budgets
from plans.agents import Agent, TurnEnding
from plans.drafting.documents import problems
from plans.drafting.reviews import Reply, read_review
from plans.models import Diff, Phase, RunKind, Turn
from plans.running import lineup, prompts, review_checkout, stack_base, turns
from plans.running.active import ActiveRun, Ended
from plans.runs import Ending
from plans.standing import Waiting
from tendril import plain
from tendril.core.errors import Invalid
from tendril.core.masking import mask
from worktrees.errors import GitError, SetupFailed

CLEARED_BY_TESTS = ("assertion", "behaviour")  # the kinds of finding that `clears = ["tests"]` is about
REASON_CHARS = 600

Review = dict[str, Any]  # as `Plan.review` holds it


class NoReview(Exception):
    """Its text says why there is none."""


def wait_if_still_held(active: ActiveRun) -> None:
    """A run that waits to be reviewed is taken up again and again, and need not repeat its gates each time."""
    is_held = active.plan.waiting in (Waiting.PAUSED, Waiting.BUDGET) and not active.run.needs_turn
    if is_held and active.base.config.review:
        lineup.wait_unless_allowed(active, lineup.reviewers(active))


def judge(active: ActiveRun, ending: Ending) -> Ending | None:
    """How the run ends in the light of the review, or None if the author is to work again."""
    has_passed = not ending.code or ending.waiting == Waiting.VISUAL
    if not (active.base.config.review and has_passed):
        return ending
    review = _kept(active)
    as_before = _cleared(active, ending, review)
    if _person_has_decided(active, as_before):
        return as_before
    try:
        review = review or _obtain(active, ending)
    except NoReview as reason:
        return _doubted(active, ending, f"It has not been reviewed. {_one_line(active, str(reason))}")
    if review["verdict"] == "approve":
        return _cleared(active, ending, review)
    who, opinion = f"The reviewer, {review['agent']},", _one_line(active, review["summary"])
    if review["verdict"] == "unsure":
        return _doubted(active, ending, f"{who} is unsure. {opinion}")
    if obstacle := _why_no_repair(active, review):
        return _doubted(active, ending, f"{who} asks for changes, and {obstacle}. {opinion}")
    active.log.say(f"Back to the agent: the reviewer asks for changes. {opinion}")
    return None


def _kept(active: ActiveRun) -> Review | None:
    """The last review, moved to the present commit, if that has the same lines and no agent has worked since."""
    plan, review = active.plan, active.plan.review
    if not review or Turn.objects.filter(run__plan=plan, pk__gt=review["turn"]).exists():
        return None
    if review["lines"] != active.clone.lines_digest(plan.base_commit, plan.commit):
        return None
    active.log.say("Its own lines are unchanged, so the review stands.")
    active.update_plan(review=review | {"commit": plan.commit})
    return plan.review


def _person_has_decided(active: ActiveRun, ending: Ending) -> bool:
    """They merged these very lines, knowing what the reviewer said, or that it said nothing."""
    consent = active.run.consent
    if not consent or ending.code:
        return False
    return stack_base.consent_survives(active.clone, consent, active.plan, ending.plan_changes)


def _obtain(active: ActiveRun, ending: Ending) -> Review:
    plan = active.plan
    try:
        agent = lineup.choose(active, lineup.reviewers(active))
        reply = _ask(active, agent, ending)
    except Ended as ended:
        raise NoReview(ended.ending.detail) from None
    except (Invalid, SetupFailed, GitError) as error:
        if isinstance(error, GitError) and error.is_outage:
            raise
        raise NoReview(error.detail) from None
    active.log.say(f"The verdict of the reviewer, {agent.name}: {reply.verdict}.")
    review = reply.model_dump() | {
        "agent": agent.name,
        "commit": plan.commit,
        # What it was about, so that it is neither paid for twice nor applied to what it never saw.
        "turn": active.run.turns.latest("id").pk,
        "lines": active.clone.lines_digest(plan.base_commit, plan.commit),
        "findings": [_name(finding) for finding in ending.plan_changes.get("findings", [])],
    }
    active.update_plan(review=review)
    return review


def _ask(active: ActiveRun, agent: Agent, ending: Ending) -> Reply:
    """No ending counts towards pausing the agent, which may be an author too."""
    plan = active.plan
    if spent := budgets.Allowance(active.run, active.base.config.budget).used_up():
        raise NoReview(f"Nothing is left of the run's budget.{spent}.")
    active.enter(Phase.AGENT, f"{agent.name} is reviewing {plan.commit[:10]}.")
    prompt = prompts.for_review(plan, active.base.config, ending.plan_changes, Diff.objects.get(plan=plan).text)
    with review_checkout.borrow(active, review_checkout.commit_to_read(active, agent.name)) as checkout:
        result = turns.consult(active, agent, checkout, mask(prompt, active.secrets()))
    if result.ending is not TurnEnding.DONE:
        turns.stop_or_wait(active, agent, result, lineup.reviewers(active))
    active.lease.write(rate_limits=0)
    if result.ending is not TurnEnding.DONE:
        raise NoReview(f"The reviewer {result.detail}")
    try:
        return read_review(result.answer)
    except ValueError as error:
        problem = problems(error) if isinstance(error, ValidationError) else error
        raise NoReview(f"The reply of the reviewer, {agent.name}, cannot be used: {problem}.") from None


def _why_no_repair(active: ActiveRun, review: Review) -> str:
    config = active.base.config
    if active.run.kind == RunKind.VERIFY:
        return "this run starts no agent"
    if not lineup.has_attempts_left(active):
        return "the agent has no attempt left"
    if spent := budgets.Allowance(active.run, config.budget).used_up():
        return f"nothing is left of the run's budget.{spent}"
    if not active.run.turns.filter(pk=review["turn"]).exists():  # a run that only moves the plan starts no agent
        return "they were left to a person"
    return ""


def _cleared(active: ActiveRun, ending: Ending, review: Review | None) -> Ending:
    """Cleared findings stay on the plan, marked. A file stays protected while it has any other finding."""
    settings, changes = active.base.config.review, ending.plan_changes
    may_clear = settings and "tests" in settings.clears and changes.get("findings")
    if not (may_clear and review and review["verdict"] == "approve"):
        return ending
    findings, lifted, held = [], set(), set()
    for finding in changes["findings"]:
        if finding["kind"] in CLEARED_BY_TESTS and _name(finding) in review["findings"]:
            findings.append(finding | {"cleared_by": review["agent"]})
            lifted.add(finding["path"])
        else:
            findings.append(finding)
            held.add(finding["path"])
    protected = [path for path in changes["protected_changes"] if path not in lifted - held]
    return replace(ending, plan_changes=changes | {"findings": findings, "protected_changes": protected})


def _name(finding: dict[str, Any]) -> list[Any]:
    return [finding["path"], finding["kind"], *sorted(test["id"] for test in finding["old_tests"])]


def _doubted(active: ActiveRun, ending: Ending, doubt: str) -> Ending:
    active.log.say(doubt)
    doubts = [*ending.plan_changes.get("doubts", []), doubt.strip()]
    return replace(ending, plan_changes=ending.plan_changes | {"doubts": doubts})


def _one_line(active: ActiveRun, text: str) -> str:
    return plain.line(mask(text, active.secrets()), REASON_CHARS)
