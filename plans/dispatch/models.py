from datetime import datetime, timedelta

from django.conf import settings
from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from plans.models import Plan
from tasks.models import Status, Task
from tendril.core.db.sql import Param

LONGEST_HEARTBEAT_SECONDS = 30


def heartbeat_cutoff() -> datetime:
    return timezone.now() - timedelta(seconds=min(settings.TENDRIL_CLAIM_TTL_SECONDS / 4, LONGEST_HEARTBEAT_SECONDS))


class AssignmentQuerySet(models.QuerySet["Assignment"]):
    def stale(self, cutoff: Param | None = None) -> "AssignmentQuerySet":
        """Those whose task or plan has changed since they were last compared, or whose claim needs a heartbeat."""
        same_task = Task.objects.filter(pk=OuterRef("pk"), updated_at=OuterRef("task_seen"), status=OuterRef("status"))
        silent = Q(status=Status.IN_PROGRESS, heard_at__lt=cutoff or heartbeat_cutoff())
        same_plan = Plan.objects.filter(pk=OuterRef("plan"), moved_at=OuterRef("plan_seen"))
        return self.filter(
            ~Exists(same_task) | ~Exists(same_plan) | Q(Exists(same_task.filter(silent)), withdrawn=False)
        )


class Assignment(models.Model):
    """Ties an open task to the plan that works it."""

    task = models.CharField(primary_key=True, max_length=255)  # an id, which outlives the task until its run is stopped
    task_created_at = models.DateTimeField()  # tells the task from a later one with its id
    plan = models.OneToOneField(Plan, models.SET_NULL, null=True, related_name="assignment")
    digest = models.CharField(max_length=64)  # of what the plan was last given of the task
    withdrawn = models.BooleanField(default=False)  # a person has taken the task back

    # What was seen at the last comparison.
    status = models.CharField(max_length=20, choices=Status)
    task_seen = models.DateTimeField(null=True)
    plan_seen = models.DateTimeField(null=True)

    objects = AssignmentQuerySet.as_manager()

    def __str__(self) -> str:
        return f"{self.task} as {self.plan_id}"
