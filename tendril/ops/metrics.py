"""Prometheus metrics. They are read from the database, so every web process gives the same ones."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any

from django.db.models import Count, Min, QuerySet, Sum
from django.utils import timezone
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from plans.models import Plan, Run, Turn
from plans.standing import LANDING, State
from tasks.models import Status, Task
from tendril.core.db.leases import FREE, HELD
from tendril.core.jobs.lanes import lanes
from tendril.ops import capacity

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4


class Factory(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        now = timezone.now()
        yield _labelled("tasks", "Tasks.", "status", _counts(Task.objects.all(), "status", Status.values))
        yield _gauge("tasks_ready", "Tasks that could be claimed.", Task.objects.ready().count())
        yield _labelled("plans", "Plans.", "state", _counts(Plan.objects.all(), "state", State.values))
        landing = _counts(Plan.objects.filter(standing__in=LANDING), "standing", list(map(str, LANDING)))
        yield _labelled("landings", "Plans in or past the merge queue.", "landing", landing)

        unfinished = Run.objects.filter(ended_at=None)
        yield _gauge("runs_active", "Runs that a worker holds.", unfinished.filter(HELD).count())
        oldest = unfinished.filter(FREE).aggregate(since=Min("created_at"))["since"] or now
        yield _gauge("run_wait_seconds", "Age of the oldest run that no worker holds.", (now - oldest).total_seconds())
        yield _labelled("lane_waiting", "Jobs that a worker could take.", "lane", {x.name: x.waiting() for x in lanes})

        workers, agent_slots = capacity.present()
        yield _gauge("workers", "Workers that take new work.", workers)
        yield _gauge("worker_slots", "Agents that they can run at once.", agent_slots)

        spent = Turn.objects.filter(reported_at__gt=now - timedelta(days=1)).aggregate(usd=Sum("cost_usd"))
        yield _gauge("cost_usd_last_day", "What agents reported as spent in the last 24 hours.", spent["usd"] or 0)


def text() -> bytes:
    return generate_latest(Factory())


def _counts(rows: QuerySet[Any], field: str, values: Iterable[str]) -> dict[str, int]:
    return dict.fromkeys(values, 0) | dict(rows.order_by().values_list(field).annotate(rows=Count("*")))


def _gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"tendril_{name}", meaning, value)


def _labelled(name: str, meaning: str, label: str, values: dict[str, int]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"tendril_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
