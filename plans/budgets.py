"""What agents have used, against what they may.

A limit that the config sets counts every turn. By default, dollars bound the turns that are billed by the token, and
tokens bound the rest: those on a subscription, and those of a model with no known price.
"""

from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet, Sum
from django.utils import timezone

from plans.agents import BUILT_IN, TurnEnding
from plans.models import Run, Turn
from worktrees.config import Budget
from worktrees.models import BUDGET_DEFAULTS

TOKEN_FIELDS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_creation_tokens")
SPENT_FIELDS = (*TOKEN_FIELDS, "cost_usd")
AMOUNTS = {
    "usd": "${:g}",
    "tokens": "{:,} tokens",
    "seconds": "{:g} seconds",
    "idle_seconds": "{:g} seconds of silence",
}
CACHED_READS_PER_TOKEN = 10
BILLED = Q(on_subscription=False, cost_usd__gt=0)
# Its time went on waiting for the provider. Of a custom agent, which reports no tokens, that cannot be told.
ONLY_REFUSED = Q(
    Q(output_tokens=None) | Q(output_tokens=0),
    ending__in=(TurnEnding.RATE_LIMITED, TurnEnding.LOGIN_FAILED),
    agent__in=list(BUILT_IN),
)


def totals(turns: QuerySet[Turn], fields: tuple[str, ...] = SPENT_FIELDS) -> dict[str, Any]:
    """Each sum is None unless some turn reported it."""
    sums = turns.aggregate(**{f"sum_{name}": Sum(name) for name in fields})
    return {name: sums[f"sum_{name}"] for name in fields}


def limit(budget: Budget, key: str) -> Any:
    return getattr(budget, key) or BUDGET_DEFAULTS[key]


class Allowance:
    """What is left of one run's budget."""

    def __init__(self, run: Run, budget: Budget) -> None:
        counted = {
            "seconds": ~ONLY_REFUSED,
            "cost_usd": None if budget.usd else BILLED,
            **dict.fromkeys(TOKEN_FIELDS, None if budget.tokens else ~BILLED),
        }
        sums = run.turns.aggregate(**{f"sum_{name}": Sum(name, filter=turns) for name, turns in counted.items()})
        used = {name: sums[f"sum_{name}"] or 0 for name in counted}
        used["cache_read_tokens"] //= CACHED_READS_PER_TOKEN
        self.budget = budget
        self.seconds: float = budget.seconds - used["seconds"]
        self.usd: float = limit(budget, "usd") - used["cost_usd"]
        self.tokens: int = limit(budget, "tokens") - sum(used[name] for name in TOKEN_FIELDS)

    def usd_for(self, *, on_subscription: bool) -> float | None:
        """What the next turn may spend, if dollars bound it."""
        return None if on_subscription and not self.budget.usd else self.usd

    def used_up(self) -> str:
        """The key of a budget that leaves nothing for another turn."""
        return next((key for key in ("usd", "seconds", "tokens") if getattr(self, key) <= 0), "")

    def overrun(self) -> str:
        if self.usd < 0:
            return overrun_message(self.budget, "usd")
        if self.tokens < 0:
            return overrun_message(self.budget, "tokens")
        return ""


def overrun_message(budget: Budget, key: str) -> str:
    amount = AMOUNTS[key].format(limit(budget, key))
    return f"The run reached its limit of {amount} (budget.{key}). Its work is kept; run it again to continue."


def start_of_day() -> datetime:
    return timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)


def day_is_spent(repository_id: int, budget: Budget) -> str:
    """Say why the repository's work must wait for tomorrow, if it must."""
    today = Turn.objects.filter(repository=repository_id, reported_at__gte=start_of_day())
    counted = today if budget.usd_per_day else today.filter(BILLED)
    spent, most = totals(counted, ("cost_usd",))["cost_usd"] or 0, limit(budget, "usd_per_day")
    if spent < most:
        return ""
    about = "An estimated " if counted.filter(cost_is_estimate=True).exists() else ""
    return (
        f"{about}${spent:.2f} of the daily budget of ${most:g} is spent. "
        "Work goes on at midnight UTC, or when budget.usd_per_day is raised."
    )
