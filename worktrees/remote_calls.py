"""Having a function run on the host whose disk it needs, and waiting for its answer."""

import logging
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from tendril.core.db import leases
from tendril.core.db.connections import rest
from tendril.core.errors import DomainError, Invalid, NotFound, Unavailable
from tendril.core.jobs.lanes import Lane, stopping
from tendril.core.models import Worker
from worktrees.errors import Stopped
from worktrees.models import RemoteCall

logger = logging.getLogger(__name__)

ANY_WORKER = ""
PICK_UP_SECONDS = 15
ANSWER_SECONDS = 1800
KEPT = timedelta(days=1)  # if the one who asked has died

_functions: dict[str, Callable[..., Any]] = {}
_slow: set[str] = set()
_ERRORS = {error.status: error for error in (Invalid, NotFound, Unavailable)}


def register(function: Callable[..., Any]) -> Callable[..., Any]:
    """Its arguments and its result travel as JSON."""
    _functions[function.__name__] = function
    return function


def register_slow(function: Callable[..., Any]) -> Callable[..., Any]:
    """For one that runs gates. These have slots of their own, and are also given `should_stop`."""
    _slow.add(function.__name__)
    return register(function)


def start(host: str, function: Callable[..., Any], **arguments: Any) -> Callable[[float], Any]:
    """Return a function that gives the answer. It raises NO_WORKER if nobody begins within its seconds."""
    if host == settings.TENDRIL_HOST:
        return lambda _: function(**arguments)
    call = _send(lane, host, function, arguments)
    # Withdrawing it is one guarded statement, so it cannot be both refused here and begun there.
    unbegun = RemoteCall.objects.filter(leases.FREE, pk=call.pk, answer__isnull=True)
    return lambda patience: _wait(
        call, lambda waited: waited > ANSWER_SECONDS or (waited > patience and unbegun.delete()[0] > 0)
    )


def ask(host: str, function: Callable[..., Any], **arguments: Any) -> Any:
    return start(host, function, **arguments)(PICK_UP_SECONDS)


def ask_slow(host: str, function: Callable[..., Any], **arguments: Any) -> Any:
    """Always ask a worker, and wait for as long as there is one."""
    workers = Worker.objects.alive().filter(host=host) if host else Worker.objects.alive()
    return _wait(
        _send(slow_lane, host, function, arguments),
        lambda waited: waited > KEPT.total_seconds() or (waited > PICK_UP_SECONDS and not workers.exists()),
    )


def hosts_in_reach() -> set[str]:
    return {settings.TENDRIL_HOST, *Worker.objects.alive().values_list("host", flat=True)}


def prune() -> None:
    if (old := RemoteCall.objects.filter(created_at__lt=Now() - KEPT)).exists():
        old.delete()


def _send(to: Lane, host: str, function: Callable[..., Any], arguments: dict[str, Any]) -> RemoteCall:
    call = RemoteCall.objects.create(host=host, name=function.__name__, arguments=arguments)
    to.wake(host or None)
    return call


def _wait(call: RemoteCall, gives_up: Callable[[float], bool]) -> Any:
    row = RemoteCall.objects.filter(pk=call.pk)
    while (answer := row.values_list("answer", flat=True).first()) is None:
        waited = (timezone.now() - call.created_at).total_seconds()
        if gives_up(waited):
            row.delete()
            where = f" on the host {call.host}" if call.host else ""
            raise Unavailable("NO_WORKER", f"No worker{where} has answered.", "Start `tendril worker` there.")
        rest(min(0.01 + max(waited, 0) / 10, 0.5))
    row.delete()
    if "error" in answer:
        raise _ERRORS.get(answer["status"], Invalid)(*answer["error"])
    return answer["result"]


def _waiting(slow: bool) -> QuerySet[RemoteCall]:
    here = RemoteCall.objects.filter(leases.FREE, host__in=(ANY_WORKER, settings.TENDRIL_HOST), answer__isnull=True)
    if slow:
        return here.filter(name__in=_slow).order_by("pk")
    recent = here.filter(created_at__gt=Now() - timedelta(seconds=2 * PICK_UP_SECONDS))
    return recent.exclude(name__in=_slow).order_by("pk")


def _work_one(slow: bool) -> bool:
    if not (lease := leases.take(_waiting(slow))):
        return False
    with lease:
        supervision = {"should_stop": lambda: lease.lost or stopping.is_set()} if slow else {}
        try:
            answer = {"result": _functions[lease.row.name](**lease.row.arguments, **supervision)}
        except Stopped:
            return False  # the next worker starts it afresh
        except DomainError as error:
            answer = {"status": error.status, "error": [error.code, error.detail, error.hint]}
        except Exception:
            logger.exception("The remote call %s failed", lease.row.name)
            detail = f"The worker on {settings.TENDRIL_HOST} failed."
            answer = {"status": Unavailable.status, "error": ["WORKER_FAILED", detail, "Its log says why."]}
        lease.write(answer=answer)
    return True


def _lane(name: str, slots: int, *, slow: bool) -> Lane:
    return Lane(name, slots=slots, work_one=lambda: _work_one(slow), waiting=lambda: _waiting(slow).count())


lane = _lane("remote_calls", 4, slow=False)
slow_lane = _lane("checks", 2, slow=True)
