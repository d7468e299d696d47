"""The operations that belong to no app."""

from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers

from tendril.core.http.views import ApiRequest, ApiViewSet, Reply


class HealthViewSet(ApiViewSet):
    public = True
    unthrottled = {"retrieve"}

    @extend_schema(
        operation_id="getHealth",
        responses=inline_serializer("Health", {"status": serializers.CharField(), "service": serializers.CharField()}),
    )
    def retrieve(self, request: ApiRequest) -> Reply:
        """Answers as long as the web server runs."""
        return Reply({"status": "ok", "service": "task-store"})
