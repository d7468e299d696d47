from datetime import timedelta

from django.db import models
from django.db.models.functions import Now
from django.utils import timezone

from tendril.core.ids import new_id


class Event(models.Model):
    """One line of the audit trail: who moved what, and when."""

    at = models.DateTimeField(default=timezone.now)
    actor = models.TextField()
    subject_type = models.CharField(max_length=20)
    subject_id = models.TextField()
    action = models.CharField(max_length=40)
    detail = models.JSONField(default=dict)

    class Meta:
        indexes = [models.Index(fields=["subject_id"]), models.Index(fields=["at"])]

    def __str__(self) -> str:
        return f"{self.actor}: {self.subject_type} {self.subject_id} {self.action}"


class Receipt(models.Model):
    """A console form that has been acted on. The same form, sent again, finds this and does nothing."""

    key = models.CharField(primary_key=True, max_length=64)  # a keyed digest of the sender and all that they sent
    outcome = models.JSONField(null=True)  # null while the work goes on
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.key


class Token(models.Model):
    """A bearer token. With neither an agent nor scopes of its own, it is an admin's."""

    id = models.CharField(primary_key=True, max_length=26, default=new_id, editable=False)
    label = models.TextField(null=True, blank=True)
    agent_id = models.TextField(null=True, blank=True)
    repos = models.JSONField(null=True, blank=True)
    scopes = models.JSONField(null=True, blank=True)
    team = models.BooleanField(default=False)  # its agent reaches every task of its repos
    clears_hitl = models.BooleanField(default=False)
    hash = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(default=timezone.now)
    revoked_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["created_at", "id"]

    def __str__(self) -> str:
        return self.label or self.agent_id or self.id

    @property
    def is_admin(self) -> bool:
        return self.agent_id is None and self.scopes is None


class ConfiguredPassword(models.Model):
    """The one row holds TENDRIL_ADMIN_PASSWORD as it was last given to `admin`, who may have changed it since."""

    hash = models.CharField(max_length=128)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return "the configured password"


class OAuthClient(models.Model):
    """The scopes that an OAuth application was granted. Deleting the application ends its tokens."""

    application = models.OneToOneField("oauth2_provider.Application", models.CASCADE, related_name="client")
    scopes = models.JSONField(default=list)

    class Meta:
        verbose_name = "OAuth client"

    def __str__(self) -> str:
        return str(self.application)


class WorkerQuerySet(models.QuerySet["Worker"]):
    def alive(self) -> "WorkerQuerySet":
        return self.filter(seen_at__gt=Now() - timedelta(seconds=3 * Worker.HEARTBEAT_SECONDS))


class Worker(models.Model):
    """A `tendril worker` process, as it last reported itself."""

    HEARTBEAT_SECONDS = 10

    name = models.CharField(primary_key=True, max_length=200)
    host = models.CharField(max_length=200)
    slots = models.PositiveIntegerField()  # for agents
    gate_slots = models.PositiveIntegerField(default=0)
    draining = models.BooleanField(default=False)
    started_at = models.DateTimeField(default=timezone.now)
    seen_at = models.DateTimeField(default=timezone.now)

    objects = WorkerQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name
