"""The home page: the inbox, what is running, and what happened since the person left."""

from datetime import datetime
from typing import Any

from django.db.models import Count, Q, Sum
from django.http import HttpRequest

from plans.models import Pause, PauseKind, Plan, Turn
from plans.standing import Standing, Waiting
from tasks.models import TENDRIL, Task
from tendril.console import inbox, landings, visits
from tendril.core.admin.actions import require
from tendril.core.models import Event, Worker
from tendril.ops import capacity
from worktrees.models import Repository

ITEMS_SHOWN = 30
MOST_ITEMS_SHOWN = 100
RUNNING_SHOWN = 12


def context(request: HttpRequest, given: dict[str, Any]) -> dict[str, Any]:
    if not request.user.get_all_permissions():
        return given | {"title": "Tendril", "no_role": True}
    require(request, "plans.view_plan", "tasks.view_task")
    shown = MOST_ITEMS_SHOWN if "more" in request.GET else ITEMS_SHOWN
    needs = inbox.Inbox()
    items = list(needs.items(shown))
    waiting = len(items) if len(items) < shown else needs.count()
    running = Plan.objects.filter(standing=Standing.RUNNING).order_by("id")
    claimed = Task.objects.at_work().exclude(claimed_by=TENDRIL).oldest_first()
    return given | {
        "title": "Needs you",
        "items": items,
        "waiting": waiting,
        "unseen": waiting - len(items),
        "running": running[:RUNNING_SHOWN],
        "claimed": claimed[:RUNNING_SHOWN],
        "at_work": running.count() + claimed.count(),
        "since": _since(visits.left_at(request)),
        "paused": Pause.objects.in_force().filter(kind=PauseKind.FACTORY).first(),
        "has_repository": Repository.objects.exists(),
        "has_work": Plan.objects.exists() or Task.objects.exists(),
        "has_worker": Worker.objects.alive().exists(),
        "agent_slots": capacity.present().agent_slots,
    }


def _since(left: datetime) -> dict[str, Any]:
    # A run's own outcome does not tell a visual difference from a failure.
    stops = Event.objects.filter(at__gte=left, subject_type="plan", action="failed")
    failed = stops.filter(detail__waiting=Waiting.FAILURE.value)
    estimates = Count("id", Q(cost_is_estimate=True))
    spent = Turn.objects.filter(reported_at__gte=left).aggregate(spent=Sum("cost_usd"), estimates=estimates)
    return {"left": left, "landed": landings.count(left), "failed": failed.count(), **spent}
