from collections.abc import Callable
from typing import Any

from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.response import Response

from plans import access, comments, editing, logs, manual_checks, pauses, runs, shown, submitting
from plans import serializers as shapes
from plans.dispatch import descendants
from plans.drafting import proposals
from plans.merge_queue import consent
from plans.models import Diff, Pause, Plan, Proposal
from plans.serializers import PlanSerializer, in_full, with_version
from plans.standing import Standing, State
from tendril.core import versions
from tendril.core.errors import Invalid
from tendril.core.http import paging
from tendril.core.http.validation import valid
from tendril.core.http.views import ApiRequest, ApiViewSet
from worktrees.access import choose_repository

FILTERS = [OpenApiParameter("status", enum=State.values), OpenApiParameter("repo"), OpenApiParameter("task")]


class PlanBoundViewSet(ApiViewSet):
    resource = "plans"

    def plan(self, reference: str) -> Plan:
        plan = access.find(reference, self.request.auth)
        self.check_object_permissions(self.request, plan)
        if seen := self._version_seen():
            # Now, for a step that finds nothing to do, and again under the lock, for one that does.
            plan.precondition = lambda: versions.require(seen, shown.of(plan), shown.STALE)
            plan.precondition()
        return plan

    def _version_seen(self) -> str | None:
        """A step without fields of its own takes any body, as the plans API has it."""
        is_json = "json" in self.request.content_type and self.request.method != "GET"
        if not (is_json and isinstance(self.request.data, dict)):
            return None
        return valid(shapes.SeenSerializer, self.request.data).get("version")


def step(operation_id: str, description: str, action: Callable[[Plan, str], Plan]) -> Callable[..., Response]:
    """An operation that needs no body and answers with the plan."""

    @extend_schema(
        operation_id=operation_id, description=description, request=shapes.SeenSerializer, responses=PlanSerializer
    )
    def operation(self: PlanBoundViewSet, request: ApiRequest, id: str) -> Response:
        return Response(in_full(action(self.plan(id), request.auth.name)))

    return operation


class PlanViewSet(PlanBoundViewSet):
    @extend_schema(
        operation_id="listPlans", parameters=[*FILTERS, *paging.PARAMETERS], responses=PlanSerializer(many=True)
    )
    def list(self, request: ApiRequest) -> Response:
        """List plans, newest first."""
        asked = request.query_params
        if asked.get("status", State.DRAFT) not in State.values:
            raise Invalid("INVALID_PARAMETER", "status is not a plan's state.", f"Use {', '.join(State.values)}.")
        columns = {"status": "state", "repo": "repository__name", "task": "task"}
        plans = Plan.objects.filter(**{column: asked[name] for name, column in columns.items() if name in asked})
        plans = request.auth.within_reach(plans).prefetch_related("repository")
        return Response(shapes.summaries([*paging.page(request, plans)]))

    @extend_schema(
        operation_id="createPlan", request=shapes.CreatePlanRequestSerializer, responses={201: PlanSerializer}
    )
    def create(self, request: ApiRequest) -> Response:
        """Create a Draft or, with `from_branch`, a plan that verifies work which exists already."""
        fields = valid(shapes.CreatePlanRequestSerializer, request.data)
        repository = choose_repository(fields.pop("repo", None), request.auth)
        make = submitting.submit if fields.get("from_branch") else editing.create
        plan = make(repository, request.auth.name, **fields)
        return Response(in_full(plan), 201, headers={"Location": f"/api/v1/plans/{plan.pk}"})

    @extend_schema(operation_id="getPlan", responses=PlanSerializer)
    def retrieve(self, request: ApiRequest, id: str) -> Response:
        """Get a plan by its ULID or its slug."""
        return Response(in_full(self.plan(id)))

    @extend_schema(operation_id="updatePlan", request=shapes.UpdatePlanRequestSerializer, responses=PlanSerializer)
    def partial_update(self, request: ApiRequest, id: str) -> Response:
        """Edit a plan. A new text returns it to Draft."""
        fields = valid(shapes.EditPlanRequestSerializer, request.data, partial=True)
        return Response(in_full(editing.edit(self.plan(id), request.auth.name, **fields)))

    @extend_schema(operation_id="deletePlan", responses={204: None})
    def destroy(self, request: ApiRequest, id: str) -> Response:
        """Delete a plan that is not running. Its branch stays."""
        editing.delete(self.plan(id), request.auth.name)
        return Response(status=204)

    @extend_schema(
        operation_id="runPlan", request=with_version(shapes.RunPlanRequestSerializer), responses=PlanSerializer
    )
    def run(self, request: ApiRequest, id: str) -> Response:
        """Run an Approved plan, or continue a Failed one on its branch."""
        profile = valid(shapes.RunPlanRequestSerializer, request.data).get("verification_profile")
        return Response(in_full(runs.run(self.plan(id), request.auth.name, profile)))

    approve = step("approvePlan", "Allow a plan to run.", editing.approve)
    icebox = step("iceboxPlan", "Park a plan that is not running.", editing.icebox)
    cancel = step("cancelPlan", "Stop its run, keeping the work, or take it out of the merge queue.", runs.cancel)
    revise = step("revisePlan", "Run the agent again on the open comments.", runs.revise)
    draft = step("draftPlan", "Have a read-only agent write the plan out.", runs.draft)
    split = step("splitPlan", "Have a read-only agent propose dependent tasks.", runs.split)
    accept = step("acceptPlanVisuals", "Accept the visual differences of its commit as intended.", runs.accept_visual)

    @extend_schema(
        operation_id="mergePlan", request=with_version(shapes.MergePlanRequestSerializer), responses=PlanSerializer
    )
    def merge(self, request: ApiRequest, id: str) -> Response:
        """Put a Completed plan in the merge queue. This is your consent to its commit, protected changes included.

        It passes over the comments that are open now; the reply's `open_comments` and `landing_detail` say so.
        """
        options = valid(shapes.MergePlanRequestSerializer, request.data)
        plan, with_stack, commits = self.plan(id), options.pop("stack"), options.pop("commits")
        if with_stack:
            seen = [*commits, *filter(None, [options.get("commit")])]
            return Response(in_full(consent.merge_with_ancestors(plan, request.auth.name, seen)))
        if commits:
            raise Invalid("VALIDATION_ERROR", "commits: this needs `stack`.", "For one plan, send `commit`.")
        return Response(in_full(consent.merge(plan, request.auth.name, **options)))

    @extend_schema(operation_id="getPlanStack", responses=shapes.StackMemberSerializer(many=True))
    def stack(self, request: ApiRequest, id: str) -> Response:
        """List the plan and all unlanded plans that are joined to it, parents first."""
        return Response(shapes.stack_of(self.plan(id)))

    @extend_schema(
        operation_id="rejectPlan", request=with_version(shapes.RejectPlanRequestSerializer), responses=PlanSerializer
    )
    def reject(self, request: ApiRequest, id: str) -> Response:
        """Turn a plan down. Its branch stays, its task is blocked, and the work that is built on it stops."""
        asked = valid(shapes.RejectPlanRequestSerializer, request.data)
        return Response(in_full(editing.reject(self.plan(id), request.auth.name, **asked)))

    @extend_schema(
        operation_id="answerPlan", request=with_version(shapes.AnswerRequestSerializer), responses=PlanSerializer
    )
    def answer_question(self, request: ApiRequest, id: str) -> Response:
        """Answer the agent's question, which resumes the plan."""
        text = valid(shapes.AnswerRequestSerializer, request.data)["text"]
        return Response(in_full(runs.answer(self.plan(id), request.auth.name, text)))

    @extend_schema(operation_id="listAnnotations", responses=shapes.AnnotationSerializer(many=True))
    def annotations(self, request: ApiRequest, id: str) -> Response:
        """List a plan's comments, oldest first."""
        return Response(shapes.AnnotationSerializer(self.plan(id).annotations.all(), many=True).data)

    @extend_schema(
        operation_id="createAnnotation",
        request=shapes.AnnotationSerializer,
        responses={201: shapes.AnnotationSerializer},
    )
    def annotate(self, request: ApiRequest, id: str) -> Response:
        """Comment on a plan, or on a line of its diff."""
        comment = editing.annotate(self.plan(id), request.auth.name, **valid(shapes.AnnotationSerializer, request.data))
        return Response(shapes.AnnotationSerializer(comment).data, 201)

    @extend_schema(
        operation_id="updateAnnotation",
        request=shapes.EditAnnotationRequestSerializer,
        responses=shapes.AnnotationSerializer,
    )
    def edit_comment(self, request: ApiRequest, id: str, number: int) -> Response:
        """Change the text of a comment that no agent has read yet. Only an admin changes another's."""
        asked, caller = valid(shapes.EditAnnotationRequestSerializer, request.data), request.auth
        comment = comments.edit(self.plan(id), number, caller.name, is_admin=caller.is_admin, **asked)
        return Response(shapes.AnnotationSerializer(comment).data)

    @extend_schema(operation_id="deleteAnnotation", responses={204: None})
    def delete_comment(self, request: ApiRequest, id: str, number: int) -> Response:
        """Delete a comment, unless the agent is working on it. Only an admin deletes another's."""
        comments.delete(self.plan(id), number, request.auth.name, is_admin=request.auth.is_admin)
        return Response(status=204)

    @extend_schema(operation_id="listRevisions", responses=shapes.RevisionSerializer(many=True))
    def revisions(self, request: ApiRequest, id: str) -> Response:
        """List a plan's earlier texts, oldest first."""
        return Response(shapes.RevisionSerializer(self.plan(id).revisions.all(), many=True).data)

    @extend_schema(
        operation_id="getPlanLog", parameters=[OpenApiParameter("after", int)], responses=shapes.LogPageSerializer
    )
    def log(self, request: ApiRequest, id: str) -> Response:
        """Read a plan's log, a page at a time."""
        plan, after = self.plan(id), paging.number(request, "after", default=0)
        lines, more = logs.page(plan, after)
        return Response(
            {
                "lines": [{"id": line.pk, "at": line.at, "kind": line.kind, "text": line.text} for line in lines],
                "after": lines[-1].pk if lines else after,
                "more": more,
                "running": plan.standing == Standing.RUNNING,
            }
        )

    @extend_schema(operation_id="getPlanDiff", responses={(200, "text/plain"): OpenApiTypes.STR})
    def diff(self, request: ApiRequest, id: str) -> HttpResponse:
        """Get the unified diff of a plan's branch against its base."""
        diff = Diff.objects.filter(plan=self.plan(id)).first()
        return HttpResponse(diff.text if diff else "", content_type="text/plain; charset=utf-8")

    @extend_schema(
        operation_id="runVerification",
        request=shapes.RunVerificationRequestSerializer,
        responses={200: shapes.VerificationResultSerializer, 404: None},
    )
    def verify(self, request: ApiRequest) -> Response:
        """Run the gates on a plan's present content, uncommitted edits included, and wait for the result."""
        asked = valid(shapes.RunVerificationRequestSerializer, request.data)
        return Response(manual_checks.check(self.plan(asked["plan_id"]), asked["suite"]))


class DescendantsViewSet(PlanBoundViewSet):
    admin_only = True  # both edit Tendril's tasks

    redo = step("redoDescendants", "Start the work on a rejected plan afresh, without that plan.", descendants.redo)
    cancel = step("cancelDescendants", "Cancel the work that was built on a rejected plan.", descendants.cancel)


class ProposalViewSet(PlanBoundViewSet):
    admin_only = {"approve"}  # only an admin can hand a task to Tendril

    @extend_schema(operation_id="getProposal", responses=shapes.ProposalSerializer)
    def retrieve(self, request: ApiRequest, id: str) -> Response:
        """Get the tasks that an agent proposed for a plan."""
        return self._reply(proposals.of(self.plan(id)))

    @extend_schema(
        operation_id="updateProposal", request=shapes.ProposalSerializer, responses=shapes.ProposalSerializer
    )
    def update(self, request: ApiRequest, id: str) -> Response:
        """Replace the proposed tasks."""
        tasks = valid(shapes.ProposalSerializer, request.data)["tasks"]
        return self._reply(proposals.edit(self.plan(id), request.auth.name, tasks))

    @extend_schema(operation_id="discardProposal", responses={204: None})
    def destroy(self, request: ApiRequest, id: str) -> Response:
        """Discard the proposed tasks."""
        proposals.discard(self.plan(id), request.auth.name)
        return Response(status=204)

    @extend_schema(operation_id="approveProposal", request=shapes.SeenSerializer, responses=shapes.ProposalSerializer)
    def approve(self, request: ApiRequest, id: str) -> Response:
        """Queue the proposed tasks for Tendril."""
        return self._reply(proposals.approve(self.plan(id), request.auth.name))

    def _reply(self, proposal: Proposal) -> Response:
        return Response(
            {"tasks": proposal.tasks, "approved_at": proposal.approved_at, "notice": proposals.notice(proposal)}
        )


class PauseViewSet(ApiViewSet):
    resource = "plans"
    admin_only = {"create", "resume"}

    @extend_schema(operation_id="listPauses", responses=shapes.PauseSerializer(many=True))
    def list(self, request: ApiRequest) -> Response:
        """List what holds new work back."""
        return Response([self._present(pause) for pause in access.pauses(request.auth)])

    @extend_schema(
        operation_id="pauseFactory", request=shapes.PauseRequestSerializer, responses={200: shapes.PauseSerializer}
    )
    def create(self, request: ApiRequest) -> Response:
        """Pause the whole factory. Agents finish the turn that they are in."""
        reason = valid(shapes.PauseRequestSerializer, request.data).get("reason", "")
        return Response(self._present(pauses.pause_factory(request.auth.name, reason)))

    @extend_schema(operation_id="resume", request=shapes.ResumeRequestSerializer, responses={204: None})
    def resume(self, request: ApiRequest) -> Response:
        """Lift a pause: the factory's, unless `kind` and `name` say which."""
        asked = valid(shapes.ResumeRequestSerializer, request.data)
        pauses.resume(asked["kind"], asked.get("name", ""), request.auth.name)
        return Response(status=204)

    def _present(self, pause: Pause) -> dict[str, Any]:
        return {"kind": pause.kind, "name": pause.name, "since": pause.since, "detail": pauses.explain(pause)}
