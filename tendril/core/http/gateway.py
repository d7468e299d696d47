"""The WSGI application. It takes API requests straight to their views, and gives the rest to Django.

The middleware is the console's: a bearer-token API has no use for sessions, CSRF or messages.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from django.core.handlers.wsgi import WSGIHandler, WSGIRequest, get_path_info
from django.db import close_old_connections, connection
from django.urls import URLPattern, URLResolver, get_resolver

from tendril.core.http import access
from tendril.core.http.requests import FastRequest

STATUS_LINES = {status.value: f"{status.value} {status.phrase}" for status in HTTPStatus}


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
                return self._send(_call(route.callback, environ, path, match[2]), start_response)
        return self._django(environ, start_response)

    def _send(self, reply: Any, start_response: StartResponse) -> Iterable[bytes]:
        if self._on_database_server or reply.status_code >= 500:
            close_old_connections()  # drops a broken connection, and gives a pooled one back
        start_response(STATUS_LINES[reply.status_code], list(reply.headers.items()))
        return reply if reply.streaming else [reply.content]


def _call(view: Any, environ: WSGIEnvironment, path: str, kwargs: dict[str, Any]) -> Any:
    if vars(view).get("undecorated") == view:  # see `FastViewSet.as_view`
        return view.cls(action_map=view.actions, **view.initkwargs).answer(FastRequest(environ, path), kwargs)
    # Django would act on the charset that it names, and fail on a malformed one. That is for the view's parser.
    content_type = environ.pop("CONTENT_TYPE", "")
    request = WSGIRequest(environ)
    request.META["CONTENT_TYPE"] = content_type
    return view(request, **kwargs)


def _api_routes(resolver: URLResolver) -> Iterator[URLPattern]:
    """The routes that spell out their whole path and lead to one of our API views."""
    for entry in resolver.url_patterns:
        if isinstance(entry, URLResolver):
            if not str(entry.pattern):
                yield from _api_routes(entry)
        elif issubclass(getattr(entry.callback, "cls", object), access.Rules) and not entry.default_args:
            yield entry


def _shape(path: str) -> tuple[str, int]:
    """What a path shares with the few routes that could match it: its first segment and its depth."""
    return path.partition("/")[0], path.count("/")
