from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.response import Response

from plans.troubles.models import Trouble
from tendril.core.http.views import ApiRequest, ApiViewSet


class TroubleSerializer(serializers.ModelSerializer):
    repo = serializers.CharField(source="repository.name")

    class Meta:
        model = Trouble
        fields = ("repo", "topic", "title", "code", "detail", "hint", "since")


class TroubleViewSet(ApiViewSet):
    admin_only = True

    @extend_schema(operation_id="listTroubles", responses=TroubleSerializer(many=True))
    def list(self, request: ApiRequest) -> Response:
        """What is wrong with the repositories' forges, intake and schedules, oldest first."""
        return Response(TroubleSerializer(request.auth.within_reach(Trouble.objects.shown()), many=True).data)
