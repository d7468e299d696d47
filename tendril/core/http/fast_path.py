"""The task store's way around DRF's dispatch, which takes longer than a claim or a heartbeat does.

It applies the rules of `access.py` directly. Its views are viewsets only so that the schema describes them, and one
that asks for anything else of DRF is refused when the URLs load.
"""

from collections.abc import Iterator
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest, HttpResponse
from rest_framework.viewsets import GenericViewSet, ViewSet

from tendril.core.http import access, policies, problems, replies
from tendril.core.http.replies import Reply
from tendril.core.http.requests import FastRequest

__all__ = ["FastRequest", "FastViewSet", "Reply"]

# What `answer` does the work of. The views inherit these from the settings.
POLICIES = {
    "authentication_classes": [policies.BearerAuthentication],
    "permission_classes": [policies.ScopePermission],
    "throttle_classes": [policies.CredentialThrottle],
    "parser_classes": [policies.JsonParser],
    "renderer_classes": [policies.JsonRenderer],
    "versioning_class": None,
}
DESCRIPTIVE = {"schema", "name", "description", "suffix", "detail", "basename"}  # these do nothing to a request
DRF_NAMES = {*dir(GenericViewSet), *GenericViewSet.http_method_names, "throttle_scope"} - DESCRIPTIVE


class FastViewSet(access.Rules, ViewSet):  # type: ignore[misc]
    task_store = True

    request: FastRequest  # type: ignore[assignment]

    @classmethod
    def as_view(cls, actions: Any = None, **initkwargs: Any) -> Any:
        if ignored := sorted({*_ignored(cls, actions or {}, initkwargs)}):
            raise ImproperlyConfigured(
                f"{cls.__name__} is on the task store's fast path, which would ignore its {', '.join(ignored)}. "
                "Use the attributes of `access.Rules`, or derive the view from ApiViewSet."
            )
        view: Any = super().as_view(actions, **initkwargs)
        view.undecorated = view  # a decorator copies this, which tells the gateway not to go around it
        return view

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return self.answer(FastRequest(request.META, request.path), kwargs).for_django()

    def answer(self, request: FastRequest, kwargs: dict[str, Any]) -> Reply:
        self.request = request
        self.action = action = self.action_map.get("get" if request.method == "HEAD" else request.method.lower())
        handler: Any = getattr(self, action) if action else None
        request.max_body_bytes = self.body_limit()
        headers = replies.standard_headers(handler)
        try:
            self._admit(request, headers)
            reply = handler(request, **kwargs)
        except Exception as error:
            reply = problems.reply(request, problems.explain_and_log(request, error), task_store=self.task_store)
        reply.headers.update(headers)
        return reply

    def _admit(self, request: FastRequest, headers: dict[str, str]) -> None:
        caller: Any = None
        try:
            request.auth = caller = access.identify(request)  # type: ignore[assignment]
        finally:  # a reply says where the limit stands even when the database is down
            access.throttle(request, caller, self, headers)
        access.check_host(request, self)
        access.authorize(request, caller, self)
        access.check_route(request, self, self.action_map, headers)


def _ignored(viewset: type[FastViewSet], actions: dict[str, str], initkwargs: dict[str, Any]) -> Iterator[str]:
    """The DRF attributes and hooks that a view sets: in a class, a route, a decorator or the settings."""
    names = {*initkwargs}
    for ancestor in viewset.__mro__:
        if ancestor not in FastViewSet.__mro__:
            names.update(vars(ancestor))
    for action in actions.values():
        handler = getattr(viewset, action)
        names.update(vars(handler), getattr(handler, "kwargs", ()))
    yield from (name for name in names & DRF_NAMES if not name.startswith("__"))
    yield from (name for name, applied in POLICIES.items() if getattr(viewset, name) != applied)
    if viewset.settings.EXCEPTION_HANDLER is not policies.exception_handler:
        yield "EXCEPTION_HANDLER"
