"""What agents have used, against what they may."""

from datetime import datetime
from typing import Any

from django.db.models import QuerySet, Sum
from django.utils import timezone

from plans.models import Run, Turn
from worktrees.config import Budget

TOKEN_FIELDS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_creation_tokens")
SPENT_FIELDS = (*TOKEN_FIELDS, "cost_usd")
AMOUNTS = {
    "usd": "${:g}",
    "tokens": "{:,} tokens",
    "seconds": "{:g} seconds",
    "idle_seconds": "{:g} seconds of silence",
}


def totals(turns: QuerySet[Turn], fields: tuple[str, ...] = SPENT_FIELDS) -> dict[str, Any]:
    """Each sum is None unless some turn reported it."""
    sums = turns.aggregate(**{f"sum_{name}": Sum(name) for name in fields})
    return {name: sums[f"sum_{name}"] for name in fields}


class Allowance:
    """What is left of one run's budget."""

    def __init__(self, run: Run, budget: Budget) -> None:
        used = {name: value or 0 for name, value in totals(run.turns.all(), (*SPENT_FIELDS, "seconds")).items()}
        self.budget = budget
        self.seconds: float = budget.seconds - used["seconds"]
        self.usd: float = (budget.usd or 10) - used["cost_usd"]
        self.tokens: int = (budget.tokens or 20_000_000) - sum(used[name] for name in TOKEN_FIELDS)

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
    amount = AMOUNTS[key].format(getattr(budget, key) or {"usd": 10, "tokens": 20_000_000}[key])
    return f"The run reached its limit of {amount} (budget.{key}). Its work is kept; run it again to continue."


def start_of_day() -> datetime:
    return timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)


def day_is_spent(repository_id: int, budget: Budget) -> str:
    """Say why the repository's work must wait for tomorrow, if it must."""
    today = Turn.objects.filter(repository=repository_id, reported_at__gte=start_of_day())
    spent = totals(today, ("cost_usd",))["cost_usd"] or 0
    if spent < (budget.usd_per_day or 100):
        return ""
    return (
        f"${spent:.2f} of the daily budget of ${budget.usd_per_day or 100:g} is spent. "
        "Work goes on at midnight UTC, or when budget.usd_per_day is raised."
    )
