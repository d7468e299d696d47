"""Time-limited ownership of a row, for runs, merge queues and busy worktrees."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, Generic, Self, TypeVar

from django.conf import settings
from django.db import Error, connection, models, transaction
from django.db.models import Q, QuerySet

from tendril.core.db.connections import drop_if_broken
from tendril.core.db.sql import Now
from tendril.core.ids import new_id

logger = logging.getLogger(__name__)

# The database's clock decides, so hosts need not agree on the time.
FREE = Q(lease_expires_at=None) | Q(lease_expires_at__lte=Now())
HELD = Q(lease_expires_at__gt=Now())
CANDIDATES = 16  # rows to try when other workers race for the first ones


class Leased(models.Model):
    lease_token = models.CharField(max_length=26, blank=True, editable=False)
    lease_holder = models.CharField(max_length=200, blank=True, editable=False)
    lease_expires_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        abstract = True


Row = TypeVar("Row", bound=Leased)


class LeaseLost(Exception):
    """The row may belong to another worker now, so this one must stop without writing."""


def holder_name() -> str:
    return f"{settings.TENDRIL_HOST}:{os.getpid()}"


class Lease(Generic[Row]):
    """Held for the length of a `with` block, and renewed in the background meanwhile."""

    def __init__(self, row: Row, token: str, taken_at: float | None = None) -> None:
        self.row = row
        self._ours = type(row)._default_manager.filter(pk=row.pk, lease_token=token)
        self._held = self._ours.filter(HELD)
        self._good_until = (taken_at or time.monotonic()) + settings.TENDRIL_RUN_LEASE_SECONDS
        self._lost = False
        self._released = threading.Event()

    @property
    def lost(self) -> bool:
        """Cheap enough to poll: it asks no database. It stays true, since whoever saw it has stopped their work."""
        if time.monotonic() >= self._good_until:
            self._lost = True
        return self._lost

    def write(self, **changes: Any) -> None:
        """Renew the lease and change the row, or raise LeaseLost."""
        drop_if_broken()
        asked_at = time.monotonic()
        if self.lost or not self._held.update(lease_expires_at=_expiry(), **changes):
            self._lost = True
            raise LeaseLost(f"{self.row._meta.label} {self.row.pk}")
        self._good_until = asked_at + settings.TENDRIL_RUN_LEASE_SECONDS
        for name, value in changes.items():
            setattr(self.row, name, value)

    @contextmanager
    def guard(self) -> Iterator[None]:
        """A transaction that commits only while the lease is held."""
        drop_if_broken()
        with transaction.atomic():
            self.write()
            yield

    def __enter__(self) -> Self:
        threading.Thread(target=self._keep_alive, name="lease", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        with suppress(Error):  # it expires by itself
            drop_if_broken()
            self._ours.update(lease_token="", lease_holder="", lease_expires_at=None)

    def _keep_alive(self) -> None:
        while not self._released.wait(settings.TENDRIL_RUN_LEASE_SECONDS / 4) and not self.lost:
            try:
                self.write()
            except LeaseLost:
                return
            except Error as error:
                logger.warning("Could not renew a lease: %s", error)
            finally:
                connection.close()


def take(rows: QuerySet[Row]) -> Lease[Row] | None:
    """Lease the first of `rows` that nobody holds. Keep joins out of its filter: they would weaken the guard."""
    free = rows.filter(FREE)
    for pk in list(free.values_list("pk", flat=True)[:CANDIDATES]):
        token, asked_at = new_id(), time.monotonic()
        won = free.filter(pk=pk).update(lease_token=token, lease_holder=holder_name(), lease_expires_at=_expiry())
        if won and (row := rows.model._default_manager.filter(pk=pk).first()):  # unless it was deleted just now
            return Lease(row, token, asked_at)
    return None


def _expiry() -> models.Expression:
    return Now() + timedelta(seconds=settings.TENDRIL_RUN_LEASE_SECONDS)
