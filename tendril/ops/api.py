"""What a load balancer and Prometheus ask."""

import hmac

from django.conf import settings
from django.http import HttpResponse
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.response import Response

from tendril.core.errors import Forbidden
from tendril.core.http import access
from tendril.core.http.problems import Unauthorized
from tendril.core.http.views import ApiRequest, ApiViewSet
from tendril.ops import capacity


class ReadinessViewSet(ApiViewSet):
    public = True
    unthrottled = {"retrieve"}

    @extend_schema(
        operation_id="getReadiness",
        responses=inline_serializer(
            "Readiness",
            {
                "status": serializers.CharField(),
                "workers": serializers.IntegerField(),
                "agent_slots": serializers.IntegerField(),
            },
        ),
    )
    def retrieve(self, request: ApiRequest) -> Response:
        """Answers 200 while the database does, and 503 otherwise. The APIs need neither Redis nor a worker."""
        return Response({"status": "ready", **capacity.present()._asdict()})


class MetricsViewSet(ApiViewSet):
    public = True  # the metrics token opens nothing else, so it is no caller

    @extend_schema(exclude=True)
    def retrieve(self, request: ApiRequest) -> HttpResponse:
        from tendril.ops import metrics

        hint = "Send TENDRIL_METRICS_TOKEN or an admin token as `Authorization: Bearer <token>`."
        if request.auth and not request.auth.is_admin:
            raise Forbidden("ADMIN_ONLY", "This token may not read the metrics.", hint)
        if not request.auth and not _has_metrics_token(request):
            raise Unauthorized("UNAUTHORIZED", "The metrics need a token.", hint)
        return HttpResponse(metrics.text(), content_type=metrics.CONTENT_TYPE)


def _has_metrics_token(request: ApiRequest) -> bool:
    expected = settings.TENDRIL_METRICS_TOKEN
    return bool(expected) and hmac.compare_digest(access.bearer_token(request).encode(), expected.encode())
