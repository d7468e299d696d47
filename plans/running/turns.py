"""One turn of an agent, within the budgets, and what each way of ending it means for the run."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from plans import agents, budgets, pauses, runs
from plans.agents import Agent, Session, TurnEnding, TurnResult
from plans.allowances import task_of
from plans.models import PauseKind, Phase
from plans.running import lineup, prompts, refusals, steering, turn_services
from plans.running.active import ActiveRun, Ended, Wait
from plans.running.metering import Meter, day_is_spent
from plans.standing import Waiting
from tendril.plain import shorten_middle
from worktrees.errors import Stopped
from worktrees.pool.checkouts import Checkout

SUMMARY_CHARS = 4000
MOST_NEW_CONVERSATIONS = 2  # in one turn
LOST_CONVERSATION = {
    TurnEnding.RESUME_FAILED: "The conversation could not be resumed.",
    TurnEnding.CONTEXT_FULL: "The conversation no longer fits the model.",
}
FAILURE_CODES = {
    TurnEnding.FAILED: "AGENT_FAILED",
    TurnEnding.RESUME_FAILED: "AGENT_FAILED",
    TurnEnding.NOT_INSTALLED: "AGENT_NOT_INSTALLED",
    TurnEnding.LOGIN_FAILED: "AGENT_LOGIN_FAILED",
}

Prompt = Callable[[bool], str]  # is told whether the agent remembers its earlier turns


def take_turn(
    active: ActiveRun,
    checkout: Checkout,
    prompt: Prompt,
    *,
    read_only: bool = False,
    keep_work: Callable[[], object] = lambda: None,
) -> TurnResult:
    """Run the agent once. The caller hands the result to `conclude`."""
    attempt = active.run.attempt + 1
    most = max(active.run.attempt + sum(lineup.attempts_left(active).values()), attempt)
    progress = "" if read_only else f" (attempt {attempt} of {most})"
    active.enter(Phase.AGENT, f"{active.agent.name} is working{progress}.", attempts=attempt)
    for restarts in range(MOST_NEW_CONVERSATIONS + 1):
        remembers = bool(active.plan.session)
        steering.mark_all_as_read(active)
        result = _call(active, checkout, prompt(remembers), read_only)
        keep_work()
        would_differ = remembers or result.usage.output_tokens
        if result.ending not in LOST_CONVERSATION or not would_differ or restarts == MOST_NEW_CONVERSATIONS:
            break
        active.log.say(f"{LOST_CONVERSATION[result.ending]} Starting a new one, from the work so far.")
    return result


def consult(active: ActiveRun, agent: Agent, checkout: Checkout, prompt: str) -> TurnResult:
    """A read-only turn that the run pays for, but that uses no attempt and is no part of the author's conversation."""
    return _metered(active, agent, checkout, agents.Turn(prompt, read_only=True), active.run.attempt)


def stop_or_wait(active: ActiveRun, agent: Agent, result: TurnResult, others: Sequence[Agent]) -> None:
    """Raise if an unfinished turn is to be taken again, later or by one of `others`, or if the run is to stop."""
    if active.should_stop():
        raise Stopped
    if overrun := budgets.Allowance(active.run, active.base.config.budget).overrun():
        raise Ended("BUDGET_EXCEEDED", overrun)
    if result.ending is TurnEnding.STOPPED:
        raise Wait(Waiting.BUDGET, day_is_spent(active) or "The daily budget was reached.")
    if result.ending in (TurnEnding.RATE_LIMITED, TurnEnding.LOGIN_FAILED):
        refusals.wait_or_hand_over(active, agent, result, others)


def conclude(active: ActiveRun, result: TurnResult) -> None:
    """Return only if the agent finished its turn."""
    budget, agent = active.base.config.budget, active.agent
    # A provider's trouble passes by itself, and a pause would ask a person to see to it.
    needs_a_login = result.ending is TurnEnding.LOGIN_FAILED and not refusals.worked_lately(active, agent)
    if needs_a_login and not active.should_stop():
        _count_failure(active, result.detail)
    if result.ending is not TurnEnding.DONE:
        stop_or_wait(active, agent, result, lineup.authors(active))
    match result.ending:
        case TurnEnding.DONE:
            if overrun := budgets.Allowance(active.run, budget).overrun():
                raise Ended("BUDGET_EXCEEDED", overrun)
            pauses.count_success(PauseKind.AGENT, agent.name)
            if question := prompts.question_in(result.answer):
                raise Ended(runs.NEEDS_ANSWER, question, Waiting.QUESTION)
        case TurnEnding.OVER_BUDGET:
            raise Ended("BUDGET_EXCEEDED", budgets.overrun_message(budget, "usd"))
        case TurnEnding.TIMED_OUT:
            raise Ended("BUDGET_EXCEEDED", budgets.overrun_message(budget, "seconds"))
        case TurnEnding.OVER_LIMIT:  # no fault of this agent's, so it counts towards no pause
            raise Ended("LIMIT_EXCEEDED", result.detail)
        case TurnEnding.IDLE:
            detail = budgets.overrun_message(budget, "idle_seconds")
            _count_failure(active, detail)
            raise Ended("BUDGET_EXCEEDED", detail)
        case TurnEnding.CONTEXT_FULL:  # the plan's own fault, so it does not count against the agent
            advice = "A new conversation does not fit either. Shorten or split the task, or choose a larger model."
            raise Ended("AGENT_FAILED", f"{result.detail}\n{advice}")
        case TurnEnding.LOGIN_FAILED:
            raise Ended(FAILURE_CODES[result.ending], result.detail)
        case _:
            _count_failure(active, result.detail)
            raise Ended(FAILURE_CODES.get(result.ending, "AGENT_FAILED"), result.detail)


def _call(active: ActiveRun, checkout: Checkout, prompt: str, read_only: bool) -> TurnResult:
    def keep(session: Session | None) -> None:
        active.update_plan(session=session)

    plan, task = active.plan, task_of(active.plan)
    effort = task.effort_level if task else None
    turn = agents.Turn(prompt, plan.session, model=plan.model or None, effort=effort or None, read_only=read_only)
    result = _metered(
        active,
        active.agent,
        checkout,
        turn,
        active.run.attempt + 1,
        on_session=keep,
        next_message=lambda: steering.next_message(active),
    )
    summary = shorten_middle(result.answer.strip(), SUMMARY_CHARS)
    if not read_only and (result.answer or result.ending is TurnEnding.DONE) and summary != plan.summary:
        active.update_plan(summary=summary)
    if result.session != plan.session:
        keep(result.session)
    return result


def _metered(
    active: ActiveRun,
    agent: Agent,
    checkout: Checkout,
    turn: agents.Turn,
    attempt: int,
    on_session: Callable[[Session], None] = lambda session: None,
    next_message: Callable[[], str] = lambda: "",
) -> TurnResult:
    budget = active.base.config.budget
    left = budgets.Allowance(active.run, budget)
    if spent := left.used_up():
        raise Ended("BUDGET_EXCEEDED", budgets.overrun_message(budget, spent))
    with turn_services.running(active, checkout, read_only=turn.read_only):
        meter = Meter(active, agent, attempt)
        turn = replace(
            turn,
            env=active.environment(attempt),
            usd_left=left.usd_for(on_subscription=meter.on_subscription),
            timeout=left.seconds,
            idle_timeout=budget.idle_seconds,
            users_checkout=active.plan.repository.source,
            read_base=active.read_trusted,
        )
        result = agents.take_turn(
            agent,
            turn,
            checkout,
            on_step=lambda step: active.log.write(step.kind, step.text),
            on_usage=meter.report,
            on_session=on_session,
            should_stop=lambda: meter.spent or active.should_stop(),
            steering=next_message,
        )
    active.lent_secrets.update(result.secrets)
    meter.record(result.usage, seconds=result.seconds, ending=result.ending)
    return result


def _count_failure(active: ActiveRun, detail: str) -> None:
    name = active.agent.name
    # If another agent has spent its attempts on this plan, going back to the queue would only pay for those again.
    is_blameless = all(left for other, left in active.run.attempts_left.items() if other != name)
    pauses.count_failure(PauseKind.AGENT, name, active.plan.pk, detail[:300], is_blameless=is_blameless)
