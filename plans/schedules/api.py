from django.utils import timezone
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.response import Response

from plans.schedules import queueing, syncing
from plans.schedules.models import Schedule
from tendril.core import versions
from tendril.core.http.validation import valid
from tendril.core.http.views import ApiRequest, ApiViewSet
from worktrees import access
from worktrees.repositories import registry


class ScheduleSerializer(serializers.ModelSerializer):
    repo = serializers.CharField(source="repository.name")
    error = serializers.CharField(allow_blank=True, help_text="Why `next_at` is null, if it is.")
    last_task = serializers.SerializerMethodField()
    last_status = serializers.CharField(allow_null=True, help_text="That task's status.")
    found_nothing = serializers.BooleanField(help_text="True if that task's run found nothing to change.")
    skipped_at = serializers.DateTimeField(allow_null=True, help_text="When it was last due while that task was open.")
    version = serializers.SerializerMethodField()

    class Meta:
        model = Schedule
        fields = (
            *("id", "repo", "name", "cron", "timezone", "title", "description", "error", "next_at"),
            *("last_at", "last_task", "last_status", "found_nothing", "skipped_at", "version"),
        )

    def get_last_task(self, schedule: Schedule) -> str | None:
        return schedule.last_task or None

    def get_version(self, schedule: Schedule) -> str:
        return versions.of(schedule.shown())


class RunScheduleRequestSerializer(serializers.Serializer):
    version = serializers.CharField(required=False, allow_null=True, help_text="Refuse unless it is still this one.")


class ScheduleViewSet(ApiViewSet):
    resource = "plans"

    @extend_schema(
        operation_id="listSchedules", parameters=[OpenApiParameter("repo")], responses=ScheduleSerializer(many=True)
    )
    def list(self, request: ApiRequest) -> Response:
        """The `[schedules]` of the repositories, each with its next and last run."""
        schedules = request.auth.within_reach(Schedule.objects.listed())
        if name := request.query_params.get("repo"):
            schedules = schedules.filter(repository=registry.refreshed(access.choose_repository(name, request.auth)))
        else:
            registry.all_refreshed()
        syncing.sync_all(timezone.now())
        return Response(ScheduleSerializer(schedules, many=True).data)

    @extend_schema(
        operation_id="runSchedule", request=RunScheduleRequestSerializer, responses={201: ScheduleSerializer}
    )
    def run(self, request: ApiRequest, id: int) -> Response:
        """Queue its task now, which becomes `last_task`. While the last one is open, the reply is 409."""
        found = request.auth.within_reach(Schedule.objects.listed()).filter(pk=id)
        if not found.exists():
            raise queueing.not_found()
        asked = valid(RunScheduleRequestSerializer, request.data)
        queueing.run_now(id, request.auth.name, asked.get("version"))
        return Response(ScheduleSerializer(found.get()).data, status=201)
