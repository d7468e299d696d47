"""Rate limits, for the APIs and for sign-in attempts."""

from typing import NamedTuple

from django.conf import settings
from django.http import HttpRequest
from django_ratelimit.core import get_usage

from tendril.core.http.problems import RateLimited


class Usage(NamedTuple):
    limit: int
    used: int
    reset: int  # seconds until the window ends

    @property
    def exceeded(self) -> bool:
        return self.used > self.limit

    @property
    def remaining(self) -> int:
        return max(self.limit - self.used, 0)

    def headers(self) -> dict[str, str]:
        return {
            "RateLimit-Limit": str(self.limit),
            "RateLimit-Remaining": str(self.remaining),
            "RateLimit-Reset": str(self.reset),
        }


def count(group: str, key: str, rate: str, *, increment: bool = True) -> Usage:
    """Count one use by `key` against a rate such as "10/5m", or only look."""
    usage = get_usage(None, group, key=lambda *_: key, rate=rate, increment=increment)
    # The window includes the second in which `time_left` is 0.
    return Usage(usage["limit"], usage["count"], max(usage["time_left"], 0) + 1)


def address(request: HttpRequest) -> str:
    """The client's address. Only the entries that our own proxies added to X-Forwarded-For can be believed."""
    proxies = settings.TENDRIL_PROXIES
    forwarded = request.META.get("HTTP_X_FORWARDED_FOR", "").split(",")
    if 0 < proxies <= len(forwarded) and (client := forwarded[-proxies].strip()):
        return client
    return request.META.get("REMOTE_ADDR", "")


def refusal(usage: Usage) -> RateLimited:
    detail = f"The limit of {usage.limit} requests is used up."
    return RateLimited("RATE_LIMITED", detail, f"Try again in {usage.reset} s, as Retry-After says.")
