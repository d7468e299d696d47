"""The operations that belong to no app."""

import threading
from functools import cache
from typing import Any

from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.utils import OpenApiParameter, extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.response import Response

from tendril.core import audit_trail
from tendril.core.http import paging
from tendril.core.http.views import ApiRequest, ApiViewSet
from tendril.core.models import Event


class EventSerializer(serializers.ModelSerializer):
    class Meta:
        model = Event
        fields = read_only_fields = ["id", "at", "actor", "subject_type", "subject_id", "action", "detail"]


class EventViewSet(ApiViewSet):
    FILTERS = ("subject_type", "subject_id", "actor")

    def scopes_accepted(self, method: str) -> list[str]:
        return list(audit_trail.SUBJECTS)

    @extend_schema(
        operation_id="listEvents",
        parameters=[
            OpenApiParameter("after", {"type": "integer", "minimum": 0}, description="The last id that you have seen."),
            paging.LIMIT,
            *(OpenApiParameter(name) for name in FILTERS),
        ],
        responses=EventSerializer(many=True),
    )
    def list(self, request: ApiRequest) -> Response:
        """The audit trail, oldest first."""
        wanted = {name: request.query_params[name] for name in self.FILTERS if name in request.query_params}
        cursor, limit = paging.number(request, "after", default=0), paging.limit(request)
        events = audit_trail.after(cursor, request.auth).filter(**wanted)
        return Response([*events.values(*EventSerializer.Meta.fields)[:limit]])


class SchemaViewSet(ApiViewSet):
    public = True
    generating = threading.Lock()  # the generator keeps state on the views

    @extend_schema(exclude=True)
    def retrieve(self, request: ApiRequest) -> Response:
        with self.generating:
            return Response(_schema())


@cache
def _schema() -> dict[str, Any]:
    return SchemaGenerator().get_schema(public=True)


class HealthViewSet(ApiViewSet):
    public = True
    unthrottled = {"retrieve"}

    @extend_schema(
        operation_id="getHealth",
        responses=inline_serializer("Health", {"status": serializers.CharField(), "service": serializers.CharField()}),
    )
    def retrieve(self, request: ApiRequest) -> Response:
        """Answers as long as the web server runs."""
        return Response({"status": "ok", "service": "task-store"})
