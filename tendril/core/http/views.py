"""The base of every API view."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponseBase
from django.http.request import split_domain_port, validate_host
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from tendril.core.auth import agent_repos, callers
from tendril.core.auth.callers import Caller
from tendril.core.errors import Forbidden, Unavailable
from tendril.core.http import bodies, deprecation, limits, problems
from tendril.core.http.replies import Reply
from tendril.core.http.requests import ApiRequest

__all__ = ["ApiRequest", "ApiViewSet", "Reply"]


class ApiViewSet(GenericViewSet):
    """Authenticates, counts and authorises a request, and presents whatever goes wrong.

    A subclass says who may call it. One that says nothing admits only admins.
    """

    resource = ""  # needs the scope <resource>:read for GET, and <resource>:write otherwise
    task_store = False  # admits admin and agent tokens; errors keep their `error` key
    admin_only: bool | Collection[str] = False  # True, or the names of actions
    public = False  # needs no token; `request.auth` may be None
    unthrottled: Collection[str] = ()  # actions that the rate limit neither counts nor refuses
    body_limits: Mapping[str, int] = {}  # bytes by action, where `bodies.MAX_BYTES` does not fit

    request: ApiRequest
    format_kwarg = None

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        reply = self.answer(request)
        return reply.for_django() if isinstance(reply, Reply) else reply

    def answer(self, request: HttpRequest) -> Reply | HttpResponseBase:
        """Stands in for DRF's `dispatch`, which builds its policies anew and negotiates formats on every request."""
        method = str(request.method)
        self.action = action = self.action_map.get("get" if method == "HEAD" else method.lower(), "")
        self.request = ApiRequest(request, self.body_limits.get(action, bodies.MAX_BYTES))
        handler = getattr(self, action) if action else None
        self.headers = {"X-Content-Type-Options": "nosniff", **deprecation.headers_of(handler)}
        try:
            self._admit(request)
            if handler is None:
                self.headers["Allow"] = ", ".join(name.upper() for name in self.action_map if name != "head")
                raise problems.wrong_method(request, self.headers["Allow"])
            reply = handler(self.request, **self.kwargs)
            if isinstance(reply, Response):
                reply = Reply(reply.data, reply.status_code, _own_headers(reply))
        except Exception as error:
            reply = problems.reply(request, problems.explain_and_log(request, error), task_store=self.task_store)
        for name, value in self.headers.items():
            reply.headers[name] = value
        return reply

    def scopes_accepted(self, method: str) -> list[str]:
        """The scopes of which a caller needs one."""
        return [f"{self.resource}:{'read' if method in ('GET', 'HEAD') else 'write'}"] if self.resource else []

    def needs_admin(self) -> bool:
        return self.admin_only if isinstance(self.admin_only, bool) else self.action in self.admin_only

    def _admit(self, request: HttpRequest) -> None:
        scheme, _, token = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        caller = None
        try:
            caller = callers.identify(token) if token else None
        finally:  # a reply says where the limit stands even when the database is down
            self._throttle(caller.credential if caller else f"address:{limits.address(request)}")
        if caller:
            self.request.auth = caller
        if not self.public:
            if not _is_our_name(request.META.get("HTTP_HOST", "localhost"), *settings.ALLOWED_HOSTS):
                raise DisallowedHost
            if caller is None:
                raise _unauthorized(token)
            if self.action and not caller.is_admin:
                self._authorize(caller, str(request.method))
                if not self.task_store:  # which looks them up itself, and goes on without them
                    self.request.auth = _with_repos(caller)
        if "\0" in request.path:
            raise problems.no_route(request)

    def _throttle(self, key: str) -> None:
        counted = self.action not in self.unthrottled
        usage = limits.count("api", key, settings.TENDRIL_RATE_LIMIT, increment=counted)
        refused = counted and usage.exceeded
        self.headers.update(usage.headers(refused=refused))
        if refused:
            raise limits.refusal(usage)

    def _authorize(self, caller: Caller, method: str) -> None:
        accepted = self.scopes_accepted(method)
        if self.needs_admin() or not (accepted or self.task_store):
            raise Forbidden("ADMIN_ONLY", "Only an admin token may do this.", "Send an admin token.")
        if self.task_store:
            if caller.agent_id is None:
                detail = "The task store takes only admin and agent tokens."
                raise Forbidden("AGENT_TOKEN_REQUIRED", detail, "An admin mints one with POST /tokens.")
        elif caller.scopes.isdisjoint(accepted):
            needed = " or ".join(accepted)
            raise Forbidden("INSUFFICIENT_SCOPE", f"This needs the scope {needed}.", "Get a token that has it.")


@lru_cache(maxsize=64)
def _is_our_name(host: str, *names: str) -> bool:
    domain, _ = split_domain_port(host)
    return bool(domain) and validate_host(domain, names)


def _with_repos(caller: Caller) -> Caller:
    resolved, failed = agent_repos.resolve(caller)
    if failed:
        detail = "The agents service did not say which repositories this token may reach."
        raise Unavailable("REPOS_UNAVAILABLE", detail, "Try again, or give the token `repos` of its own.")
    return resolved


def _unauthorized(token: str) -> problems.Unauthorized:
    if token:
        hint = "Refresh it, or ask an admin for a new one."
        return problems.Unauthorized("INVALID_TOKEN", "The token is unknown, expired or revoked.", hint)
    return problems.Unauthorized("UNAUTHORIZED", "This needs a token.", "Send `Authorization: Bearer <token>`.")


def _own_headers(response: Response) -> dict[str, str]:
    return {name: value for name, value in response.items() if name != "Content-Type"}
