from drf_spectacular.utils import extend_schema
from rest_framework import serializers

from plans.access import find
from plans.landing import consent
from plans.serializers import PlanSerializer, Text, in_full, valid
from tendril.core.http.views import ApiRequest, ApiViewSet, Reply


class MergePlanRequestSerializer(serializers.Serializer):
    commit = Text(64, optional=True, help_text="The commit that you reviewed. The call fails if the plan has another.")
    despite_comments = serializers.BooleanField(
        default=True, help_text="With false, the call fails with OPEN_COMMENTS if a comment is open."
    )


class MergeViewSet(ApiViewSet):
    resource = "plans"

    @extend_schema(operation_id="mergePlan", request=MergePlanRequestSerializer, responses=PlanSerializer)
    def merge(self, request: ApiRequest, id: str) -> Reply:
        """Put a Completed plan in the merge queue. This is your consent to its commit, protected changes included.

        It passes over the comments that are open now; the reply's `open_comments` and `landing_detail` say so.
        """
        options = valid(MergePlanRequestSerializer, request.data)
        return Reply(in_full(consent.merge(find(id, request.auth), request.auth.name, **options)))
