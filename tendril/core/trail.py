"""Reading the audit trail by cursor, so that a follower sees each event exactly once."""

import time
from collections.abc import Collection

from django.db import connection
from django.db.models import Max, QuerySet

from tendril.core.callers import Caller
from tendril.core.models import Event

# What a scope reveals. Events about anything else, such as tasks and tokens, are for admins.
SUBJECTS = {"plans:read": ("plan", "report", "verification"), "worktrees:read": ("worktree",)}
PATIENCE_SECONDS = 2

_WRITERS = """
    SELECT virtualtransaction FROM pg_locks
    WHERE relation = %s::regclass AND mode = 'RowExclusiveLock' AND pid <> pg_backend_pid()
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


def after(cursor: int, caller: Caller) -> QuerySet[Event]:
    """The events beyond `cursor` that the caller may see, oldest first."""
    events = Event.objects.filter(pk__gt=cursor).order_by("pk")
    if not caller.is_admin:
        events = events.filter(subject_type__in=[kind for scope in caller.scopes for kind in SUBJECTS.get(scope, ())])
    if connection.vendor == "postgresql":  # SQLite has one writer, so its ids commit in order
        events = events.filter(pk__lte=_settled_id())
    return events


def _settled_id() -> int:
    """An id below which no event can still appear, or 0 while a long transaction leaves that open.

    A transaction may commit a low id after others have committed higher ones. It locks the table before it draws
    that id, so waiting for those that hold the lock now is enough, and holds up no writer.
    """
    newest = Event.objects.aggregate(newest=Max("pk"))["newest"] or 0
    deadline = time.monotonic() + PATIENCE_SECONDS
    awaited = set(_writers())
    while awaited:
        if time.monotonic() > deadline:
            return 0
        time.sleep(0.01)
        awaited.intersection_update(_writers())
    return newest


def _writers() -> Collection[str]:
    with connection.cursor() as cursor:
        cursor.execute(_WRITERS, [Event._meta.db_table])
        return [transaction for (transaction,) in cursor]
