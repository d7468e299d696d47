"""GitHub's rate limits. They belong to the token, so the wait is kept where every worker sees it."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from plans.pull_requests.models import Backoff
from tendril.core.back_off import BackOff
from tendril.core.errors import Unavailable

WAIT = BackOff(timedelta(minutes=1), timedelta(hours=1))  # when GitHub names no time
SECONDS_BETWEEN_WRITES = 1.0

_writing = threading.Lock()
_last_write = 0.0


class RateLimited(Unavailable):
    def __init__(self, until: datetime) -> None:
        self.until = until
        detail = f"GitHub's rate limit is reached. Tendril goes on at {until.astimezone(UTC):%H:%M:%S} UTC."
        super().__init__("GITHUB_RATE_LIMITED", detail)


def in_force() -> Backoff | None:
    return _row().filter(until__gt=timezone.now()).first()


def require_allowance() -> None:
    if backoff := in_force():
        raise RateLimited(backoff.until)


def note_success(headers: Mapping[str, str]) -> None:
    if seconds := _named_wait(headers):  # that was the last request allowed
        _hold(seconds, refusals=0)
    elif (over := _row().filter(until__lte=timezone.now())).exists():
        over.delete()


def note_refusal(headers: Mapping[str, str]) -> RateLimited:
    refusals = _row().values_list("refusals", flat=True).first() or 0
    return RateLimited(_hold(_named_wait(headers) or WAIT.after(refusals).total_seconds(), refusals + 1))


@contextmanager
def spaced_write() -> Iterator[None]:
    global _last_write
    with _writing:
        time.sleep(max(_last_write + SECONDS_BETWEEN_WRITES - time.monotonic(), 0))
        try:
            yield
        finally:
            _last_write = time.monotonic()


def _named_wait(headers: Mapping[str, str]) -> float:
    waits = [0.0]
    if (after := headers.get("retry-after", "")).isdecimal():
        waits.append(max(int(after), 1))
    if headers.get("x-ratelimit-remaining") == "0" and (reset := headers.get("x-ratelimit-reset", "")).isdecimal():
        waits.append(max(int(reset) - time.time(), 1))
    return min(max(waits), WAIT.longest.total_seconds())


def _hold(seconds: float, refusals: int) -> datetime:
    until = timezone.now() + timedelta(seconds=seconds)
    Backoff.objects.update_or_create(api=settings.TENDRIL_GITHUB_URL, defaults={"until": until, "refusals": refusals})
    return until


def _row() -> QuerySet[Backoff]:
    return Backoff.objects.filter(api=settings.TENDRIL_GITHUB_URL)
