from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

from tendril.core.http import fallbacks

to_console = RedirectView.as_view(url="/admin/")

urlpatterns = [
    path("", include("tasks.urls")),
    path("", include("plans.urls")),
    path("", include("worktrees.urls")),
    path("", include("verification.urls")),
    path("", include("tendril.core.urls")),
    path("", include("tendril.ops.urls")),
    path("", include("tendril.console.urls")),
    path("", to_console),
    path("admin", to_console),
    path("admin/", admin.site.urls),
]

handler400 = fallbacks.refused
handler404 = fallbacks.not_found
handler500 = fallbacks.failed
