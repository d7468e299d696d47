"""One turn of an agent, within the budgets, and what each way of ending it means for the run."""

import time
from collections.abc import Callable
from dataclasses import asdict
from datetime import timedelta

from django.db.models import Max
from django.utils import timezone

from plans import agents, budgets, pauses, runs
from plans.agents import TurnEnding, TurnResult, Usage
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


def wait_unless_allowed(active: ActiveRun) -> None:
    if pause := pauses.ordered_for(active.agent.name):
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


def conclude(active: ActiveRun, result: TurnResult) -> None:
    """Return only if the agent finished its turn."""
    budget = active.base.config.budget
    if active.should_stop() and result.ending is not TurnEnding.DONE:
        raise Stopped
    if overrun := budgets.Allowance(active.run, budget).overrun():
        raise Ended("BUDGET_EXCEEDED", overrun)
    match result.ending:
        case TurnEnding.DONE:
            pauses.count_success(PauseKind.AGENT, active.agent.name)
            if question := prompts.question_in(result.answer):
                raise Ended(runs.NEEDS_ANSWER, question, Waiting.QUESTION)
        case TurnEnding.STOPPED:
            raise Wait(Waiting.BUDGET, _day_is_spent(active) or "The daily budget was reached.")
        case TurnEnding.OVER_BUDGET:
            raise Ended("BUDGET_EXCEEDED", budgets.overrun_message(budget, "usd"))
        case TurnEnding.TIMED_OUT:
            raise Ended("BUDGET_EXCEEDED", budgets.overrun_message(budget, "seconds"))
        case TurnEnding.IDLE:
            detail = budgets.overrun_message(budget, "idle_seconds")
            _count_failure(active, detail)
            raise Ended("BUDGET_EXCEEDED", detail)
        case TurnEnding.RATE_LIMITED:
            _count_failure(active, result.detail)
            raise _back_off(active, result)
        case _:
            _count_failure(active, result.detail)
            raise Ended(FAILURE_CODES[result.ending], result.detail)


def count_turn(active: ActiveRun, **run_changes: object) -> None:
    active.lease.write(attempt=active.run.attempt + 1, rate_limits=0, **run_changes)


def _call(active: ActiveRun, checkout: Checkout, prompt: str, read_only: bool) -> TurnResult:
    plan, budget = active.plan, active.base.config.budget
    left = budgets.Allowance(active.run, budget)
    if left.seconds <= 0 or left.usd <= 0:
        raise Ended("BUDGET_EXCEEDED", budgets.overrun_message(budget, "usd" if left.usd <= 0 else "seconds"))
    meter = Meter(active)
    turn = agents.Turn(
        prompt=prompt,
        session=plan.session,
        model=plan.model or None,
        env=active.environment(active.run.attempt + 1),
        read_only=read_only,
        usd_left=left.usd,
        timeout=left.seconds,
        idle_timeout=budget.idle_seconds,
    )
    result = agents.take_turn(
        active.agent,
        turn,
        checkout,
        on_step=lambda step: active.log.write(step.kind, step.text),
        on_usage=meter.report,
        on_session=lambda session: active.update_plan(session=session),
        should_stop=lambda: meter.spent or active.should_stop(),
    )
    active.lent_secrets.update(result.secrets)
    if result.answer and not read_only:
        active.update_plan(summary=shorten_middle(result.answer.strip(), SUMMARY_CHARS))
    meter.record(result.usage, seconds=result.seconds, ending=result.ending)
    if result.session != plan.session:
        active.update_plan(session=result.session)
    return result


class Meter:
    """Stores a turn's use as it is reported, so that every run sees the day's total, and says when to stop."""

    def __init__(self, active: ActiveRun) -> None:
        self.spent = False
        self._active, self._started = active, time.monotonic()
        with active.lease.guard():
            self._turn = active.run.turns.create(
                repository_id=active.plan.repository_id, agent=active.agent.name, attempt=active.run.attempt + 1
            )

    def report(self, usage: Usage) -> None:
        active = self._active
        self.record(usage, seconds=time.monotonic() - self._started)
        self.spent = bool(budgets.Allowance(active.run, active.base.config.budget).overrun() or _day_is_spent(active))

    def record(self, usage: Usage, **more: object) -> None:
        plan = self._active.plan
        with self._active.lease.guard():
            Turn.objects.filter(pk=self._turn.pk).update(reported_at=timezone.now(), **asdict(usage), **more)
            update(plan, **budgets.totals(Turn.objects.filter(run__plan=plan)))


def _day_is_spent(active: ActiveRun) -> str:
    # The day's limit is the repository's and not the run's, so raising it frees runs that are waiting.
    return budgets.day_is_spent(active.plan.repository_id, active.present_base.config.budget)


def _count_failure(active: ActiveRun, detail: str) -> None:
    pauses.count_failure(PauseKind.AGENT, active.agent.name, active.plan.pk, detail[:300])


def _back_off(active: ActiveRun, result: TurnResult) -> Exception:
    count = active.run.rate_limits
    if count >= MOST_RATE_LIMITS:
        return Ended("AGENT_RATE_LIMITED", f"The provider refused {count} times in a row: {result.detail}")
    active.lease.write(rate_limits=count + 1)
    delay = RETRY.after(count)
    at = timezone.now() + delay
    reason = f"{active.agent.name} hit its provider's rate limit; trying again at {at:%H:%M:%S} UTC."
    return Wait(Waiting.RATE_LIMIT, reason, delay)
