"""Housekeeping: the disk's reserve, the audit trail, and the rows that dead workers and old sign-ins leave."""

from datetime import timedelta

from django.conf import settings
from django.contrib.sessions.backends.db import SessionStore
from django.db.models.functions import Now
from oauth2_provider.models import clear_expired

from tendril.core import disk_space
from tendril.core.jobs import sweeps
from tendril.core.models import Event, Worker

BATCH = 2000  # rows to a transaction, so that other writers get their turn

sweeps.every(1)(disk_space.tend_reserve)


@sweeps.every(3600)
def forget_old_events() -> None:
    old = Event.objects.filter(at__lt=Now() - timedelta(days=settings.TENDRIL_RETENTION_DAYS))
    while ids := list(old.order_by("pk").values_list("pk", flat=True)[:BATCH]):
        Event.objects.filter(pk__in=ids).delete()


@sweeps.every(3600)
def forget_expired_sign_ins() -> None:
    SessionStore.clear_expired()
    clear_expired()


@sweeps.every(60)
def forget_dead_workers() -> None:
    Worker.objects.filter(seen_at__lt=Now() - timedelta(minutes=10)).delete()
