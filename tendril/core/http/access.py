"""Who may call an API view, and how often. DRF's policy classes and the task store's fast path both apply these."""

from collections.abc import Collection, Mapping
from functools import lru_cache

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.http.request import split_domain_port, validate_host

from tendril.core.auth import callers
from tendril.core.auth.callers import Caller
from tendril.core.errors import Forbidden
from tendril.core.http import bodies, limits, problems
from tendril.core.http.requests import AnyRequest


class Rules:
    """What a view says about its callers. One that says nothing admits only admins."""

    resource = ""  # needs the scope <resource>:read for GET, and <resource>:write otherwise
    task_store = False  # admits admin and agent tokens; errors keep their `error` key
    admin_only: bool | Collection[str] = False  # True, or the names of actions
    public = False  # needs no token; `request.auth` may be None
    unthrottled: Collection[str] = ()  # actions that the rate limit neither counts nor refuses
    body_limits: Mapping[str, int] = {}  # bytes by action, where `bodies.MAX_BYTES` does not fit

    action: str | None = "unnamed"  # None: the path does not take the request's method

    def scopes_accepted(self, method: str) -> list[str]:
        """The scopes of which a caller needs one."""
        return [f"{self.resource}:{'read' if method in ('GET', 'HEAD') else 'write'}"] if self.resource else []

    def needs_admin(self) -> bool:
        return self.admin_only if isinstance(self.admin_only, bool) else self.action in self.admin_only

    def body_limit(self) -> int:
        return self.body_limits.get(self.action or "", bodies.MAX_BYTES)


def bearer_token(request: AnyRequest) -> str:
    scheme, _, token = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def identify(request: AnyRequest) -> Caller | None:
    token = bearer_token(request)
    return callers.identify(token) if token else None


def throttle(request: AnyRequest, caller: Caller | None, rules: Rules, reply_headers: dict[str, str]) -> None:
    """Count the request, say in the reply's headers where the limit stands, and refuse if it is used up."""
    key = caller.credential if caller else f"address:{limits.address(request)}"
    counted = rules.action not in rules.unthrottled
    usage = limits.count("api", key, settings.TENDRIL_RATE_LIMIT, increment=counted)
    refused = counted and usage.exceeded
    reply_headers.update(usage.headers(refused=refused))
    if refused:
        raise limits.refusal(usage)


def check_host(request: AnyRequest, rules: Rules) -> None:
    """Probes call the public views by whatever address they have."""
    if not rules.public and not _is_our_name(request.META.get("HTTP_HOST", "localhost"), *settings.ALLOWED_HOSTS):
        raise DisallowedHost


def authorize(request: AnyRequest, caller: Caller | None, rules: Rules) -> None:
    if rules.public:
        return
    if caller is None:
        raise _unauthorized(bearer_token(request))
    if caller.is_admin or rules.action is None:  # `check_route` refuses a request that has no action
        return
    accepted = rules.scopes_accepted(str(request.method))
    if rules.needs_admin() or not (accepted or rules.task_store):
        raise Forbidden("ADMIN_ONLY", "Only an admin token may do this.", "Send an admin token.")
    if rules.task_store:
        if caller.agent_id is None:
            detail = "The task store takes only admin and agent tokens."
            raise Forbidden("AGENT_TOKEN_REQUIRED", detail, "An admin mints one with POST /tokens.")
    elif caller.scopes.isdisjoint(accepted):
        needed = " or ".join(accepted)
        raise Forbidden("INSUFFICIENT_SCOPE", f"This needs the scope {needed}.", "Get a token that has it.")


def check_route(request: AnyRequest, rules: Rules, methods: Collection[str], reply_headers: dict[str, str]) -> None:
    """Refuse a path that can name no row, and a method that the path does not take."""
    if "\0" in request.path:
        raise problems.no_route(request)
    if rules.action is None:
        reply_headers["Allow"] = ", ".join(method.upper() for method in methods if method != "head")
        raise problems.wrong_method(request, reply_headers["Allow"])


@lru_cache(maxsize=64)
def _is_our_name(host: str, *names: str) -> bool:
    domain, _ = split_domain_port(host)
    return bool(domain) and validate_host(domain, names)


def _unauthorized(token: str) -> problems.Unauthorized:
    if token:
        hint = "Refresh it, or ask an admin for a new one."
        return problems.Unauthorized("INVALID_TOKEN", "The token is unknown, expired or revoked.", hint)
    return problems.Unauthorized("UNAUTHORIZED", "This needs a token.", "Send `Authorization: Bearer <token>`.")
