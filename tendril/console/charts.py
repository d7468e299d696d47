"""The figures of the charts page. The bars are plain HTML."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from statistics import median
from typing import Any

from django.db.models import Avg, Count, Q, Sum, TextField
from django.db.models.functions import Cast, Substr

from plans.budgets import start_of_day
from plans.models import Plan, Turn
from tasks.models import TENDRIL, Task
from tendril.core.admin.display import UNKNOWN, dollars, duration
from verification.models import GateResult, Report, Status, Trigger
from worktrees.models import Repository

PERIODS = (7, 30, 90)
RANKED = 8


@dataclass(frozen=True)
class Bar:
    label: str
    text: str
    percent: float


@dataclass(frozen=True)
class Chart:
    title: str
    note: str
    bars: list[Bar]  # none if there is nothing to show
    headline: str = ""
    top: str = ""  # what a full bar stands for


def over(days: int) -> dict[str, list[Chart]]:
    start = start_of_day() - timedelta(days=days - 1)
    dates = [start.date() + timedelta(days=number) for number in range(days)]
    landed, lead_time = _landings(start, dates)
    repositories = dict(Repository.objects.values_list("pk", "name"))
    return {
        "daily": [landed, _first_tries(start, dates), lead_time],
        "ranked": [*_costs(start, repositories), *_gates(start, repositories)],
    }


def _landings(start: datetime, dates: list[date]) -> tuple[Chart, Chart]:
    waits: defaultdict[date, list[float]] = defaultdict(list)
    for created, landed in Plan.objects.filter(landed_at__gte=start).order_by().values_list("created_at", "landed_at"):
        assert landed
        waits[landed.date()].append((landed - created).total_seconds())
    every = [seconds for day in waits.values() for seconds in day]
    counts = {day: len(seconds) for day, seconds in waits.items()}
    medians = {day: median(seconds) for day, seconds in waits.items()}
    typical = duration(median(every) if every else None)
    return (
        _daily("Landed per day", "Plans that reached the base", f"{len(every):,}", dates, counts, "{:,}".format),
        _daily("Lead time", "Median, from a plan's creation to its landing", typical, dates, medians, duration),
    )


def _first_tries(start: datetime, dates: list[date]) -> Chart:
    # Both databases spell a UTC time with its date first. TruncDate would call Python for every row on SQLite.
    day = Substr(Cast("created_at", TextField()), 1, 10)
    reports = Report.objects.filter(created_at__gte=start, trigger=Trigger.RUN, attempt=1)
    rows = list(reports.annotate(day=day).values_list("day").annotate(Count("id"), ok=Count("id", Q(success=True))))
    rates = {date.fromisoformat(text): passed / tried for text, tried, passed in rows}
    overall = f"{sum(row[2] for row in rows) / sum(row[1] for row in rows):.0%}" if rows else UNKNOWN
    note = "Runs whose first attempt passed the gates"
    return _daily("First-try pass rate", note, overall, dates, rates, "{:.0%}".format, top=1)


def _costs(start: datetime, repositories: dict[int, str]) -> list[Chart]:
    turns = Turn.objects.filter(reported_at__gte=start, cost_usd__gt=0).order_by().values_list("agent", "repository")
    # Tendril's own tasks repeat the cost of their turns.
    tasks = Task.objects.filter(heard_at__gte=start, claimed_by__isnull=False, cost_usd__gt=0).exclude(
        claimed_by=TENDRIL
    )
    rows: list[Any] = [(agent, repositories[pk], usd) for agent, pk, usd in turns.annotate(Sum("cost_usd"))]
    by_agent, by_repo = Counter[str](), Counter[str]()
    for agent, repo, usd in [*rows, *tasks.values_list("claimed_by", "repo").annotate(Sum("cost_usd"))]:
        by_agent[agent] += usd
        by_repo[repo or "no repository"] += usd
    note = "As agents reported it, outside ones too"
    return [
        _ranked("Cost by agent", note, by_agent.items(), dollars, dollars(by_agent.total())),
        _ranked("Cost by repository", note, by_repo.items(), dollars),
    ]


def _gates(start: datetime, repositories: dict[int, str]) -> list[Chart]:
    ran = GateResult.objects.filter(report__created_at__gte=start, cached=False).exclude(status=Status.NOT_RUN)
    totals = {"runs": Count("id"), "mean": Avg("seconds"), "flakes": Count("id", Q(flaky=True))}
    slow, flaky = [], []
    for name, pk, runs, mean, flakes in ran.order_by().values_list("name", "report__repository").annotate(**totals):
        label = f"{name} · {repositories[pk]}" if len(repositories) > 1 else name
        slow.append((label, mean))
        flaky.append((label, flakes / runs))
    return [
        _ranked("Slowest gates", "Mean time of a run", slow, duration),
        _ranked("Flakiest gates", "Runs that failed and then passed on the same tree", flaky, "{:.1%}".format),
    ]


def _daily(
    title: str,
    note: str,
    headline: str,
    dates: list[date],
    values: Mapping[date, float],
    show: Callable[[Any], str],
    top: float = 0,
) -> Chart:
    top = top or max(values.values(), default=0)
    bars = [
        Bar(
            f"{day.day} {day:%b}", show(values[day]) if day in values else "none", 100 * values.get(day, 0) / (top or 1)
        )
        for day in dates
    ]
    return Chart(title, note, bars if values else [], headline, show(top))


def _ranked(
    title: str, note: str, values: Iterable[tuple[str, float]], show: Callable[[float], str], headline: str = ""
) -> Chart:
    ranked = sorted((pair for pair in values if pair[1]), key=lambda pair: -pair[1])[:RANKED]
    return Chart(title, note, [Bar(name, show(value), 100 * value / ranked[0][1]) for name, value in ranked], headline)
