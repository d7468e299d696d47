"""The request that API views get."""

from typing import Any

from django.http import HttpRequest, QueryDict
from django.utils.functional import cached_property
from rest_framework.request import Request

from tendril.core.auth.callers import Caller
from tendril.core.errors import Invalid
from tendril.core.http import bodies


class ApiRequest(Request):
    """DRF's request with nothing to negotiate: the body is JSON whatever Content-Type says, and `auth` is a Caller."""

    auth: Caller = None  # type: ignore[assignment]  # set before any view but a public one runs
    user = None  # type: ignore[assignment]

    def __init__(self, request: HttpRequest, max_body_bytes: int = bodies.MAX_BYTES) -> None:
        self._request, self._max_body_bytes = request, max_body_bytes
        self.method, self.META = request.method, request.META

    @cached_property
    def stream(self) -> bodies.Body:
        """The body as a file, for a view that takes more than should be held in memory."""
        return bodies.Body(self.META, self._max_body_bytes)

    @cached_property
    def body(self) -> bytes:
        return self.stream.readall()

    @cached_property
    def data(self) -> Any:
        return bodies.parse(self.body)

    @cached_property
    def query_params(self) -> QueryDict:  # type: ignore[override]
        parameters = self._request.GET
        if "%00" in self.META.get("QUERY_STRING", ""):
            for name, values in parameters.lists():
                if "\0" in "".join(values):
                    raise Invalid("INVALID_TEXT", f"The parameter {name} holds a NUL character.", "Remove the %00.")
        return parameters
