"""The merge queue in the console."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect

from plans.merge_queue.models import Entry
from plans.models import Plan
from plans.standing import Standing
from tendril.core.admin.actions import page, require
from tendril.core.admin.display import url_for
from tendril.core.admin.model_admin import ActionAdmin

QUEUED_SHOWN = 100
LANDED_SHOWN = 15


@admin.register(Entry)
class MergeQueueAdmin(ActionAdmin):
    heading = "Merge queue"

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        require(request, self.permission("view"))
        plans = Plan.objects.defer("verification", "session", "description").prefetch_related("repository")
        queued = plans.filter(standing=Standing.QUEUED).order_by("queued_at", "pk")
        context = {
            "queued": list(queued[:QUEUED_SHOWN]),
            "queue_length": queued.count(),
            "landed": plans.filter(landed_at__isnull=False).order_by("-landed_at")[:LANDED_SHOWN],
        }
        return page(request, "console/merge_queue.html", self.heading, **context)

    def row_page(self, request: HttpRequest, key: str) -> HttpResponse:
        return HttpResponseRedirect(url_for(Plan, "change", key))
