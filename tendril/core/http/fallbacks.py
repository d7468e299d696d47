"""What answers when no API view does: a problem for programs, and a page for browsers."""

import sys
from typing import Any, NoReturn

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.template.loader import render_to_string
from django.views import defaults

from tendril.core.errors import DomainError
from tendril.core.http import problems
from tendril.core.http.views import ApiViewSet


class NoRoute(ApiViewSet):
    """Makes a request for an unknown path count against the rate limit like any other."""

    public = True

    def http_method_not_allowed(self, request: Any, *args: Any, **kwargs: Any) -> NoReturn:
        raise problems.no_route(request)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponseBase:
    if _wants_page(request):
        return defaults.page_not_found(request, exception)
    actions = {str(request.method).lower(): "http_method_not_allowed"}  # whatever the method, it is a 404
    return NoRoute(action_map=actions, task_store=_may_be_task_store(request)).dispatch(request)


def refused(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _present(request, problems.explain(request, exception))


def failed(request: HttpRequest) -> HttpResponse:
    return _present(request, problems.explain(request, sys.exception()))


def _present(request: HttpRequest, error: DomainError) -> HttpResponse:
    if _wants_page(request):
        # Without the request, so that nothing reaches for a session in a database that may be down.
        return HttpResponse(render_to_string("core/problem.html", {"error": error}), status=error.status)
    return problems.reply(request, error, task_store=_may_be_task_store(request)).for_django()


def _wants_page(request: HttpRequest) -> bool:
    return "text/html" in request.META.get("HTTP_ACCEPT", "") and not request.path.startswith("/api/")


def _may_be_task_store(request: HttpRequest) -> bool:
    return not request.path.startswith("/api/")
