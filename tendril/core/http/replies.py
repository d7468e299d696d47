"""JSON replies."""

from collections.abc import Mapping
from typing import Any

import orjson
from django.http import HttpResponse


class Reply(HttpResponse):
    """`data` as JSON, or no body for None. It does the job of DRF's `Response` without negotiation or templates."""

    def __init__(self, data: Any = None, status: int = 200, headers: Mapping[str, str] | None = None) -> None:
        body = b"" if data is None else orjson.dumps(data, default=str, option=orjson.OPT_UTC_Z)
        super().__init__(body, status=status, headers={"Content-Type": "application/json", **(headers or {})})
        self.data = data
