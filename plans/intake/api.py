from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.response import Response

from plans.intake import by_hand
from tendril.core.http.validation import valid
from tendril.core.http.views import ApiRequest, ApiViewSet


class TakeIssueSerializer(serializers.Serializer):
    url = serializers.CharField(max_length=2000, help_text="Of an open issue of a registered repository.")


class TakenIssueSerializer(serializers.Serializer):
    task = serializers.CharField(source="pk", help_text="The id of its task.")
    url = serializers.CharField(source="issue")


class IssueViewSet(ApiViewSet):
    admin_only = True

    @extend_schema(operation_id="takeIssue", request=TakeIssueSerializer, responses=TakenIssueSerializer)
    def create(self, request: ApiRequest) -> Response:
        """Make an issue a task, as its label would. Asking again gives the same task."""
        asked = valid(TakeIssueSerializer, request.data)
        task = by_hand.take(asked["url"], request.auth.name)
        return Response(TakenIssueSerializer(task).data)
