"""The forges' rate limits. They belong to the token, so the wait is kept where every worker sees it."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.db.models import QuerySet
from django.utils import timezone

from plans.forges.errors import RateLimited
from plans.forges.models import Backoff
from tendril.core.back_off import BackOff
from worktrees.git.forge_sites import Site

WAIT = BackOff(timedelta(minutes=1), timedelta(hours=1))  # when the forge names no time
SECONDS_BETWEEN_WRITES = {"github": 1.0}  # as it asks

_writing = threading.Lock()
_last_write = 0.0


def require_allowance(site: Site) -> None:
    if backoff := _row(site).filter(until__gt=timezone.now()).first():
        raise RateLimited(site, backoff.until)


def note_success(site: Site, headers: Mapping[str, str]) -> None:
    if seconds := _named_wait(headers):  # that was the last request allowed
        _hold(site, seconds, refusals=0)
    elif (over := _row(site).filter(until__lte=timezone.now())).exists():
        over.delete()


def is_refusal(status: int, headers: Mapping[str, str], message: str) -> bool:
    return status == 429 or (status == 403 and ("rate limit" in message or _named_wait(headers) > 0))


def note_refusal(site: Site, headers: Mapping[str, str]) -> RateLimited:
    refusals = _row(site).values_list("refusals", flat=True).first() or 0
    return RateLimited(site, _hold(site, _named_wait(headers) or WAIT.after(refusals).total_seconds(), refusals + 1))


@contextmanager
def spaced_write(site: Site) -> Iterator[None]:
    global _last_write
    if not (seconds := SECONDS_BETWEEN_WRITES.get(site.kind)):
        yield
        return
    with _writing:
        time.sleep(max(_last_write + seconds - time.monotonic(), 0))
        try:
            yield
        finally:
            _last_write = time.monotonic()


def _named_wait(headers: Mapping[str, str]) -> float:
    waits = [0.0]
    if (after := headers.get("retry-after", "")).isdecimal():
        waits.append(max(int(after), 1))
    for prefix in ("x-ratelimit", "ratelimit"):  # GitHub's and GitLab's
        if headers.get(f"{prefix}-remaining") == "0" and (reset := headers.get(f"{prefix}-reset", "")).isdecimal():
            waits.append(max(int(reset) - time.time(), 1))
    return min(max(waits), WAIT.longest.total_seconds())


def _hold(site: Site, seconds: float, refusals: int) -> datetime:
    until = timezone.now() + timedelta(seconds=seconds)
    Backoff.objects.update_or_create(api=site.api, defaults={"until": until, "refusals": refusals})
    return until


def _row(site: Site) -> QuerySet[Backoff]:
    return Backoff.objects.filter(api=site.api)
