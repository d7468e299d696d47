"""Noticing that Tendril has worked its tasks as far as it can without a person."""

from datetime import datetime, timedelta

from django.db import IntegrityError, transaction
from django.utils import timezone

from plans.dispatch import holds, stacking
from plans.models import Plan, Run
from plans.standing import Standing, Waiting
from tendril.console.models import QueueEnd
from tendril.core.models import Event

QUIET = timedelta(seconds=10)  # longer than the lanes take to hand a plan from one to the next
FIRST_LOOKS_BACK = timedelta(days=1)
# A run that waits for one of these, or a queued plan that waits for anything else, will not go on before long.
RUN_IS_STALLED = (Waiting.PAUSED, Waiting.BUDGET, Waiting.DISK, Waiting.PARENT)
QUEUE_IS_MOVING = (Waiting.QUEUE, Waiting.TESTING, Waiting.RETRY)


def unreported() -> QueueEnd | None:
    """The end that the queue has just come to, unsaved. Every worker that sees it gives it the same number."""
    now, last = timezone.now(), QueueEnd.objects.order_by("number").last()
    since = last.at if last else now - FIRST_LOOKS_BACK
    if _has_worked(since) and not _is_busy(now) and not _is_about_to_start():
        return QueueEnd(number=last.number + 1 if last else 1, since=since, at=now)
    return None


def claim(end: QueueEnd) -> bool:
    try:
        with transaction.atomic():
            end.save(force_insert=True)
    except IntegrityError:
        return False
    return True


def _has_worked(since: datetime) -> bool:
    """On a task. Whoever runs a single plan hears of that plan itself."""
    ran = Run.objects.filter(ended_at__gt=since).exclude(plan__task="")
    return ran.exists() or Plan.objects.filter(landed_at__gt=since).exclude(task="").exists()


def _is_busy(now: datetime) -> bool:
    return (
        Run.objects.live().exclude(plan__waiting__in=RUN_IS_STALLED).exists()
        or Plan.objects.filter(standing=Standing.VERIFIED).exists()
        or Plan.objects.filter(standing=Standing.QUEUED, waiting__in=QUEUE_IS_MOVING).exists()
        or Event.objects.filter(subject_type="plan", at__gt=now - QUIET).exists()
    )


def _is_about_to_start() -> bool:
    for task in holds.ready_tasks().filter(waiting_code=""):
        outlook = holds.outlook(holds.Kind.of(task))
        if outlook.reason or not (outlook.repository and outlook.config):
            continue
        if stacking.parents_for(task, outlook.repository, outlook.config) is not None:
            return True
    return False
