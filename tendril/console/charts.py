"""The figures of the charts page. The bars are plain HTML."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from operator import attrgetter
from statistics import median
from typing import Any, NamedTuple

from django.db.models import Avg, Count, Exists, F, OuterRef, Q, QuerySet, Sum, TextField
from django.db.models.functions import Cast, Substr

from plans.budgets import start_of_day
from plans.labels import NO_FAILURE
from plans.models import Run, RunKind, Turn
from plans.standing import State, Waiting
from tasks.models import Task
from tendril.console import landings
from tendril.core.admin.display import ESTIMATE, UNKNOWN, dollars, duration
from verification.models import GateResult, Report, Screenshot, Status, Trigger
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


class Spend(NamedTuple):
    agent: str
    repo: str
    usd: float
    is_estimate: bool = False


def over(days: int) -> dict[str, list[Chart]]:
    start = start_of_day() - timedelta(days=days - 1)
    dates = [start.date() + timedelta(days=number) for number in range(days)]
    landed, lead_time = _landings(start, dates)
    repositories = dict(Repository.with_removed.values_list("pk", "name"))
    return {
        "daily": [landed, _first_tries(start, dates), lead_time],
        "ranked": [*_costs(start, repositories), *_gates(start, repositories)],
    }


def _landings(start: datetime, dates: list[date]) -> tuple[Chart, Chart]:
    landed = landings.lead_times(start)
    counts = Counter(moment.date() for moment, _ in landed)
    waits: defaultdict[date, list[float]] = defaultdict(list)
    for moment, seconds in landed:
        if seconds is not None:
            waits[moment.date()].append(seconds)
    every = [seconds for day in waits.values() for seconds in day]
    medians = {day: median(seconds) for day, seconds in waits.items()}
    typical = duration(median(every) if every else None)
    return (
        _daily("Landed per day", "Plans that reached the base", f"{len(landed):,}", dates, counts, "{:,}".format),
        _daily("Lead time", "Median, from a plan's creation to its landing", typical, dates, medians, duration),
    )


def _first_tries(start: datetime, dates: list[date]) -> Chart:
    """Each plan counts once: by its first verdict, or as a miss if its agent failed before there was one."""
    verdicts = Report.objects.filter(trigger=Trigger.RUN)
    crashed = _crashes(start, verdicts)
    is_a_repeat = Exists(verdicts.filter(subject=OuterRef("subject"), created_at__lt=OuterRef("created_at")))
    firsts = verdicts.filter(~is_a_repeat, created_at__gte=start, attempt=1).exclude(subject__in=list(crashed))
    # Both databases spell a UTC time with its date first. TruncDate would call Python for every row on SQLite.
    days = firsts.annotate(day=Substr(Cast("created_at", TextField()), 1, 10)).values_list("day")
    tried = Counter(moment.date() for moment in crashed.values())
    passed = Counter[date]()
    was_accepted = Exists(Screenshot.objects.filter(gate__report=OuterRef("pk")).exclude(accepted_by=""))
    for text, count, successes in days.annotate(Count("id"), ok=Count("id", Q(success=True) | Q(was_accepted))):
        tried[date.fromisoformat(text)] += count
        passed[date.fromisoformat(text)] += successes
    rates = {day: passed[day] / count for day, count in tried.items()}
    overall = f"{passed.total() / tried.total():.0%}" if tried else UNKNOWN
    note = "Plans whose first attempt passed the gates"
    return _daily("First-try pass rate", note, overall, dates, rates, "{:.0%}".format, top=1)


def _crashes(start: datetime, verdicts: QuerySet[Report]) -> dict[str, datetime]:
    """By plan, when its agent first failed without a verdict. A deleted plan has only its audit trail."""
    had_a_verdict = Exists(verdicts.filter(subject=OuterRef("failed_plan"), created_at__lte=OuterRef("failed_at")))
    had_a_turn = Exists(Turn.objects.filter(run=OuterRef("pk")))
    runs = Run.objects.filter(had_a_turn, kind=RunKind.WORK, ended_at__gte=start).exclude(outcome__in=NO_FAILURE)
    events = landings.events_of_deleted_plans(start, "failed").filter(
        detail__state=State.FAILED.value, detail__waiting=Waiting.FAILURE.value, detail__has_key="attempts"
    )
    crashes: dict[str, datetime] = {}
    for failures in (
        runs.annotate(failed_plan=F("plan"), failed_at=F("ended_at")),
        events.annotate(failed_plan=F("subject_id"), failed_at=F("at")),
    ):
        crashes.update(failures.filter(~had_a_verdict).order_by("-failed_at").values_list("failed_plan", "failed_at"))
    return crashes


def _costs(start: datetime, repositories: dict[int, str]) -> list[Chart]:
    turns = Turn.objects.filter(reported_at__gte=start, cost_usd__gt=0).order_by()
    inside = turns.values_list("agent", "repository", "cost_is_estimate").annotate(Sum("cost_usd"))
    outside = Task.objects.with_outside_cost().filter(cost_at__gte=start).values_list("cost_by", "repo")
    rows = [Spend(agent, repositories[pk], usd, is_estimate) for agent, pk, is_estimate, usd in inside]
    rows += [Spend(agent, repo or "no repository", usd) for agent, repo, usd in outside.annotate(Sum("cost_usd"))]
    has_estimates = any(row.is_estimate for row in rows)
    note = "As agents reported it, outside ones too"
    if has_estimates:
        note += f". {ESTIMATE} marks an estimate from list prices"
    total = dollars(sum(row.usd for row in rows), has_estimates)
    return [
        Chart("Cost by agent", note, _cost_bars(rows, attrgetter("agent")), total),
        Chart("Cost by repository", note, _cost_bars(rows, attrgetter("repo"))),
    ]


def _cost_bars(rows: list[Spend], name_of: Callable[[Spend], str]) -> list[Bar]:
    totals: defaultdict[str, float] = defaultdict(float)
    for row in rows:
        totals[name_of(row)] += row.usd
    estimated = {name_of(row) for row in rows if row.is_estimate}
    return _ranked(totals.items(), lambda name, usd: dollars(usd, name in estimated))


def _gates(start: datetime, repositories: dict[int, str]) -> list[Chart]:
    ran = GateResult.objects.filter(report__created_at__gte=start, cached=False).exclude(status=Status.NOT_RUN)
    totals = {"runs": Count("id"), "mean": Avg("seconds"), "flakes": Count("id", Q(flaky=True))}
    slow, flaky = [], []
    for name, pk, runs, mean, flakes in ran.order_by().values_list("name", "report__repository").annotate(**totals):
        label = f"{name} · {repositories[pk]}" if len(repositories) > 1 else name
        slow.append((label, mean))
        flaky.append((label, flakes / runs))
    return [
        Chart("Slowest gates", "Mean time of a run", _ranked(slow, lambda _, seconds: duration(seconds))),
        Chart(
            "Flakiest gates",
            "Runs that failed and then passed on the same tree",
            _ranked(flaky, lambda _, share: f"{share:.1%}"),
        ),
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


def _ranked(values: Iterable[tuple[str, float]], show: Callable[[str, float], str]) -> list[Bar]:
    ranked = sorted((pair for pair in values if pair[1]), key=lambda pair: -pair[1])[:RANKED]
    return [Bar(name, show(name, value), 100 * value / ranked[0][1]) for name, value in ranked]
