"""Schedules in the console."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from plans.models import Plan
from plans.schedules import cron, queueing
from plans.schedules.models import Schedule
from tasks.models import Status, Task
from tendril.core import versions
from tendril.core.admin.actions import Action
from tendril.core.admin.display import ago, badge, code, column, duration, two_lines, url_for
from tendril.core.admin.model_admin import ActionAdmin


def next_run(schedule: Schedule) -> str:
    if not schedule.next_at:
        return badge("broken", "Cannot run")
    seconds = int((schedule.next_at - timezone.now()).total_seconds())
    local = schedule.next_at.astimezone(cron.zone_named(schedule.timezone))
    return two_lines(f"in {duration(seconds)}" if seconds > 0 else "due", f"{local:%a %-d %b, %H:%M %Z}")


def outcome(schedule: Any) -> str | None:
    if schedule.found_nothing:
        return badge("done", "Nothing to change")
    if schedule.last_status == Status.BLOCKED:  # as it is also while it waits for a review
        return badge("held", "Needs you")
    return badge(schedule.last_status) if schedule.last_status else None


@admin.register(Schedule)
class ScheduleAdmin(ActionAdmin):
    subject_type = "schedule"
    page_template = "console/schedule.html"
    when_empty = "Add a [schedules.NAME] table with a cron line and a title to .tendril.toml, and it is listed here."
    sortable_by = ()
    list_display = (
        column("Schedule", lambda schedule: two_lines(schedule.name, schedule.title)),
        column("Next run", next_run),
        column("Last run", lambda schedule: ago(schedule.last_at)),
        column("Outcome", outcome),
        column("When", lambda schedule: two_lines(schedule.cron, schedule.timezone)),
        "repository",
    )
    facts = (
        "repository",
        column("Cron line", lambda schedule: code(schedule.cron)),
        column("Time zone", lambda schedule: schedule.timezone),
        column("Next run", next_run),
        column("Last run", lambda schedule: schedule.last_at and ago(schedule.last_at)),
        column("Outcome", outcome),
    )
    page_actions = {
        "run": Action(
            "Run now",
            lambda schedule, actor: queueing.run_now(schedule.pk, actor),
            lambda task: f"its task {task.pk} is queued.",
            bulk=True,
        )
    }

    def get_queryset(self, request: HttpRequest) -> QuerySet[Schedule]:
        return Schedule.objects.listed()

    def shown(self, row: Schedule) -> versions.Shown:
        return row.shown()

    def page_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        if not row.last_status:
            return {}
        plan = Plan.objects.filter(task=row.last_task).only("summary").first()
        return {"task_url": url_for(Task, "change", row.last_task), "last_words": plan and plan.summary}
