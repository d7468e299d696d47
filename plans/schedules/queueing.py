"""Queueing a schedule's task. Its row is locked meanwhile, so each due time gives one, however many workers look."""

from datetime import datetime
from itertools import count

from django.db import transaction
from django.utils import timezone
from django.utils.text import slugify

from plans.schedules import syncing
from plans.schedules.models import Schedule
from tasks import creation, rows
from tasks.models import TENDRIL, Status, Task
from tendril.core import events, versions
from tendril.core.errors import Conflict, NotFound

SOURCE = "schedule"


def queue_due(now: datetime) -> None:
    syncing.sync_all(now)
    due = Schedule.objects.in_force().filter(next_at__lte=now)
    for schedule_id in list(due.values_list("pk", flat=True)):
        with transaction.atomic():
            if schedule := due.select_for_update().order_by().filter(pk=schedule_id).first():
                _take_due_time(schedule, now)


def _take_due_time(schedule: Schedule, now: datetime) -> None:
    syncing.plan_next(schedule, now)  # from now, so all the times that were missed count as one
    if schedule.is_open:
        if not schedule.skipped_at:  # once is enough for the audit trail
            events.record("schedule", schedule.pk, "skipped", events.SYSTEM, open_task=schedule.last_task)
        schedule.skipped_at = now
        schedule.save()
    else:
        _queue(schedule, events.SYSTEM, now)


@transaction.atomic
def run_now(schedule_id: int, actor: str, version: str | None = None) -> Task:
    """Its next run stays when it was."""
    if not (schedule := Schedule.objects.in_force().select_for_update().order_by().filter(pk=schedule_id).first()):
        raise not_found()
    versions.require(version, schedule.shown())
    if schedule.is_open:
        detail = f"The last task of the schedule {schedule.name}, {schedule.last_task}, is still open."
        raise Conflict("SCHEDULE_BUSY", detail, "Land it or cancel it first.")
    return _queue(schedule, actor, timezone.now())


def not_found() -> NotFound:
    return NotFound("SCHEDULE_NOT_FOUND", "There is no such schedule.", "GET /api/v1/schedules lists them.")


def _queue(schedule: Schedule, actor: str, now: datetime) -> Task:
    task = _insert_task(schedule, now)
    rows.record([task], "created", actor)
    schedule.last_task, schedule.last_at, schedule.found_nothing, schedule.skipped_at = task.pk, now, False, None
    schedule.save()
    events.record("schedule", schedule.pk, "queued", actor, task=task.pk, repo=schedule.repository.name)
    return task


def _insert_task(schedule: Schedule, now: datetime) -> Task:
    stem = f"{slugify(schedule.name) or SOURCE}-{now:%Y%m%d-%H%M}"
    fields = {
        "title": schedule.title,
        "description": schedule.description or None,
        "repo": schedule.repository.name,
        "source": SOURCE,
        "status": Status.PENDING,
        "assignee": TENDRIL,
    }
    numbers, task_id = count(2), stem
    while not (inserted := creation.insert_missing([creation.unsaved(fields | {"id": task_id})])[0]):
        task_id = f"{stem}-{next(numbers)}"
    return inserted[0]
