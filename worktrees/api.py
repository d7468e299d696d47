from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.response import Response

from tendril.core.errors import Invalid
from tendril.core.http.validation import valid
from tendril.core.http.views import ApiRequest, ApiViewSet
from worktrees import access
from worktrees.git import sources
from worktrees.models import Repository, SavedWork, Worktree
from worktrees.on_request import inspection, managing
from worktrees.repositories import moving, registry

TRUTH = {"true": True, "1": True, "false": False, "0": False}


class Text(serializers.CharField):
    """Taken as it is sent: neither trimmed nor made from a number."""

    def to_internal_value(self, data: object) -> str:
        return data if isinstance(data, str) else self.fail("invalid")


class WorktreeSerializer(serializers.ModelSerializer):
    repo = serializers.CharField(source="repository.name")
    clean = serializers.BooleanField(source="is_clean", help_text="True when it has no uncommitted change.")
    reachable = serializers.BooleanField(help_text="False when its host did not answer; `clean` is then as last seen.")
    notes = serializers.ListField(child=serializers.CharField(), help_text="On creation: what it goes without.")

    class Meta:
        model = Worktree
        fields = ("id", "path", "branch", "clean", "repo", "host", "purpose", "reachable", "notes", "created_at")
        extra_kwargs = {"branch": {"required": True}}


class CreateWorktreeRequestSerializer(serializers.Serializer):
    branch = Text(help_text="Checked out as it is if it exists, and otherwise started at `base_ref`.")
    base_ref = Text(default="HEAD", max_length=1000)
    repo = Text(required=False, allow_null=True, help_text="Needed only when several repositories are registered.")


class SavedWorkSerializer(serializers.ModelSerializer):
    restore_command = serializers.CharField()

    class Meta:
        model = SavedWork
        fields = ("ref", "commit", "host", "restore_command")


class RemovedWorktreeSerializer(serializers.Serializer):
    id = serializers.CharField()
    saved = SavedWorkSerializer(many=True)


class RepositorySerializer(serializers.ModelSerializer):
    state = serializers.ChoiceField(Repository.State.choices)
    config = serializers.JSONField(source="effective_config")

    class Meta:
        model = Repository
        fields = (
            *("id", "name", "source", "state", "out_of_reach", "base_branch", "base_commit"),
            *("config", "config_error", "note", "created_at"),
        )


class RegisterRepositoryRequestSerializer(serializers.Serializer):
    source = Text(max_length=sources.MAX_LENGTH, help_text="A path on the server, or a git URL.")  # type: ignore[assignment]


class WorktreeViewSet(ApiViewSet):
    resource = "worktrees"

    @extend_schema(
        operation_id="listWorktrees",
        parameters=[OpenApiParameter("clean", bool)],
        responses=WorktreeSerializer(many=True),
    )
    def list(self, request: ApiRequest) -> Response:
        """The worktrees made on request, and those in which an agent is working."""
        wanted = TRUTH.get(request.GET.get("clean", "").lower())
        rows = [row for row in inspection.survey() if request.auth.reaches(row.repository.name)]
        return Response(WorktreeSerializer([row for row in rows if wanted in (None, row.is_clean)], many=True).data)

    @extend_schema(
        operation_id="createWorktree", request=CreateWorktreeRequestSerializer, responses={201: WorktreeSerializer}
    )
    def create(self, request: ApiRequest) -> Response:
        """Make a worktree that stays until it is deleted."""
        asked = valid(CreateWorktreeRequestSerializer, request.data)
        repository = access.choose_repository(asked.get("repo"), request.auth)
        worktree = managing.create(repository, asked["branch"], asked["base_ref"], actor=request.auth.name)
        return Response(WorktreeSerializer(worktree).data, status=201)

    @extend_schema(
        operation_id="deleteWorktree",
        parameters=[OpenApiParameter("forget", bool, description="Drop the record if its host is gone.")],
        responses=RemovedWorktreeSerializer,
    )
    def destroy(self, request: ApiRequest, id: str) -> Response:
        """Save its uncommitted work under refs/tendril/, then remove it. The branch stays."""
        forget = TRUTH.get(request.GET.get("forget", "").lower(), False)
        worktree = access.find_worktree(id, request.auth)
        self.check_object_permissions(request, worktree)
        saved = managing.delete(worktree.pk, actor=request.auth.name, forget=forget)
        return Response(RemovedWorktreeSerializer({"id": id, "saved": saved}).data)


class RepositoryViewSet(ApiViewSet):
    admin_only = True

    @extend_schema(
        operation_id="listRepositories",
        parameters=[OpenApiParameter("refresh", bool, description="If false, each is as a worker last saw it.")],
        responses=RepositorySerializer(many=True),
    )
    def list(self, request: ApiRequest) -> Response:
        """The registered repositories, each with its effective config."""
        refresh = TRUTH.get(request.GET.get("refresh", "").lower(), True)
        repositories = registry.all_refreshed() if refresh else Repository.objects.all()
        return Response(RepositorySerializer(repositories, many=True).data)

    @extend_schema(
        operation_id="registerRepository",
        request=RegisterRepositoryRequestSerializer,
        responses={201: RepositorySerializer},
    )
    def create(self, request: ApiRequest) -> Response:
        """Register a repository. Repeating the call is harmless, and replaces the login of a URL."""
        asked = valid(RegisterRepositoryRequestSerializer, request.data)
        repository = registry.register(asked["source"], request.auth.name)
        return Response(RepositorySerializer(repository).data, status=201)

    @extend_schema(
        operation_id="moveRepository", request=RegisterRepositoryRequestSerializer, responses=RepositorySerializer
    )
    def partial_update(self, request: ApiRequest, id: int) -> Response:
        """Say where a repository is now. It keeps its name, its plans and its tasks."""
        repository = registry.find(id)
        asked = valid(RegisterRepositoryRequestSerializer, request.data)
        if others := set(request.data) - set(asked):
            detail = f"{min(others)[:100]}: only source can be changed."
            raise Invalid("INVALID_FIELD", detail, "The name and the rest come from .tendril.toml.")
        moved = moving.move(repository, asked["source"], request.auth.name)
        return Response(RepositorySerializer(moved).data)

    @extend_schema(operation_id="removeRepository", responses=RepositorySerializer)
    def destroy(self, request: ApiRequest, id: int) -> Response:
        """Unregister a repository. Its history, files and branches stay, and registering it again brings it back."""
        return Response(RepositorySerializer(registry.remove(registry.find(id), request.auth.name)).data)
