"""`GET /api/v1/digest`. It is here because what waits is the inbox."""

from datetime import timedelta

from django.utils import timezone
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.response import Response

from tasks.validation import read_time
from tendril.console import digest, inbox
from tendril.core.errors import Invalid
from tendril.core.http.views import ApiRequest, ApiViewSet

SINCE = OpenApiParameter("since", OpenApiTypes.DATETIME, description="Default: 24 hours ago. With no offset it is UTC.")


class DigestPlanSerializer(serializers.Serializer):
    id = serializers.CharField()
    slug = serializers.CharField()
    title = serializers.CharField()
    repo = serializers.CharField()
    task = serializers.CharField(allow_null=True)
    commit = serializers.CharField(allow_null=True, help_text="Of a landed plan, the commit on the base.")


class DigestItemSerializer(serializers.Serializer):
    kind = serializers.ChoiceField(inbox.Kind.values)
    label = serializers.CharField()  # type: ignore[assignment]
    title = serializers.CharField()
    reason = serializers.CharField()
    repo = serializers.CharField(allow_null=True)
    task = serializers.CharField(allow_null=True)
    since = serializers.DateTimeField()
    url = serializers.CharField(help_text="Its page in the console.")
    plans = DigestPlanSerializer(many=True, help_text="The plans that it is about, parents first.")


class DigestSerializer(serializers.Serializer):
    headline = serializers.CharField()
    counts = serializers.DictField(
        child=serializers.IntegerField(), help_text=f"Of each list, which holds {digest.MOST_LISTED}, and `running`."
    )
    cost_usd = serializers.FloatField(allow_null=True, help_text="Null if no agent reported any.")
    cost_is_estimate = serializers.BooleanField(help_text="Whether some of that comes from list prices.")
    landed = DigestPlanSerializer(many=True)
    pull_requests = DigestPlanSerializer(many=True, help_text="The plans whose pull request is open now.")
    waiting = DigestItemSerializer(many=True, help_text="The inbox now. Only an admin gets its tasks and pauses.")
    failed = DigestItemSerializer(many=True, help_text="The plans that have failed since, and still need a person.")


class DigestViewSet(ApiViewSet):
    resource = "plans"

    @extend_schema(operation_id="getDigest", parameters=[SINCE], responses=DigestSerializer)
    def retrieve(self, request: ApiRequest) -> Response:
        """Say what landed, what waits, what failed and what it cost."""
        asked = request.query_params.get("since")
        try:
            since = timezone.now() - timedelta(days=1) if asked is None else read_time(asked)
        except ValueError as error:
            raise Invalid("INVALID_PARAMETER", f"since: {error}.", "In an address, write + as %2B.") from None
        return Response(digest.of(since, request.auth))
