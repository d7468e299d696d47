"""The merge queue in the console."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect

from plans.merge_queue.models import Entry
from plans.models import Plan
from plans.standing import Standing
from tendril.core.admin.display import ago, badge, code, column, two_lines, url_for
from tendril.core.admin.model_admin import ActionAdmin

LANDED_SHOWN = 15


@admin.register(Entry)
class MergeQueueAdmin(ActionAdmin):
    heading = "Merge queue"
    change_list_template = "console/merge_queue.html"
    when_empty = "Plans wait here to land: once a person presses Merge or, under land = “merge”, once they pass."
    sortable_by = ()
    list_select_related = ("plan__repository",)
    list_display = (
        column("Plan", lambda entry: two_lines(entry.plan.title, entry.plan.detail)),
        column("State", lambda entry: badge("stuck" if entry.plan.needs_person_since else "queued")),
        column("Repository", lambda entry: entry.plan.repository.name),
        column("Commit", lambda entry: code(entry.commit[:10])),
        column("Consent", lambda entry: entry.plan.landing_by),
        column("Queued", lambda entry: ago(entry.plan.queued_at)),
    )

    def get_queryset(self, request: HttpRequest) -> QuerySet[Entry]:
        return Entry.objects.queued()

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        landed = Plan.objects.filter(standing=Standing.MERGED).order_by("-moved_at").prefetch_related("repository")
        return super().changelist_view(request, {"landed": landed[:LANDED_SHOWN]})

    def row_page(self, request: HttpRequest, key: str) -> HttpResponse:
        return HttpResponseRedirect(url_for(Plan, "change", key))
