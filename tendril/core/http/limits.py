"""Rate limits, for the APIs and for sign-in attempts."""

from typing import NamedTuple

from django.conf import settings
from django_ratelimit.core import get_usage

from tendril.core.http.problems import RateLimited
from tendril.core.http.requests import AnyRequest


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

    def headers(self, *, refused: bool) -> dict[str, str]:
        headers = {
            "RateLimit-Limit": str(self.limit),
            "RateLimit-Remaining": str(self.remaining),
            "RateLimit-Reset": str(self.reset),
        }
        return headers | {"Retry-After": str(self.reset)} if refused else headers


def count(group: str, key: str, rate: str, *, increment: bool = True) -> Usage:
    """Count one use by `key` against a rate such as "10/5m", or only look."""
    usage = get_usage(None, group, key=lambda *_: key, rate=rate, increment=increment)
    # The window includes the second in which `time_left` is 0.
    return Usage(usage["limit"], usage["count"], max(usage["time_left"], 0) + 1)


def address(request: AnyRequest) -> str:
    """The client's address. Of X-Forwarded-For, only what the operator's own proxy added can be believed."""
    forwarded = request.META.get("HTTP_X_FORWARDED_FOR", "") if settings.SECURE_PROXY_SSL_HEADER else ""
    return forwarded.rpartition(",")[2].strip() or request.META.get("REMOTE_ADDR", "")


def refusal(usage: Usage) -> RateLimited:
    detail = f"The limit of {usage.limit} requests is used up."
    return RateLimited("RATE_LIMITED", detail, f"Try again in {usage.reset} s, as Retry-After says.")
