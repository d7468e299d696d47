from django.urls import path

from plans.api import DescendantsViewSet, PauseViewSet, PlanViewSet, ProposalViewSet
from plans.by_hand_api import ByHandViewSet, PreviewViewSet
from plans.intake.api import IssueViewSet
from plans.schedules.api import ScheduleViewSet
from plans.troubles.api import TroubleViewSet

STEPS = ("run", "approve", "icebox", "cancel", "revise", "draft", "split", "accept", "merge", "reject")

urlpatterns = [
    path("api/v1/plans", PlanViewSet.as_view({"get": "list", "post": "create"})),
    path("api/v1/plans/<id>", PlanViewSet.as_view({"get": "retrieve", "patch": "partial_update", "delete": "destroy"})),
    *(path(f"api/v1/plans/<id>/{step}", PlanViewSet.as_view({"post": step})) for step in STEPS),
    path("api/v1/plans/<id>/answer", PlanViewSet.as_view({"post": "answer_question"})),
    path("api/v1/plans/<id>/annotations", PlanViewSet.as_view({"get": "annotations", "post": "annotate"})),
    path(
        "api/v1/plans/<id>/annotations/<int:number>",
        PlanViewSet.as_view({"patch": "edit_comment", "delete": "delete_comment"}),
    ),
    *(path(f"api/v1/plans/<id>/{s}", ByHandViewSet.as_view({"post": s})) for s in ("checkout", "verify", "revert")),
    path(
        "api/v1/plans/<id>/preview", PreviewViewSet.as_view({"get": "retrieve", "post": "create", "delete": "destroy"})
    ),
    path("api/v1/plans/<id>/revisions", PlanViewSet.as_view({"get": "revisions"})),
    path("api/v1/plans/<id>/stack", PlanViewSet.as_view({"get": "stack"})),
    path("api/v1/plans/<id>/logs", PlanViewSet.as_view({"get": "log"})),
    path("api/v1/plans/<id>/diff", PlanViewSet.as_view({"get": "diff"})),
    path(
        "api/v1/plans/<id>/proposal", ProposalViewSet.as_view({"get": "retrieve", "put": "update", "delete": "destroy"})
    ),
    path("api/v1/plans/<id>/proposal/approve", ProposalViewSet.as_view({"post": "approve"})),
    *(path(f"api/v1/plans/<id>/descendants/{s}", DescendantsViewSet.as_view({"post": s})) for s in ("redo", "cancel")),
    path("api/v1/verification/run", PlanViewSet.as_view({"post": "verify"})),
    path("api/v1/pauses", PauseViewSet.as_view({"get": "list", "post": "create"})),
    path("api/v1/pauses/resume", PauseViewSet.as_view({"post": "resume"})),
    path("api/v1/issues", IssueViewSet.as_view({"post": "create"})),
    path("api/v1/schedules", ScheduleViewSet.as_view({"get": "list"})),
    path("api/v1/schedules/<int:id>/run", ScheduleViewSet.as_view({"post": "run"})),
    path("api/v1/troubles", TroubleViewSet.as_view({"get": "list"})),
]
