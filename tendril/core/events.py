"""The audit trail, which is also how a lower layer tells a higher one that something changed."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from django.db import transaction

from tendril.core.db import sql
from tendril.core.models import Event

SYSTEM = "tendril"  # the actor for what Tendril does by itself

Subscriber = Callable[[Event], None]
_subscribers: defaultdict[str, list[tuple[Subscriber, bool]]] = defaultdict(list)


def record(subject_type: str, subject_id: object, action: str, actor: str, /, **detail: Any) -> None:
    """Write an event. Call it in the transaction that makes the change."""
    record_each(subject_type, {str(subject_id): detail}, action, actor)


def record_each(subject_type: str, details: Mapping[str, dict[str, Any]], action: str, actor: str) -> None:
    """Write the same event for several subjects, given the detail of each by its id."""
    common = {"subject_type": subject_type, "action": action, "actor": actor}
    written = [sql.build(Event, subject_id=key, detail=detail, **common) for key, detail in details.items()]
    sql.insert(written)
    for subscriber, in_transaction in _subscribers[subject_type]:
        if in_transaction:
            _telling(subscriber, written)()
        else:
            transaction.on_commit(_telling(subscriber, written), robust=True)


def _telling(subscriber: Subscriber, written: list[Event]) -> Callable[[], None]:
    def tell() -> None:  # not a partial: Django reads the name of a callback that fails
        for event in written:
            subscriber(event)

    return tell


def subscribe(*subject_types: str, in_transaction: bool = False) -> Callable[[Subscriber], Subscriber]:
    """Hear of events once they are committed, in the process that wrote them. They come without their `id`.

    A subscriber only wakes a job: it delays the reply, and a crash skips it, so a sweep must cover the same ground.
    One that is `in_transaction` hears at once instead, and its writes stand or fall with the change.
    """

    def register(subscriber: Subscriber) -> Subscriber:
        for subject_type in subject_types:
            _subscribers[subject_type].append((subscriber, in_transaction))
        return subscriber

    return register
