"""What landed, what waits, what failed and what it cost, since some moment."""

from datetime import datetime
from typing import Any

from django.conf import settings
from django.db.models import Sum

from plans.models import Plan, Turn
from plans.standing import Standing, Waiting
from tendril.console import inbox, landings
from tendril.core.admin.display import dollars
from tendril.core.auth.callers import Caller
from tendril.plain import counted, shorten

MOST_LISTED = 200
REASON_CHARS = 1000
FAILURES = (Waiting.FAILURE, Waiting.REJECTED)
PLAN_FIELDS = ("slug", "title", "task", "repository", "commit", "landed_commit")
Json = dict[str, Any]


def of(since: datetime, caller: Caller) -> Json:
    """What waits is the inbox as it is now. A failure since that moment is listed apart from the rest."""
    plans = caller.within_reach(Plan.objects.only(*PLAN_FIELDS).prefetch_related("repository"))
    landed = plans.filter(landed_at__gte=since).order_by("landed_at")
    pull_requests = plans.filter(standing=Standing.PR_OPEN).order_by("id")
    items = [item for item in inbox.items() if _may_see(caller, item)]
    failed = [part for item in items for part in item.parts or [item] if _has_failed(part, since)]
    waiting = [item for item in items if item.parts or not _has_failed(item, since)]
    turns = caller.within_reach(Turn.objects.filter(reported_at__gte=since))
    cost = turns.aggregate(usd=Sum("cost_usd"))["usd"]
    is_estimate = turns.filter(cost_is_estimate=True).exists()
    counts = {
        "landed": landed.count() + caller.within_reach(landings.of_deleted_plans(since), "detail__repo").count(),
        "pull_requests": pull_requests.count(),
        "waiting": len(waiting),
        "failed": len(failed),
        "running": plans.filter(standing=Standing.RUNNING).count(),
    }
    return {
        "headline": _headline(counts, cost, is_estimate=is_estimate),
        "counts": counts,
        "cost_usd": cost,
        "cost_is_estimate": is_estimate,
        "landed": list(map(_plan, landed[:MOST_LISTED])),
        "pull_requests": list(map(_plan, pull_requests[:MOST_LISTED])),
        "waiting": list(map(_item, waiting[:MOST_LISTED])),
        "failed": list(map(_item, failed[:MOST_LISTED])),
    }


def _may_see(caller: Caller, item: inbox.Item) -> bool:
    """`plans:read` gives no right to tasks, and a pause can quote another repository's output."""
    if isinstance(item.subject, Plan):
        return caller.reaches(item.repo)
    return caller.is_admin and (caller.repos is None or caller.reaches(item.repo))


def _has_failed(item: inbox.Item, since: datetime) -> bool:
    is_a_failure = isinstance(item.subject, Plan) and item.subject.waiting in FAILURES
    return is_a_failure and item.kind != inbox.Kind.GIVEN_UP and item.since >= since


def _headline(counts: dict[str, int], cost: float | None, *, is_estimate: bool) -> str:
    parts = [
        f"{counts['landed']:,} landed",
        f"{counted(counts['pull_requests'], 'pull request')} open" if counts["pull_requests"] else "",
        f"{counts['waiting']:,} waiting",
        f"{counts['failed']:,} failed",
        f"{counts['running']:,} unfinished" if counts["running"] else "",
        "no cost reported" if cost is None else f"{dollars(cost, is_estimate)} spent",
    ]
    return ", ".join(filter(None, parts))


def _plan(plan: Plan) -> Json:
    names = {"id": plan.pk, "slug": plan.slug, "title": plan.title, "repo": plan.repository.name}
    return names | {"task": plan.task or None, "commit": plan.landed_commit or plan.commit or None}


def _item(item: inbox.Item) -> Json:
    own = [item.subject] if isinstance(item.subject, Plan) and item.kind != inbox.Kind.STACK else []
    return {
        "kind": item.kind.value,
        "label": item.kind.label,
        "title": item.title,
        "reason": shorten(item.reason, REASON_CHARS),
        "repo": item.repo or None,
        "task": item.task_id or None,
        "since": item.since,
        "url": f"{settings.TENDRIL_URL}{item.url}",
        "plans": list(map(_plan, [*own, *item.plans])),
    }
