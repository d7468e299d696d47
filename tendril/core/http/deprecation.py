"""The one way to retire an operation."""

from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from typing import TypeVar

from django.core.exceptions import ImproperlyConfigured
from django.utils.http import http_date

NOTICE = timedelta(days=180)

Action = TypeVar("Action", bound=Callable[..., object])


def deprecated(*, since: date, sunset: date) -> Callable[[Action], Action]:
    """Mark a viewset's action in the schema, and give all its replies Deprecation and Sunset headers."""
    if sunset - since < NOTICE:
        raise ImproperlyConfigured(f"A sunset needs {NOTICE.days} days' notice: {since + NOTICE} at the earliest.")

    def mark(action: Action) -> Action:
        vars(action)["deprecation"] = {"Deprecation": f"@{_timestamp(since)}", "Sunset": http_date(_timestamp(sunset))}
        return action

    return mark


def headers_of(action: object) -> dict[str, str]:
    return getattr(action, "deprecation", {})


def _timestamp(day: date) -> int:
    return int(datetime.combine(day, time(), UTC).timestamp())
