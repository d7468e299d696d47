from django.contrib import admin
from django.urls import include, path

urlpatterns = [
    path("", include("tasks.urls")),
    path("", include("plans.urls")),
    path("", include("worktrees.urls")),
    path("", include("verification.urls")),
    path("", include("tendril.core.urls")),
    path("admin/", admin.site.urls),
]
