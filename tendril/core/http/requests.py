"""The requests that API views get: DRF's, and the fast path's."""

from typing import Any

from django.http import HttpRequest, QueryDict
from django.utils.functional import cached_property
from rest_framework.request import Request

from tendril.core.auth.callers import Caller
from tendril.core.errors import Invalid
from tendril.core.http import bodies, replies


def refuse_nul(parameters: QueryDict) -> None:
    for name, values in parameters.lists():
        if "\0" in "".join(values):
            raise Invalid("INVALID_TEXT", f"The parameter {name} holds a NUL character.", "Remove the %00.")


class LimitedInput:
    """A body within its limit, and parameters that both databases can look for."""

    META: dict[str, Any]
    max_body_bytes = bodies.MAX_BYTES

    @cached_property
    def stream(self) -> bodies.Body:
        """The body as a file, for a view that takes more than should be held in memory."""
        return bodies.Body(self.META, self.max_body_bytes)

    @cached_property
    def query_params(self) -> QueryDict:
        query = self.META.get("QUERY_STRING", "")
        parameters = QueryDict(query.encode("latin-1"))  # WSGI's way to carry bytes
        if "%00" in query:
            refuse_nul(parameters)
        return parameters


class ApiRequest(LimitedInput, Request):  # type: ignore[misc]
    auth: Caller  # None in a public view that is called without a token

    @property
    def content_type(self) -> str:  # type: ignore[override]
        """A view that reads only JSON does so whatever Content-Type says, so that a plain `curl -d` works."""
        only_json = [parser.media_type for parser in self.parsers or ()] == [replies.JSON]
        return replies.JSON if only_json else super().content_type


class FastRequest(LimitedInput):
    """The few parts of DRF's request that the task store uses."""

    auth: Caller

    def __init__(self, environ: dict[str, Any], path: str) -> None:
        self.META, self.path, self.method = environ, path, environ["REQUEST_METHOD"]

    @cached_property
    def data(self) -> Any:
        return bodies.parse(self.stream.readall())


AnyRequest = HttpRequest | Request | FastRequest
