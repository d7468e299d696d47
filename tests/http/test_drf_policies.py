"""DRF's attributes take effect under /api/v1, and the task store's fast path refuses those that it would ignore."""

from functools import wraps

import httpx2
import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db import OperationalError
from django.http import HttpResponse
from django.urls import get_resolver, path
from rest_framework import authentication, decorators, parsers, permissions, renderers, throttling
from rest_framework.response import Response
from rest_framework.views import APIView

from plans.api import PlanViewSet
from tasks.api.tasks import TaskViewSet
from tendril.core.auth import callers
from tendril.core.http.fast_path import FastViewSet
from tendril.core.http.gateway import Gateway
from tendril.core.http.views import ApiViewSet
from tests.http import sample

PLANS, THINGS = "/api/v1/plans", "/api/v1/things"


class DenyAll(permissions.BasePermission):
    def has_permission(self, request, view):
        return False


class DenyEachObject(permissions.BasePermission):
    def has_object_permission(self, request, view, obj):
        return False


class Everybody(authentication.BaseAuthentication):
    def authenticate(self, request):
        return "anybody", callers.ADMIN


class TooBusy(throttling.BaseThrottle):
    def allow_request(self, request, view):
        return False

    def wait(self):
        return 7


@pytest.mark.parametrize(
    ("attribute", "classes", "status", "code"),
    [
        ("permission_classes", [DenyAll], 403, "PERMISSION_DENIED"),
        ("authentication_classes", [], 401, "INVALID_TOKEN"),
        ("throttle_classes", [TooBusy], 429, "THROTTLED"),
    ],
)
def test_a_policy_on_the_plan_viewset_takes_effect(web, api, monkeypatch, attribute, classes, status, code):
    assert web.get(PLANS).status_code == 200
    monkeypatch.setattr(PlanViewSet, attribute, classes)
    for reply in (web.get(PLANS), web.post(f"{PLANS}/any/merge"), api.get(PLANS)):
        assert (reply.status_code, reply.json()["code"]) == (status, code)
        assert reply.headers.get("Retry-After") == ("7" if status == 429 else None)


def test_another_authentication_class_lets_its_callers_in(bearing, monkeypatch):
    monkeypatch.setattr(PlanViewSet, "authentication_classes", [Everybody])
    assert bearing().get(PLANS).json() == []


def test_drfs_own_permissions_know_our_callers(web, web_for, bearing, monkeypatch):
    clients = web, web_for(scopes=["plans:read"]), bearing()
    monkeypatch.setattr(PlanViewSet, "permission_classes", [permissions.IsAuthenticated & permissions.IsAdminUser])
    assert [client.get(PLANS).status_code for client in clients] == [200, 403, 401]


def test_an_object_permission_takes_effect(make_factory, monkeypatch):
    factory = make_factory()
    plan = factory.create("Add a cart")
    monkeypatch.setattr(PlanViewSet, "permission_classes", [DenyEachObject])
    assert factory.api.get(f"{PLANS}/{plan['id']}").status_code == 403


def test_other_parsers_and_renderers_take_effect(web, monkeypatch):
    monkeypatch.setattr(sample.Things, "parser_classes", [parsers.FormParser])
    monkeypatch.setattr(sample.Things, "renderer_classes", [renderers.JSONRenderer])
    assert web.post(THINGS, data={"a": "1"}).json() == {"got": {"a": "1"}}
    assert web.post(THINGS, json={}).status_code == 415
    assert web.get(THINGS, headers={"Accept": "text/csv"}).status_code == 406


def test_a_plain_drf_view_admits_only_admins(web, web_for, bearing, monkeypatch):
    class Plain(APIView):
        def get(self, request):
            return Response({})

    monkeypatch.setattr(get_resolver(), "url_patterns", [path("plain", Plain.as_view())])
    clients = web, web_for(agent_id="a", scopes=["plans:read"]), bearing()
    assert [client.get("/plain").status_code for client in clients] == [200, 403, 401]


def test_refused_requests_count_against_the_limit(web_for, bearing, settings):
    settings.TENDRIL_RATE_LIMIT = "2/9999d"
    for client, refusal in ((bearing("wrong"), 401), (web_for(scopes=[]), 403)):
        assert [client.get(PLANS).status_code for _ in range(3)] == [refusal, refusal, 429]


def test_a_database_that_is_down_is_asked_once(web, monkeypatch):
    asked = []

    def identify(token):
        asked.append(token)
        raise OperationalError("gone")

    monkeypatch.setattr(callers, "identify", identify)
    reply = web.get(PLANS)
    assert (reply.status_code, len(asked)) == (503, 1)
    assert "RateLimit-Remaining" in reply.headers


def test_data_that_cannot_be_rendered_is_a_problem(web, monkeypatch):
    monkeypatch.setattr(PlanViewSet, "list", lambda self, request: Response(2**70))
    assert web.get(PLANS).json()["code"] == "INTERNAL_ERROR"


def test_a_malformed_content_type_is_passed_over(web):
    assert web.post(THINGS, content=b"1", headers={"Content-Type": "a/b; x*=none''%41"}).json() == {"got": 1}


def test_only_the_task_store_is_on_the_fast_path():
    for included in get_resolver().url_patterns:
        for route in getattr(included, "url_patterns", ()):
            if viewset := getattr(getattr(route, "callback", None), "cls", None):
                in_task_store = str(route.pattern).split("/")[0] in ("tasks", "prs", "tokens")
                assert issubclass(viewset, FastViewSet) == in_task_store, route
    assert ApiViewSet.dispatch is APIView.dispatch


@pytest.mark.parametrize(
    "name",
    [
        *("permission_classes", "authentication_classes", "throttle_classes", "throttle_scope", "parser_classes"),
        *("renderer_classes", "pagination_class", "filter_backends", "http_method_names", "get_queryset"),
        *("initial", "dispatch", "get_permissions", "handle_exception", "finalize_response", "options", "post"),
    ],
)
def test_the_fast_path_refuses_an_attribute_or_hook(name):
    mixin = type("Mixin", (), {name: []})
    for viewset in (type("Own", (TaskViewSet,), {name: []}), type("Mixed", (mixin, TaskViewSet), {})):
        with pytest.raises(ImproperlyConfigured, match=f"would ignore its {name}"):
            viewset.as_view({"get": "retrieve"})


def test_the_fast_path_refuses_a_policy_wherever_it_is_set(monkeypatch):
    class Decorated(TaskViewSet):
        @decorators.action(detail=False, permission_classes=[DenyAll])
        def guarded(self, request): ...

    with pytest.raises(ImproperlyConfigured, match="permission_classes"):
        Decorated.as_view({"get": "guarded"})
    with pytest.raises(ImproperlyConfigured, match="throttle_classes"):
        TaskViewSet.as_view({"get": "retrieve"}, throttle_classes=[TooBusy])
    monkeypatch.setattr(APIView, "permission_classes", [DenyAll])  # as a default in the settings would
    with pytest.raises(ImproperlyConfigured, match="permission_classes"):
        TaskViewSet.as_view({"get": "retrieve"})


def test_the_fast_path_does_not_go_around_a_decorator(transport, monkeypatch):
    closed = wraps(TaskViewSet.as_view({"get": "list_page"}))(lambda request: HttpResponse(status=410))
    monkeypatch.setattr(get_resolver(), "url_patterns", [path("tasks", closed)])
    client = httpx2.Client(transport=httpx2.WSGITransport(Gateway()))
    assert client.get("http://localhost/tasks").status_code == 410
