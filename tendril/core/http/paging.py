"""`limit` and `offset`."""

from typing import TypeVar

from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter
from rest_framework.request import Request

from tendril.core.errors import Invalid

DEFAULT_LIMIT, MAX_LIMIT = 50, 200
MAX_NUMBER = 2**62  # leaves room for offset + limit in the databases' 64 bits

LIMIT = OpenApiParameter("limit", {"type": "integer", "minimum": 1, "maximum": MAX_LIMIT, "default": DEFAULT_LIMIT})
OFFSET = OpenApiParameter("offset", {"type": "integer", "minimum": 0, "default": 0})
PARAMETERS = [LIMIT, OFFSET]

Rows = TypeVar("Rows", bound=QuerySet)


def page(request: Request, queryset: Rows) -> Rows:
    offset = number(request, "offset", default=0)
    return queryset[offset : offset + limit(request)]


def limit(request: Request) -> int:
    return number(request, "limit", default=DEFAULT_LIMIT, least=1, most=MAX_LIMIT)


def number(request: Request, name: str, *, default: int, least: int = 0, most: int | None = None) -> int:
    """Read a whole number from the query string."""
    text = request.query_params.get(name)
    if text is None:
        return default
    if text.isascii() and text.isdigit() and len(text) < 1000:
        value = min(int(text), MAX_NUMBER)
        if least <= value <= (most or MAX_NUMBER):
            return value
    bounds = f"from {least} to {most}" if most else f"of {least} or more"
    raise Invalid("INVALID_PARAMETER", f"{name} must be a whole number {bounds}.", f"Correct {name}, or leave it out.")
