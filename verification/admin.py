"""Gate reports and flakes in the console."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from tendril.core.admin import filters
from tendril.core.admin.actions import Action, require
from tendril.core.admin.display import badge, code, column, duration, two_lines, when
from tendril.core.admin.model_admin import ActionAdmin
from verification.gates import flakes
from verification.models import Artifact, Flake, Report, Trigger


@admin.register(Report)
class ReportAdmin(ActionAdmin):
    heading = "Gate reports"
    subject_type = "verification"
    page_template = "console/report.html"
    when_empty = "Each time Tendril runs a repository's gates, the verdict is kept here."
    list_select_related = ("repository",)
    ordering = ("-id",)
    search_fields = ("^commit", "=subject")
    search_help_text = "Commit or plan id"
    list_filter = (
        filters.by_choice(
            "verdict",
            {"passed": filters.where("Passed", success=True), "failed": filters.where("Failed", success=False)},
        ),
        filters.by_choice("trigger", filters.each("trigger", Trigger.choices)),
    )
    list_display = (
        column("Commit", lambda report: code(report.commit[:10])),
        column("Verdict", lambda report: badge("passed" if report.success else "failed")),
        "repository",
        column("Trigger", Report.get_trigger_display),
        column("Took", lambda report: duration(report.seconds), "seconds"),
        when("Ran", "created_at"),
    )
    facts = (*list_display, column("Tree", lambda report: code(report.tree[:10])))
    page_actions = {
        "accept_flakes": Action(
            "Accept the flake",
            flakes.accept,
            "the flake is accepted, and nobody is asked about it again.",
            when=lambda report: report.flake_doubts,
        )
    }

    def more_routes(self) -> dict[str, tuple[str, Callable[..., Any]]]:
        return {"image": ("images/<str:digest>.png", self.image)}

    def image(self, request: HttpRequest, digest: str) -> HttpResponse:
        require(request, self.permission("view"))
        return HttpResponse(bytes(get_object_or_404(Artifact, pk=digest).content), content_type="image/png")


@admin.register(Flake)
class FlakeAdmin(ActionAdmin):
    when_empty = "A gate that fails and then passes on the same tree is listed here."
    list_select_related = ("repository",)
    ordering = ("-id",)
    search_fields = ("gate", "test")
    list_display = facts = (
        column("Test", lambda flake: two_lines(flake.test or "The whole gate", flake.gate)),
        "repository",
        column("Accepted by", lambda flake: flake.accepted_by),
        when("Seen", "seen_at"),
    )
