from django.urls import path

from tasks.api.prs import PrViewSet
from tasks.api.tasks import TaskViewSet
from tasks.api.tokens import TokenViewSet
from tasks.api.transfer import TransferViewSet

tasks, prs, tokens = TaskViewSet.as_view, PrViewSet.as_view, TokenViewSet.as_view

# No action is named `list`: drf-spectacular would take its reply for an array of what the schema says.
urlpatterns = [
    path("tasks", tasks({"get": "list_page", "post": "create"})),
    path("tasks/bulk", tasks({"post": "bulk"})),
    path("tasks/distinct", tasks({"get": "distinct"})),
    path("tasks/claim-next", tasks({"post": "claim_next"})),
    path("tasks/<str:id>", tasks({"get": "retrieve", "patch": "partial_update", "delete": "destroy"})),
    path("tasks/<str:id>/heartbeat", tasks({"post": "heartbeat"})),
    path("tasks/<str:id>/claim", tasks({"post": "claim"})),
    path("tasks/<str:id>/complete", tasks({"post": "complete"})),
    path("tasks/<str:id>/fail", tasks({"post": "fail"})),
    path("tasks/<str:id>/release", tasks({"post": "release"})),
    path("tasks/<str:id>/skip", tasks({"post": "skip"})),
    path("tasks/<str:id>/skip/reset", tasks({"post": "reset_skips"})),
    path("tasks/<str:id>/why", tasks({"get": "why"})),
    path("tasks/<str:id>/clear-hitl", tasks({"post": "clear_hitl"})),
    path("tasks/<str:id>/reopen", tasks({"post": "reopen"})),
    path("tasks/<str:id>/let-through", tasks({"post": "let_through"})),
    path("api/v1/tasks/export", TransferViewSet.as_view({"get": "export_all"})),
    path("api/v1/tasks/import", TransferViewSet.as_view({"post": "import_all"})),
    path("prs", prs({"get": "list_page"})),
    path("prs/claim", prs({"post": "claim"})),
    path("prs/claim-next", prs({"post": "claim_next"})),
    path("prs/<str:id>", prs({"get": "retrieve", "patch": "partial_update"})),
    path("prs/<str:id>/heartbeat", prs({"post": "heartbeat"})),
    path("prs/<str:id>/complete", prs({"post": "complete"})),
    path("prs/<str:id>/patch", prs({"post": "patched"})),
    path("prs/<str:id>/release", prs({"post": "release"})),
    path("prs/<str:id>/skip", prs({"post": "skip"})),
    path("prs/<str:id>/skip/reset", prs({"post": "reset_skips"})),
    path("prs/<str:id>/findings", prs({"post": "add_finding"})),
    path("prs/<str:id>/events", prs({"get": "events"})),
    path("tokens", tokens({"get": "list_all", "post": "create"})),
    path("tokens/<str:id>", tokens({"patch": "partial_update", "delete": "destroy"})),
]
