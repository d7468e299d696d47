"""Reading the audit trail by cursor, so that a follower sees each event exactly once."""

import time
from collections.abc import Collection

from django.apps import apps
from django.db import connection
from django.db.models import Exists, Max, OuterRef, Q, QuerySet

from tendril.core.auth.callers import Caller
from tendril.core.models import Event

# What a scope reveals. Events about anything else, such as tasks and tokens, are for admins.
SUBJECTS = {"plans:read": ("plan", "verification"), "worktrees:read": ("worktree",)}
MODELS = {"plan": "plans.Plan", "verification": "verification.Report", "worktree": "worktrees.Worktree"}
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
    if caller.repos is not None:
        events = events.filter(_within_reach(caller))
    if connection.vendor == "postgresql":  # SQLite has one writer, so its ids commit in order
        events = events.filter(pk__lte=_settled_id(cursor))
    return events


def _within_reach(caller: Caller) -> Q:
    """An event is of its subject's repository. Once that row is gone, any of its events may name it as `repo`."""
    siblings = Event.objects.filter(subject_type=OuterRef("subject_type"), subject_id=OuterRef("subject_id"))
    named = Exists(caller.within_reach(siblings, "detail__repo"))
    reached = Q()
    for subject_type, model in MODELS.items():
        row = apps.get_model(model).objects.filter(pk=OuterRef("subject_id"))
        reached |= Q(subject_type=subject_type) & (Exists(caller.within_reach(row)) | (~Exists(row) & named))
    return reached


def _settled_id(cursor: int) -> int:
    """An id below which no event can still appear.

    A transaction may commit a low id after others have committed higher ones. It locks the table before it draws
    that id, so waiting for those that hold the lock now is enough, and holds up no writer.
    """
    newest = Event.objects.aggregate(newest=Max("pk"))["newest"] or 0
    if newest <= cursor:
        return newest
    deadline = time.monotonic() + PATIENCE_SECONDS
    awaited = set(_writers())
    while awaited:
        if time.monotonic() > deadline:
            return _before_first_gap(cursor)
        time.sleep(0.01)
        awaited.intersection_update(_writers())
    return newest


def _before_first_gap(cursor: int) -> int:
    """While a long transaction is open, any missing id may be one of its own."""
    ids = Event.objects.filter(pk__gt=cursor).order_by("pk").values_list("pk", flat=True)[:1000]
    return cursor + sum(1 for expected, found in enumerate(ids, cursor + 1) if found == expected)


def _writers() -> Collection[str]:
    with connection.cursor() as cursor:
        cursor.execute(_WRITERS, [Event._meta.db_table])
        return [transaction for (transaction,) in cursor]
