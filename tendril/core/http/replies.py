"""JSON replies."""

from collections.abc import Mapping
from typing import Any

import orjson
from django.http import HttpResponse

from tendril.core.http import deprecation

JSON = "application/json"


class Reply:
    """The fast path's response: Django's and DRF's cost more to build than a row does to read."""

    __slots__ = ("content", "data", "headers", "status_code")
    streaming = False

    def __init__(self, data: Any = None, status: int = 200, headers: Mapping[str, str] | None = None) -> None:
        self.data, self.status_code, self.content = data, status, encode(data)
        self.headers = {"Content-Type": JSON, **(headers or {})}

    def for_django(self) -> HttpResponse:
        response = HttpResponse(self.content, status=self.status_code, headers=self.headers)
        vars(response)["data"] = self.data  # as on DRF's
        return response


def encode(data: Any) -> bytes:
    """`data` as JSON, or no body for None."""
    return b"" if data is None else orjson.dumps(data, default=str, option=orjson.OPT_UTC_Z)


def standard_headers(handler: object) -> dict[str, str]:
    return {"X-Content-Type-Options": "nosniff", **deprecation.headers_of(handler)}
