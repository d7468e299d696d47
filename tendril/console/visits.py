"""When a person last looked, for "since you left"."""

from datetime import UTC, datetime
from itertools import pairwise
from time import time
from typing import Any

from django.contrib.auth.models import User
from django.contrib.auth.signals import user_logged_in, user_logged_out
from django.dispatch import receiver
from django.http import HttpRequest

from tendril.core import events
from tendril.core.models import Event

AWAY_SECONDS = 30 * 60
FIRST_VISIT_SECONDS = 86400  # how far back a newcomer's summary goes
MOST_SIGNS = 100
PRECISION_SECONDS = 60  # a session is written no more often than this


def left_at(request: HttpRequest) -> datetime:
    """The start of the person's latest absence. A page that refreshes itself in an idle tab is no visit."""
    now, session = time(), request.session
    seen = session.get("seen_at", now - FIRST_VISIT_SECONDS)
    left = seen if now - seen > AWAY_SECONDS else session.get("left_at", seen)
    if now - seen > PRECISION_SECONDS and "X-Refresh" not in request.headers:
        session.update({"seen_at": now, "left_at": left})
    return datetime.fromtimestamp(left, UTC)


@receiver(user_logged_in)
def signed_in(request: HttpRequest, user: User, **_: Any) -> None:
    if last := _start_of_absence(user.get_username()):
        request.session["seen_at"] = last.timestamp()
    events.record("user", user.get_username(), "signed_in", user.get_username())


@receiver(user_logged_out)
def signed_out(user: User | None, **_: Any) -> None:
    if user:
        events.record("user", user.get_username(), "signed_out", user.get_username())


def _start_of_absence(name: str) -> datetime | None:
    """Their last sign-in or sign-out before a long gap: a sign-in on a second device is part of the same visit."""
    signs = Event.objects.filter(subject_type="user", subject_id=name, actor=name)  # others may be a token's
    moments = [datetime.now(UTC), *signs.order_by("-id").values_list("at", flat=True)[:MOST_SIGNS]]
    return next(
        (before for after, before in pairwise(moments) if (after - before).total_seconds() > AWAY_SECONDS), None
    )
