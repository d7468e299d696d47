"""Working through rows each on its own: one that raises says so, and the others go on.

Use these around a row's whole transaction, never inside one.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import transaction

from plans.lifecycle import changing, hold
from plans.models import Plan
from plans.standing import MERGEABLE, Waiting
from tasks.models import Task, now
from tendril.core import events
from tendril.core.db.connections import is_outage
from tendril.core.errors import DomainError, NotFound
from tendril.core.masking import mask
from tendril.plain import shorten, storable
from tendril.wording import crash

logger = logging.getLogger(__name__)

CANNOT_TAKE = "Tendril cannot take it."
REASON_CHARS = 500


@contextmanager
def of_task(task_id: str) -> Iterator[None]:
    """If the block raises, the task says why it waits. It is tried again at each look."""
    try:
        yield
    except Exception as error:
        with logged(f"Task {task_id}"):
            if _tell_task(task_id, f"{CANNOT_TAKE} {describe(error)}"):
                logger.exception("Task %s cannot go on", task_id)


@contextmanager
def of_plan(plan: Plan) -> Iterator[None]:
    """If the block raises, a completed plan that is outside the queue waits for a person, and says why."""
    try:
        yield
    except Exception as error:
        logger.exception("Plan %s cannot go on", plan.pk)
        if not is_outage(error):  # that passes, and is no reason to trouble a person
            _hold(plan, f"{describe(error)} A person must look at it, and merge it.")


@contextmanager
def logged(subject: str) -> Iterator[None]:
    """For where it is the telling that fails, so that only the log is left."""
    try:
        yield
    except Exception as error:
        if is_outage(error):
            raise
        logger.exception("%s cannot be updated", subject)


def describe(error: Exception) -> str:
    text = str(error) if isinstance(error, DomainError) else crash(error)
    return shorten(storable(mask(text)), REASON_CHARS)


def _tell_task(task_id: str, reason: str) -> bool:
    """Return whether that was news."""
    untold = Task.objects.filter(pk=task_id).exclude(waiting_code=Waiting.ERROR, waiting_reason=reason)
    if not untold.exists():  # asked first, because a transaction takes SQLite's lock
        return not Task.objects.filter(pk=task_id).exists()
    with transaction.atomic():
        # The row is not loaded, since that may be what fails.
        if untold.update(waiting_code=Waiting.ERROR, waiting_reason=reason, blocked_reason=reason, updated_at=now()):
            events.record("task", task_id, "faulted", events.SYSTEM, reason=reason)
    return True


def _hold(plan: Plan, reason: str) -> None:
    with logged(f"Plan {plan.pk}"), suppress(NotFound), changing(plan):
        if plan.standing in MERGEABLE:
            hold(plan, events.SYSTEM, Waiting.ERROR, reason)
