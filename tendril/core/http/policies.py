"""The classes that `REST_FRAMEWORK` in the settings names. The rules that they apply are in `access.py`."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from django.http import HttpResponse
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import Throttled
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.parsers import BaseParser
from rest_framework.permissions import BasePermission
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from tendril.core.auth.callers import Caller
from tendril.core.http import access, bodies, problems, replies


class TokenUser(NamedTuple):
    """`request.user`, with what DRF's own permissions and throttles read. Views use the Caller in `request.auth`."""

    pk: str
    is_staff: bool
    is_authenticated: bool = True


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[TokenUser, Caller] | None:
        caller = access.identify(request)  # an unknown token is no caller, which a public view does not mind
        return (TokenUser(caller.credential, caller.is_admin), caller) if caller else None

    def authenticate_header(self, request: Request) -> str:
        return problems.CHALLENGE


class ScopePermission(BasePermission):
    def has_permission(self, request: Request, view: Any) -> bool:
        access.authorize(request, _caller(request), _rules(view))  # its refusals name what is missing
        return True


class CredentialThrottle(BaseThrottle):
    def allow_request(self, request: Request, view: Any) -> bool:
        access.throttle(request, _caller(request), _rules(view), view.headers)
        return True


class JsonParser(BaseParser):
    media_type = replies.JSON

    def parse(self, stream: Any, media_type: str | None = None, parser_context: Any = None) -> Any:
        return bodies.parse(stream.readall())


class JsonRenderer(BaseRenderer):
    media_type, format, charset = replies.JSON, "json", None

    def render(self, data: Any, accepted_media_type: str | None = None, renderer_context: Any = None) -> bytes:
        return replies.encode(data)


class LenientNegotiation(DefaultContentNegotiation):
    """A view that writes only JSON does so whatever Accept says."""

    def select_renderer(self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: Any = None) -> Any:
        match renderers:
            case [JsonRenderer() as renderer]:
                return renderer, renderer.media_type
        return super().select_renderer(request, renderers, format_suffix)


def exception_handler(error: Exception, context: dict[str, Any]) -> HttpResponse:
    request, task_store = context["request"], _rules(context["view"]).task_store
    response = problems.reply(request, problems.explain_and_log(request, error), task_store=task_store).for_django()
    if isinstance(error, Throttled) and (wait := getattr(error, "wait", None)):
        response["Retry-After"] = math.ceil(wait)
    return response


def _caller(request: Request) -> Caller | None:
    return request.auth if isinstance(request.auth, Caller) else None


def _rules(view: Any) -> access.Rules:
    return view if isinstance(view, access.Rules) else access.Rules()
