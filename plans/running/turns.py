"""One turn of an agent, within the budgets, and what each way of ending it means for the run."""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

from django.db.models import Max
from django.utils import timezone

from plans import agents, budgets, pauses, runs
from plans.agents import Agent, Session, TurnEnding, TurnResult, Usage
from plans.lifecycle import update
from plans.models import PauseKind, Phase, Turn
from plans.running import prompts
from plans.running.active import ActiveRun, Ended, Wait
from plans.standing import Waiting
from tendril.core.back_off import BackOff
from tendril.plain import shorten_middle
from worktrees.errors import Stopped
from worktrees.pool.checkouts import Checkout

RETRY = BackOff(timedelta(seconds=5), timedelta(minutes=15))
SUMMARY_CHARS = 4000
MOST_RATE_LIMITS = 100  # in a row, which is about a day
FAILURE_CODES = {
    TurnEnding.FAILED: "AGENT_FAILED",
    TurnEnding.RESUME_FAILED: "AGENT_FAILED",
    TurnEnding.NOT_INSTALLED: "AGENT_NOT_INSTALLED",
    TurnEnding.LOGIN_FAILED: "AGENT_LOGIN_FAILED",
}

Prompt = Callable[[bool], str]  # is told whether the agent remembers its earlier turns


def wait_unless_allowed(active: ActiveRun, agent: Agent) -> None:
    if pause := pauses.ordered_for(agent.name):
        raise Wait(Waiting.PAUSED, pauses.explain(pause))
    if reason := _day_is_spent(active):
        raise Wait(Waiting.BUDGET, reason)


def take_turn(active: ActiveRun, checkout: Checkout, prompt: Prompt, *, read_only: bool = False) -> TurnResult:
    """Run the agent once. The caller keeps its work, and then hands the result to `conclude`."""
    attempt, limit = active.run.attempt + 1, active.base.config.attempts
    progress = f" (attempt {attempt} of {max(limit, attempt)})" if not read_only else ""
    active.enter(Phase.AGENT, f"{active.agent.name} is working{progress}.", attempts=attempt, agent=active.agent.name)
    last_comment = active.plan.annotations.aggregate(last=Max("id", default=0))["last"]
    if last_comment != active.run.last_comment:
        active.lease.write(last_comment=last_comment)
    result = _call(active, checkout, prompt(bool(active.plan.session)), read_only)
    if result.ending is TurnEnding.RESUME_FAILED:
        active.log.say("The conversation could not be resumed. Starting a new one.")
        active.update_plan(session=None)
        result = _call(active, checkout, prompt(False), read_only)
    return result


def consult(active: ActiveRun, agent: Agent, checkout: Checkout, prompt: str) -> TurnResult:
    """A read-only turn that the run pays for, but that uses no attempt and is no part of the author's conversation."""
    return _metered(active, agent, checkout, agents.Turn(prompt, read_only=True), active.run.attempt)


def stop_or_wait(active: ActiveRun, agent: Agent, result: TurnResult) -> None:
    """Raise if an unfinished turn is to be taken again later, or if the run is to stop."""
    if active.should_stop():
        raise Stopped
    if overrun := budgets.Allowance(active.run, active.base.config.budget).overrun():
        raise Ended("BUDGET_EXCEEDED", overrun)
    if result.ending is TurnEnding.STOPPED:
        raise Wait(Waiting.BUDGET, _day_is_spent(active) or "The daily budget was reached.")
    if result.ending is TurnEnding.RATE_LIMITED:
        raise _back_off(active, agent, result)


def conclude(active: ActiveRun, result: TurnResult) -> None:
    """Return only if the agent finished its turn."""
    budget = active.base.config.budget
    if result.ending is TurnEnding.RATE_LIMITED and not active.should_stop():
        _count_failure(active, result.detail)
    if result.ending is not TurnEnding.DONE:
        stop_or_wait(active, active.agent, result)
    match result.ending:
        case TurnEnding.DONE:
            if overrun := budgets.Allowance(active.run, budget).overrun():
                raise Ended("BUDGET_EXCEEDED", overrun)
            pauses.count_success(PauseKind.AGENT, active.agent.name)
            if question := prompts.question_in(result.answer):
                raise Ended(runs.NEEDS_ANSWER, question, Waiting.QUESTION)
        case TurnEnding.OVER_BUDGET:
            raise Ended("BUDGET_EXCEEDED", budgets.overrun_message(budget, "usd"))
        case TurnEnding.TIMED_OUT:
            raise Ended("BUDGET_EXCEEDED", budgets.overrun_message(budget, "seconds"))
        case TurnEnding.IDLE:
            detail = budgets.overrun_message(budget, "idle_seconds")
            _count_failure(active, detail)
            raise Ended("BUDGET_EXCEEDED", detail)
        case _:
            _count_failure(active, result.detail)
            raise Ended(FAILURE_CODES[result.ending], result.detail)


def count_turn(active: ActiveRun, **run_changes: object) -> None:
    active.lease.write(attempt=active.run.attempt + 1, rate_limits=0, **run_changes)


def _call(active: ActiveRun, checkout: Checkout, prompt: str, read_only: bool) -> TurnResult:
    def keep(session: Session | None) -> None:
        active.update_plan(session=session)

    plan = active.plan
    turn = agents.Turn(prompt, session=plan.session, model=plan.model or None, read_only=read_only)
    result = _metered(active, active.agent, checkout, turn, active.run.attempt + 1, on_session=keep)
    if result.answer and not read_only:
        active.update_plan(summary=shorten_middle(result.answer.strip(), SUMMARY_CHARS))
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
) -> TurnResult:
    budget = active.base.config.budget
    left = budgets.Allowance(active.run, budget)
    if spent := left.used_up():
        raise Ended("BUDGET_EXCEEDED", budgets.overrun_message(budget, spent))
    meter, env = Meter(active, agent, attempt), active.environment(attempt)
    result = agents.take_turn(
        agent,
        replace(turn, env=env, usd_left=left.usd, timeout=left.seconds, idle_timeout=budget.idle_seconds),
        checkout,
        on_step=lambda step: active.log.write(step.kind, step.text),
        on_usage=meter.report,
        on_session=on_session,
        should_stop=lambda: meter.spent or active.should_stop(),
    )
    active.lent_secrets.update(result.secrets)
    meter.record(result.usage, seconds=result.seconds, ending=result.ending)
    return result


class Meter:
    """Stores a turn's use as it is reported, so that every run sees the day's total, and says when to stop."""

    def __init__(self, active: ActiveRun, agent: Agent, attempt: int) -> None:
        self.spent = False
        self._active, self._started = active, time.monotonic()
        with active.lease.guard():
            self._turn = active.run.turns.create(
                repository_id=active.plan.repository_id, agent=agent.name, attempt=attempt
            )

    def report(self, usage: Usage) -> None:
        active = self._active
        self.record(usage, seconds=time.monotonic() - self._started)
        self.spent = bool(budgets.Allowance(active.run, active.base.config.budget).overrun() or _day_is_spent(active))

    def record(self, usage: Usage, **more: object) -> None:
        plan = self._active.plan
        with self._active.lease.guard():
            Turn.objects.filter(pk=self._turn.pk).update(reported_at=timezone.now(), **usage.figures, **more)
            update(plan, **budgets.totals(Turn.objects.filter(run__plan=plan)))


def _day_is_spent(active: ActiveRun) -> str:
    # The day's limit is the repository's and not the run's, so raising it frees runs that are waiting.
    return budgets.day_is_spent(active.plan.repository_id, active.present_base.config.budget)


def _count_failure(active: ActiveRun, detail: str) -> None:
    pauses.count_failure(PauseKind.AGENT, active.agent.name, active.plan.pk, detail[:300])


def _back_off(active: ActiveRun, agent: Agent, result: TurnResult) -> Exception:
    count = active.run.rate_limits
    if count >= MOST_RATE_LIMITS:
        return Ended("AGENT_RATE_LIMITED", f"The provider refused {count} times in a row: {result.detail}")
    active.lease.write(rate_limits=count + 1)
    delay = RETRY.after(count)
    at = timezone.now() + delay
    reason = f"{agent.name} hit its provider's rate limit; trying again at {at:%H:%M:%S} UTC."
    return Wait(Waiting.RATE_LIMIT, reason, delay)
