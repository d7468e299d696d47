from django.db.models import Prefetch, Q
from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.response import Response

from tendril.core.auth.callers import Caller
from tendril.core.errors import NotFound
from tendril.core.http import paging
from tendril.core.http.views import ApiRequest, ApiViewSet
from verification.models import Artifact, GateResult, Report, Screenshot

FILTERS = {"plan_id": "subject", "repo": "repository__name", "commit": "commit", "tree": "tree", "trigger": "trigger"}
BULKY = ("output", "excerpt", "failed_tests")


class ScreenshotSerializer(serializers.ModelSerializer):
    class Meta:
        model = Screenshot
        fields = ("page", "viewport", "before", "after", "difference", "changed_pixels", "accepted_by")


class GateResultSerializer(serializers.ModelSerializer):
    success = serializers.BooleanField()

    class Meta:
        model = GateResult
        fields: tuple[str, ...] = (*GateResult.RESULT_FIELDS, "flaky_tests", "test_counts")


class GateResultDetailSerializer(GateResultSerializer):
    screenshots = ScreenshotSerializer(many=True)

    class Meta(GateResultSerializer.Meta):
        fields = (*GateResultSerializer.Meta.fields, "command", *BULKY, "screenshots")


class ReportSerializer(serializers.ModelSerializer):
    plan_id = serializers.CharField(source="subject")
    repo = serializers.CharField(source="repository.name")
    gates = GateResultSerializer(many=True)

    class Meta:
        model = Report
        fields: tuple[str, ...] = (
            *("id", "plan_id", "repo", "success", "commit", "tree", "base_commit", "carries", "attempt", "trigger"),
            *("suite", "seconds", "created_at", "gates"),
        )


class ReportDetailSerializer(ReportSerializer):
    gates = GateResultDetailSerializer(many=True)
    doubts = serializers.ListField(child=serializers.CharField())

    class Meta(ReportSerializer.Meta):
        fields = (*ReportSerializer.Meta.fields, "doubts", "uncovered")


class ReportViewSet(ApiViewSet):
    resource = "plans"

    @extend_schema(
        operation_id="listVerifications",
        summary="List gate reports, newest first",
        parameters=[*paging.PARAMETERS, *(OpenApiParameter(name, str) for name in FILTERS)],
        responses=ReportSerializer(many=True),
    )
    def list(self, request: ApiRequest) -> Response:
        wanted = {field: request.query_params[name] for name, field in FILTERS.items() if name in request.query_params}
        reports = (
            request.auth.within_reach(Report.objects.filter(**wanted)).select_related("repository").order_by("-id")
        )
        reports = reports.prefetch_related(Prefetch("gates", GateResult.objects.defer(*BULKY)))
        return Response(ReportSerializer(paging.page(request, reports), many=True).data)

    @extend_schema(operation_id="getVerification", summary="Get a gate report", responses=ReportDetailSerializer)
    def retrieve(self, request: ApiRequest, id: str) -> Response:
        report = request.auth.within_reach(Report.objects.filter(pk=id)).prefetch_related("gates__screenshots").first()
        if not report:
            raise NotFound(
                "VERIFICATION_NOT_FOUND", "There is no such report.", "GET /api/v1/verifications lists them."
            )
        self.check_object_permissions(request, report)
        return Response(ReportDetailSerializer(report).data)

    @extend_schema(
        operation_id="getScreenshot",
        summary="Get a report's before, after or difference image",
        responses={(200, "image/png"): OpenApiTypes.BINARY},
    )
    def image(self, request: ApiRequest, digest: str) -> HttpResponse:
        artifact = Artifact.objects.filter(pk=digest).first()
        if not artifact or bytes(artifact.content[:4]) != b"\x89PNG" or not _reaches_image(request.auth, digest):
            raise NotFound("SCREENSHOT_NOT_FOUND", "There is no such image.", "A report's `screenshots` name theirs.")
        return HttpResponse(artifact.content, content_type="image/png")


def _reaches_image(caller: Caller, digest: str) -> bool:
    """An image is stored once, and belongs to every repository that has a report which shows it."""
    showing = Screenshot.objects.filter(Q(before=digest) | Q(after=digest) | Q(difference=digest))
    return caller.repos is None or caller.within_reach(showing, "gate__report__repository__name").exists()
