"""The WSGI application. It takes API requests straight to their viewsets, and gives the rest to Django.

A bearer-token API has no use for sessions, CSRF, messages or request signals, and they would take most of its time.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from django.core.handlers.wsgi import WSGIHandler, WSGIRequest, get_path_info
from django.db import close_old_connections, connection
from django.urls import URLPattern, URLResolver, get_resolver

from tendril.core.http.replies import Reply
from tendril.core.http.views import ApiViewSet

STATUS_LINES = {status.value: f"{status.value} {status.phrase}" for status in HTTPStatus}


class BareRequest(WSGIRequest):
    """Leaves out the parsing of forms and content types: `ApiRequest` reads the body."""

    def __init__(self, environ: WSGIEnvironment, path: str) -> None:
        self.environ = self.META = environ
        self.path = self.path_info = path
        self.method = environ["REQUEST_METHOD"]


class Gateway:
    def __init__(self) -> None:
        self._django = WSGIHandler()
        self._on_database_server = connection.vendor != "sqlite"
        self._routes: defaultdict[tuple[str, int], list[URLPattern]] = defaultdict(list)
        for route in _api_routes(get_resolver()):
            self._routes[_shape(str(route.pattern))].append(route)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if not path.isascii():
            path = get_path_info(environ)
        relative = path[1:]
        for route in self._routes.get(_shape(relative), ()):
            if match := route.pattern.match(relative):
                return self._serve(route.callback, BareRequest(environ, path), match[2], start_response)
        return self._django(environ, start_response)

    def _serve(
        self, view: Any, request: BareRequest, kwargs: dict[str, Any], start_response: StartResponse
    ) -> Iterable[bytes]:
        viewset = view.cls(action_map=view.actions, kwargs=kwargs, **view.initkwargs)
        reply = viewset.answer(request)
        if self._on_database_server or reply.status_code >= 500:
            close_old_connections()  # drops a broken connection, and gives a pooled one back
        start_response(STATUS_LINES[reply.status_code], list(reply.headers.items()))
        return [reply.content] if type(reply) is Reply else reply


def _api_routes(resolver: URLResolver) -> Iterator[URLPattern]:
    """The routes that spell out their whole path and lead to an ApiViewSet."""
    for entry in resolver.url_patterns:
        if isinstance(entry, URLResolver):
            if not str(entry.pattern):
                yield from _api_routes(entry)
        elif issubclass(getattr(entry.callback, "cls", object), ApiViewSet) and not entry.default_args:
            yield entry


def _shape(path: str) -> tuple[str, int]:
    """What a path shares with the few routes that could match it: its first segment and its depth."""
    return path.partition("/")[0], path.count("/")
