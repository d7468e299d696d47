from collections.abc import Iterable

from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone

from tendril.core.db.leases import FREE, Leased


class NotificationQuerySet(models.QuerySet["Notification"]):
    def unsent(self) -> "NotificationQuerySet":
        return self.filter(sent_at=None)

    def due(self, services: Iterable[str]) -> "NotificationQuerySet":
        """One that a service keeps refusing goes last, so that it holds up no other."""
        return self.unsent().filter(FREE, service__in=services, not_before__lte=Now()).order_by("failures", "id")


class Notification(Leased):
    """One item of the inbox, or one digest, for one service."""

    item = models.CharField(max_length=64)  # a hash of its key, or the name of a digest
    service = models.CharField(max_length=64)  # a keyed digest of its URL
    title = models.TextField()
    body = models.TextField()
    task = models.TextField(blank=True)  # the id of the task that waits on it
    failures = models.PositiveIntegerField(default=0)
    not_before = models.DateTimeField(db_default=Now())
    created_at = models.DateTimeField(default=timezone.now)
    sent_at = models.DateTimeField(null=True)

    objects = NotificationQuerySet.as_manager()

    class Meta:
        default_permissions = ()
        constraints = (models.UniqueConstraint(fields=("item", "service"), name="one_notification_each"),)
        indexes = (models.Index(name="notification_unsent", fields=("failures", "id"), condition=Q(sent_at=None)),)

    def __str__(self) -> str:
        return self.title


class QueueEnd(models.Model):
    """A time at which the queue's work had ended, and people were told."""

    number = models.PositiveIntegerField(primary_key=True)  # so that only one worker tells them
    since = models.DateTimeField()
    at = models.DateTimeField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"end {self.number} of the queue"
