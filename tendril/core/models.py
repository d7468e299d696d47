from django.db import models
from django.utils import timezone


class Event(models.Model):
    """One line of the audit trail: who moved what, and when."""

    at = models.DateTimeField(default=timezone.now)
    actor = models.TextField()
    subject_type = models.CharField(max_length=20)
    subject_id = models.TextField()
    action = models.CharField(max_length=40)
    detail = models.JSONField(default=dict)

    class Meta:
        indexes = [models.Index(fields=["subject_id"])]

    def __str__(self) -> str:
        return f"{self.actor}: {self.subject_type} {self.subject_id} {self.action}"


class Worker(models.Model):
    """A `tendril worker` process, as it last reported itself."""

    name = models.CharField(primary_key=True, max_length=200)
    host = models.CharField(max_length=200)
    slots = models.PositiveIntegerField()
    draining = models.BooleanField(default=False)
    started_at = models.DateTimeField(default=timezone.now)
    seen_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name
