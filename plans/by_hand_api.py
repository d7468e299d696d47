"""The calls with which a person takes a plan over, tries its app, or undoes it."""

from drf_spectacular.utils import extend_schema
from rest_framework.response import Response

from plans import previews, reverting, take_over
from plans import serializers as shapes
from plans.api import PlanBoundViewSet, step
from plans.models import Preview
from plans.serializers import PlanSerializer, PreviewSerializer, in_full, with_version
from tendril.core.errors import NotFound
from tendril.core.http.validation import valid
from tendril.core.http.views import ApiRequest
from worktrees.api import WorktreeSerializer


class ByHandViewSet(PlanBoundViewSet):
    verify = step("verifyPlan", "Take its branch as it is now through the gates, with no agent.", take_over.verify)

    @extend_schema(operation_id="checkOutPlan", request=None, responses=WorktreeSerializer)
    def checkout(self, request: ApiRequest, id: str) -> Response:
        """Make a worktree of the plan's branch, and run `setup` in it. Asking again gives the same one."""
        return Response(WorktreeSerializer(take_over.check_out(self.plan(id), request.auth.name)).data)

    @extend_schema(
        operation_id="revertPlan", request=with_version(shapes.RevertPlanRequestSerializer), responses=PlanSerializer
    )
    def revert(self, request: ApiRequest, id: str) -> Response:
        """Start a plan that undoes a landed one, and return that. This is your consent to the clean inverse only."""
        asked = valid(shapes.RevertPlanRequestSerializer, request.data)
        return Response(in_full(reverting.revert(self.plan(id), request.auth.name, **asked)))


class PreviewViewSet(PlanBoundViewSet):
    @extend_schema(operation_id="startPreview", request=None, responses={200: PreviewSerializer})
    def create(self, request: ApiRequest, id: str) -> Response:
        """Have a worker serve the app from the plan's commit for an hour. Asking again prolongs that."""
        return self._reply(previews.start(self.plan(id), request.auth.name))

    @extend_schema(operation_id="getPreview", responses=PreviewSerializer)
    def retrieve(self, request: ApiRequest, id: str) -> Response:
        """Get the preview's address, or why it has none."""
        if not (preview := previews.of(self.plan(id))):
            raise NotFound("PREVIEW_NOT_FOUND", "The plan has no preview.", "POST to this path starts one.")
        return self._reply(preview)

    @extend_schema(operation_id="stopPreview", responses={204: None})
    def destroy(self, request: ApiRequest, id: str) -> Response:
        """Stop the preview."""
        previews.stop(self.plan(id), request.auth.name)
        return Response(status=204)

    def _reply(self, preview: Preview) -> Response:
        facts = {name: getattr(preview, name) for name in ("state", "host", "port", "commit", "error", "ends_at")}
        return Response(facts | {"url": previews.address(preview, self.request.headers.get("Host", ""))})
