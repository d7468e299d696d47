"""JSON replies."""

from collections.abc import Mapping
from typing import Any

import orjson
from django.http import HttpResponse


class Reply:
    """`data` as JSON, or no body for None. Django's and DRF's responses cost more to build than a row does to read."""

    __slots__ = ("content", "data", "headers", "status_code")

    def __init__(self, data: Any = None, status: int = 200, headers: Mapping[str, str] | None = None) -> None:
        self.data, self.status_code = data, status
        self.content = b"" if data is None else orjson.dumps(data, default=str, option=orjson.OPT_UTC_Z)
        self.headers = {"Content-Type": "application/json", **(headers or {})}

    def for_django(self) -> HttpResponse:
        response = HttpResponse(self.content, status=self.status_code, headers=self.headers)
        vars(response)["data"] = self.data  # as on DRF's
        return response
