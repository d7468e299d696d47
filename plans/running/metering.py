"""Counting what a turn uses, while it runs."""

import time

from django.utils import timezone

from plans import budgets, prices
from plans.agents import Agent, Usage
from plans.lifecycle import update
from plans.models import Turn
from plans.running.active import ActiveRun


class Meter:
    """Stores a turn's use as it is reported, so that every run sees the day's total, and says when to stop."""

    def __init__(self, active: ActiveRun, agent: Agent, attempt: int) -> None:
        self.spent = False
        self.on_subscription = agent.on_subscription()
        self._active, self._started = active, time.monotonic()
        with active.lease.guard():
            self._turn = active.run.turns.create(
                repository_id=active.plan.repository_id,
                agent=agent.name,
                attempt=attempt,
                on_subscription=self.on_subscription,
            )

    def report(self, usage: Usage) -> None:
        active = self._active
        self.record(usage, seconds=time.monotonic() - self._started)
        self.spent = bool(budgets.Allowance(active.run, active.base.config.budget).overrun() or day_is_spent(active))

    def record(self, usage: Usage, **more: object) -> None:
        plan = self._active.plan
        cost = prices.estimate(usage) if usage.cost_usd is None else usage.cost_usd
        is_estimate = bool(cost) and (usage.cost_usd is None or self.on_subscription)
        figures = usage.figures | {"cost_usd": cost, "cost_is_estimate": is_estimate}
        with self._active.lease.guard():
            Turn.objects.filter(pk=self._turn.pk).update(reported_at=timezone.now(), **figures, **more)
            turns = Turn.objects.filter(run__plan=plan)
            update(plan, **budgets.totals(turns), cost_is_estimate=turns.filter(cost_is_estimate=True).exists())


def day_is_spent(active: ActiveRun) -> str:
    # The day's limit is the repository's and not the run's, so raising it frees runs that are waiting.
    return budgets.day_is_spent(active.plan.repository_id, active.present_base.config.budget)
