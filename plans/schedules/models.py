from django.db import models
from django.db.models import OuterRef, Subquery

from tasks.models import CLOSED, Task
from tendril.core.versions import Shown
from worktrees.models import Repository


class ScheduleQuerySet(models.QuerySet["Schedule"]):
    def in_force(self) -> "ScheduleQuerySet":
        return self.filter(is_configured=True, repository__in=Repository.objects.all())

    def listed(self) -> "ScheduleQuerySet":
        """With `last_status`, which is None if there is no such task."""
        status = Subquery(Task.objects.filter(pk=OuterRef("last_task")).values("status"))
        return self.in_force().select_related("repository").annotate(last_status=status)


class Schedule(models.Model):
    """A `[schedules.NAME]` table as a worker last saw it, and what it has done."""

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="schedules")
    name = models.CharField(max_length=100)
    is_configured = models.BooleanField(default=True)  # the row outlives its table, whose last task may still be open
    cron = models.TextField()
    timezone = models.TextField()
    title = models.TextField()
    description = models.TextField(blank=True)
    error = models.TextField(blank=True)  # why it has no next run

    next_at = models.DateTimeField(null=True)
    last_at = models.DateTimeField(null=True)
    last_task = models.CharField(max_length=255, blank=True, db_index=True)
    found_nothing = models.BooleanField(default=False)  # that task's run did
    skipped_at = models.DateTimeField(null=True)  # it was due then, but that task was still open

    objects = ScheduleQuerySet.as_manager()

    class Meta:
        ordering = ("repository", "name")
        constraints = (models.UniqueConstraint(fields=("repository", "name"), name="one_schedule_per_name"),)

    def __str__(self) -> str:
        return self.name

    @property
    def is_open(self) -> bool:
        return Task.objects.filter(pk=self.last_task).exclude(status__in=CLOSED).exists()

    def shown(self) -> Shown:
        """What a person's "Run now" rests on."""
        return {"title": self.title, "description": self.description, "last_run": self.last_task}
