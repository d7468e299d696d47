"""Adds the console's own pages to the admin site."""

from collections.abc import Callable
from typing import Any

import django.contrib.auth.admin  # noqa: F401  # so that there is something to unregister
from django.contrib import admin
from django.contrib.auth.models import Group, User
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern, path, reverse

from tendril.console import administration, audit, views  # noqa: F401  # the first two register their pages
from tendril.console.people import PeopleAdmin
from tendril.core import events

admin.site.unregister([Group, User])
admin.site.register(User, PeopleAdmin)


def password_change(request: HttpRequest) -> HttpResponse:
    response = admin.site.password_change(request)
    if response.status_code != 302:
        return response
    events.record("user", request.user.get_username(), "password_changed", request.user.get_username())
    return HttpResponseRedirect(reverse("admin:password_change_done"))


def extra_urls() -> list[URLPattern]:
    routes: dict[str, tuple[str, Callable[..., Any]]] = {
        "agents": ("agents/", views.agents_page),
        "charts": ("charts/", views.charts_page),
        "graph": ("tasks/task/graph/", views.graph_page),
        "pulse": ("plans/plan/<str:key>/pulse/", views.pulse),
        "log": ("plans/plan/<str:key>/log/", views.log_page),
        "log_text": ("plans/plan/<str:key>/log.txt", views.log_text),
        "diff_part": ("plans/plan/<str:key>/diff/", views.diff_part),
        "diff_text": ("plans/plan/<str:key>/diff.txt", views.diff_text),
        "own_password": ("password_change/", password_change),
    }
    return [path(route, admin.site.admin_view(view), name=name) for name, (route, view) in routes.items()]


admin.site.extra_urls = extra_urls  # type: ignore[attr-defined]  # Unfold's hook
