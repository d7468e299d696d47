"""A small API beside the real one, with one view for each thing that the base offers."""

import io
import json
from datetime import date

from django.db import OperationalError
from django.http import HttpResponse
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.response import Response

from tendril import urls
from tendril.core.http import paging
from tendril.core.http.deprecation import deprecated
from tendril.core.http.fast_path import FastViewSet, Reply
from tendril.core.http.views import ApiViewSet
from tendril.core.models import Event
from tendril.urls import handler400, handler404, handler500  # noqa: F401


class Part(serializers.Serializer):
    size = serializers.IntegerField()


class Thing(serializers.Serializer):
    title = serializers.CharField()
    parts = Part(many=True)


@extend_schema(request=None, responses=dict)
class Things(ApiViewSet):
    resource = "plans"
    admin_only = {"destroy"}
    body_limits = {"count": 5_000_000}

    def list(self, request):
        return Response(
            [*paging.page(request, Event.objects.filter(subject_type="thing").order_by("pk")).values("action")]
        )

    def retrieve(self, request, name):
        return Response({"name": name, "caller": request.auth.name})

    def echo(self, request):
        return Response({"got": request.data})

    def count(self, request):
        return Response({"rows": len(json.load(io.BufferedReader(request.stream)))})

    def validate(self, request):
        Thing(data=request.data).is_valid(raise_exception=True)
        return Response({"valid": True}, status=201, headers={"Location": "/here"})

    def destroy(self, request, name):
        return Response(status=204)

    def text(self, request):
        return HttpResponse("plain", content_type="text/plain")

    def crash(self, request):
        raise RuntimeError("a secret of the server")

    @deprecated(since=date(2027, 1, 1), sunset=date(2027, 7, 1))
    def old(self, request):
        return Response({})


@extend_schema(request=None, responses=dict)
class Queue(FastViewSet):
    unthrottled = {"heartbeat"}

    def list(self, request):
        return Reply({"agent": request.auth.agent_id, "repos": request.auth.repos})

    def heartbeat(self, request):
        return Reply({})


@extend_schema(request=None, responses=dict)
class Forgotten(ApiViewSet):
    def list(self, request):
        return Response({})


def page_without_database(request):
    raise OperationalError("password authentication failed")


urlpatterns = [
    path("api/v1/things", Things.as_view({"get": "list", "post": "echo"})),
    path("api/v1/things/count", Things.as_view({"post": "count"})),
    path("api/v1/things/validate", Things.as_view({"post": "validate"})),
    path("api/v1/things/text", Things.as_view({"get": "text"})),
    path("api/v1/things/crash", Things.as_view({"get": "crash"})),
    path("api/v1/things/old", Things.as_view({"get": "old"})),
    path("api/v1/things/<str:name>", Things.as_view({"get": "retrieve", "delete": "destroy"})),
    path("api/v1/forgotten", Forgotten.as_view({"get": "list"})),
    path("queue", Queue.as_view({"get": "list", "post": "heartbeat"})),
    path("page", page_without_database),
    *urls.urlpatterns,
]
