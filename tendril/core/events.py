"""The audit trail, which is also how a lower layer tells a higher one that something changed."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from django.db import transaction

from tendril.core import sql
from tendril.core.models import Event

SYSTEM = "tendril"  # the actor for what Tendril does by itself

Subscriber = Callable[[Event], None]
_subscribers: defaultdict[str, list[Subscriber]] = defaultdict(list)


def record(subject_type: str, subject_id: object, action: str, actor: str, /, **detail: Any) -> None:
    """Write an event. Call it in the transaction that makes the change."""
    event = sql.build(
        Event, subject_type=subject_type, subject_id=str(subject_id), action=action, actor=actor, detail=detail
    )
    sql.insert([event])
    for subscriber in _subscribers[subject_type]:
        transaction.on_commit(partial(subscriber, event), robust=True)


def subscribe(*subject_types: str) -> Callable[[Subscriber], Subscriber]:
    """Hear of events once they are committed, in the process that wrote them. They come without their `id`.

    A subscriber only wakes a job: it delays the reply, and a crash skips it, so a sweep must cover the same ground.
    """

    def register(subscriber: Subscriber) -> Subscriber:
        for subject_type in subject_types:
            _subscribers[subject_type].append(subscriber)
        return subscriber

    return register
