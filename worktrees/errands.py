"""Having a function run on the host whose disk it needs, and waiting for its answer."""

import logging
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import QuerySet
from django.db.models.functions import Now

from tendril.core import leases
from tendril.core.connections import rest
from tendril.core.errors import DomainError, Invalid, NotFound, Unavailable
from tendril.core.lanes import Lane
from tendril.core.models import Worker
from worktrees.models import Errand

logger = logging.getLogger(__name__)

ANY_WORKER = ""
PICK_UP_SECONDS = 15
ANSWER_SECONDS = 1800
KEPT = timedelta(hours=1)  # if the one who asked has died

_functions: dict[str, Callable[..., Any]] = {}
_ERRORS = {error.status: error for error in (Invalid, NotFound, Unavailable)}


def register(function: Callable[..., Any]) -> Callable[..., Any]:
    """Its arguments and its result travel as JSON."""
    _functions[function.__name__] = function
    return function


def start(host: str, function: Callable[..., Any], **arguments: Any) -> Callable[[float], Any]:
    """Return a function that gives the answer. It raises NO_WORKER if nobody begins within its seconds."""
    if host == settings.TENDRIL_HOST:
        return lambda _: function(**arguments)
    errand = Errand.objects.create(host=host, name=function.__name__, arguments=arguments)
    lane.wake(host or None)
    asked_at = time.monotonic()
    return lambda patience: _wait(errand, asked_at + patience)


def ask(host: str, function: Callable[..., Any], **arguments: Any) -> Any:
    return start(host, function, **arguments)(PICK_UP_SECONDS)


def hosts_in_reach() -> set[str]:
    return {settings.TENDRIL_HOST, *Worker.objects.alive().values_list("host", flat=True)}


def prune() -> None:
    if (old := Errand.objects.filter(created_at__lt=Now() - KEPT)).exists():
        old.delete()


def _wait(errand: Errand, pick_up_by: float) -> Any:
    row = Errand.objects.filter(pk=errand.pk)
    while (answer := row.values_list("answer", flat=True).first()) is None:
        late = time.monotonic() - pick_up_by
        # Withdrawing it is one guarded statement, so it cannot be both refused here and begun there.
        if late > ANSWER_SECONDS or (late > 0 and row.filter(leases.FREE, answer__isnull=True).delete()[0]):
            where = f" on the host {errand.host}" if errand.host else ""
            raise Unavailable("NO_WORKER", f"No worker{where} has answered.", "Start `tendril worker` there.")
        rest(0.01 if late < 0 else 0.2)
    row.delete()
    if "error" in answer:
        raise _ERRORS.get(answer["status"], Invalid)(*answer["error"])
    return answer["result"]


def _waiting() -> QuerySet[Errand]:
    recent = Errand.objects.filter(created_at__gt=Now() - timedelta(seconds=2 * PICK_UP_SECONDS))
    return recent.filter(leases.FREE, host__in=(ANY_WORKER, settings.TENDRIL_HOST), answer__isnull=True).order_by("pk")


def _work_one() -> bool:
    if not (lease := leases.take(_waiting())):
        return False
    with lease:
        try:
            answer = {"result": _functions[lease.row.name](**lease.row.arguments)}
        except DomainError as error:
            answer = {"status": error.status, "error": [error.code, error.detail, error.hint]}
        except Exception:
            logger.exception("The errand %s failed", lease.row.name)
            detail = f"The worker on {settings.TENDRIL_HOST} failed."
            answer = {"status": Unavailable.status, "error": ["WORKER_FAILED", detail, "Its log says why."]}
        lease.write(answer=answer)
    return True


lane = Lane("worktrees.errands", slots=4, work_one=_work_one, waiting=lambda: _waiting().count())
