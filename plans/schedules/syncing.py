"""Keeping the schedules' rows in step with each repository's config."""

from datetime import datetime
from typing import Any

from django.db import transaction

from plans.schedules import cron
from plans.schedules.models import Schedule
from plans.troubles import reports
from tendril.core.errors import Invalid
from worktrees.config import FILE_NAME
from worktrees.models import Repository

TIMING = ("cron", "timezone")
CONFIGURED = (*TIMING, "title", "description")

Tables = dict[str, dict[str, Any]]


def sync_all(now: datetime) -> None:
    """It reads only the database, where workers note each base's config, and writes only what differs."""
    stored: dict[int, Tables] = {}
    for row in Schedule.objects.filter(is_configured=True).values("repository", "name", *CONFIGURED):
        stored.setdefault(row.pop("repository"), {})[row.pop("name")] = row
    for repository_id, tables in Repository.objects.values_list("pk", "config__schedules"):
        if (tables or {}) != stored.get(repository_id, {}):
            _sync(repository_id, now)


@transaction.atomic
def _sync(repository_id: int, now: datetime) -> None:
    if not (repository := Repository.objects.select_for_update(no_key=True).filter(pk=repository_id).first()):
        return
    tables: Tables = repository.config.get("schedules", {})
    rows = {row.name: row for row in repository.schedules.select_for_update()}
    for name, table in tables.items():
        schedule = rows.get(name) or Schedule(repository=repository, name=name, is_configured=False)
        keeps_its_times = schedule.is_configured and all(getattr(schedule, key) == table[key] for key in TIMING)
        vars(schedule).update(table, is_configured=True)
        if not keeps_its_times:
            plan_next(schedule, now)
        schedule.save()
    for name in rows.keys() - tables.keys():
        repository.schedules.filter(name=name).update(is_configured=False, next_at=None)
        reports.clear(repository, _topic(name))


def plan_next(schedule: Schedule, now: datetime) -> None:
    """Set its next run, or say why it has none. The caller saves it."""
    repository, topic = schedule.repository, _topic(schedule.name)
    try:
        schedule.next_at, schedule.error = cron.next_after(now, schedule.cron, schedule.timezone), ""
    except Invalid as error:
        schedule.next_at, schedule.error = None, str(error)
        hint = f"{error.hint} Correct [schedules.{schedule.name}] in {FILE_NAME} on the base branch."
        title = f"The schedule {schedule.name} of {repository.name} cannot run"
        reports.report(repository, topic, title, Invalid(error.code, error.detail, hint))
    else:
        reports.clear(repository, topic)


def _topic(name: str) -> str:
    return f"schedule:{name}"
