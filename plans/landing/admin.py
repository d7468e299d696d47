"""The merge queue in the console, and the Merge button."""

import hashlib
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect

from plans import comments
from plans.admin import PlanAdmin
from plans.landing import consent
from plans.landing.models import Entry
from plans.models import Landing, Plan
from plans.states import changing
from tendril.core.backoffice.desks import Desk
from tendril.core.backoffice.display import ago, badge, code, column, two_lines, url_for
from tendril.core.backoffice.forms import VerbForm
from tendril.core.backoffice.verbs import Verb
from tendril.core.errors import Conflict

LANDED_SHOWN = 15


class ConsentForm(VerbForm):
    commit = forms.CharField(widget=forms.HiddenInput)
    warnings = forms.CharField(widget=forms.HiddenInput, required=False)

    def prepare(self) -> None:
        self.initial["commit"] = self.row.commit
        self.initial["warnings"] = _warnings(self.row)


def merge(plan: Plan, actor: str, commit: str, warnings: str) -> None:
    with changing(plan, "merge"):
        if commit == plan.commit and warnings and warnings != _warnings(plan):
            detail = "Its open comments or its doubts have changed since that page was loaded."
            raise Conflict("PLAN_CHANGED", detail, "Look at it again.")
        consent.merge(plan, actor, commit)


def _warnings(plan: Plan) -> str:
    """A digest of what Merge passes over, all of which can change while the commit stays."""
    open_comments = [comment.pk for comment in comments.open_on(plan)]
    return hashlib.sha256(repr((plan.protected_changes, plan.doubts, open_comments)).encode()).hexdigest()


# Never in bulk: consent is for a commit that the person was shown.
PlanAdmin.verbs["merge"] = Verb("Merge", merge, "in the merge queue.", ConsentForm)


@admin.register(Entry)
class MergeQueueAdmin(Desk):
    heading = "Merge queue"
    change_list_template = "console/merge_queue.html"
    when_empty = "Plans wait here to land: once a person presses Merge or, under land = “merge”, once they pass."
    sortable_by = ()
    list_select_related = ("plan__repository",)
    list_display = (
        column("Plan", lambda entry: two_lines(entry.plan.title, entry.plan.landing_detail)),
        column("State", lambda entry: badge("stuck" if entry.stuck_since else "queued")),
        column("Repository", lambda entry: entry.plan.repository.name),
        column("Commit", lambda entry: code(entry.commit[:10])),
        column("Consent", lambda entry: entry.plan.landing_by),
        column("Queued", lambda entry: ago(entry.plan.queued_at)),
    )

    def get_queryset(self, request: HttpRequest) -> QuerySet[Entry]:
        return Entry.objects.queued()

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        landed = Plan.objects.filter(landing=Landing.MERGED).order_by("-moved_at").prefetch_related("repository")
        return super().changelist_view(request, {"landed": landed[:LANDED_SHOWN]})

    def row_page(self, request: HttpRequest, key: str) -> HttpResponse:
        return HttpResponseRedirect(url_for(Plan, "change", key))
