"""The base of every API view but the task store's. DRF dispatches it, with the classes in `policies.py`."""

from typing import Any

from django.http import HttpRequest
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ViewSet

from tendril.core.auth import agent_repos
from tendril.core.auth.callers import Caller
from tendril.core.errors import Unavailable
from tendril.core.http import access, replies
from tendril.core.http.policies import LenientNegotiation
from tendril.core.http.requests import ApiRequest

__all__ = ["ApiRequest", "ApiViewSet"]


class ApiViewSet(access.Rules, ViewSet):  # type: ignore[misc]
    """A subclass says who may call it with the attributes of `access.Rules`, or with DRF's own."""

    content_negotiation_class: Any = LenientNegotiation
    metadata_class = None  # the schema describes the API, so OPTIONS is answered with 405

    request: ApiRequest

    def initialize_request(self, request: HttpRequest, *args: Any, **kwargs: Any) -> ApiRequest:
        method = str(request.method).lower()
        self.action = self.action_map.get(method)
        if method == "options" and self.metadata_class:
            self.action = "metadata"
        negotiator, context = self.get_content_negotiator(), self.get_parser_context(request)
        api_request = ApiRequest(request, self.get_parsers(), self.get_authenticators(), negotiator, context)
        api_request.max_body_bytes = self.body_limit()
        return api_request

    @property
    def default_response_headers(self) -> dict[str, str]:
        headers = replies.standard_headers(getattr(self, self.action or "", None))
        return headers | {"Vary": "Accept"} if len(self.renderer_classes) > 1 else headers

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if self.action and not self.public and isinstance(request.auth, Caller):
            request.auth = _with_repos(request.auth)
        access.check_route(request, self, self.action_map, self.headers)

    def perform_authentication(self, request: Any) -> None:
        """Throttle at once. DRF does it after the permissions, so that guessing at tokens would go uncounted."""
        try:
            super().perform_authentication(request)
        except Exception:
            request.user = request.auth = None  # or DRF would ask a database that is down again
            raise
        finally:
            super().check_throttles(request)
        access.check_host(request, self)

    def check_throttles(self, request: Request) -> None:
        """`perform_authentication` has done it."""

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        """Render here, so that data which cannot be rendered is a problem like any other."""
        response = super().finalize_response(request, response, *args, **kwargs)
        if isinstance(response, Response):
            try:
                response.render()
            except Exception as error:
                return super().finalize_response(request, self.handle_exception(error), *args, **kwargs)
            response.setdefault("Content-Type", replies.JSON)  # also without a body, as from the task store
        return response


def _with_repos(caller: Caller) -> Caller:
    resolved, failed = agent_repos.resolve(caller)
    if failed:
        detail = "The agents service did not say which repositories this token may reach."
        raise Unavailable("REPOS_UNAVAILABLE", detail, "Try again, or give the token `repos` of its own.")
    return resolved
