from django.urls import path

from worktrees.api import RepositoryViewSet, WorktreeViewSet

urlpatterns = [
    path("api/v1/worktrees", WorktreeViewSet.as_view({"get": "list", "post": "create"})),
    path("api/v1/worktrees/<str:id>", WorktreeViewSet.as_view({"delete": "destroy"})),
    path("api/v1/repositories", RepositoryViewSet.as_view({"get": "list", "post": "create"})),
    path("api/v1/repositories/<int:id>", RepositoryViewSet.as_view({"patch": "partial_update", "delete": "destroy"})),
]
