"""Gate reports and flakes in the console."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from django.apps import apps
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils.html import format_html, format_html_join

from tendril.core import versions
from tendril.core.admin import filters
from tendril.core.admin.actions import Action, require
from tendril.core.admin.display import badge, code, column, duration, link_to, two_lines, when
from tendril.core.admin.model_admin import ActionAdmin
from tendril.plain import some_of
from verification.gates import flakes
from verification.models import Artifact, Flake, GateResult, Report, Screenshot, Status, Trigger

TRIGGERS: dict[str, str] = {
    Trigger.RUN: "A run",
    Trigger.MANUAL: "Asked for",
    Trigger.MERGE: "The merge queue",
    Trigger.BASE: "A check of the base",
    Trigger.RESTACK: "A move onto its parents",
}


def name_plans(rows: list[Any], ids_of: Callable[[Any], list[str]]) -> None:
    """Give each row the `named_plans` that it is about. Plans are a higher layer, so they are found by name."""
    wanted = {key for row in rows for key in ids_of(row)}
    found = apps.get_model("plans.Plan").objects.only("title").in_bulk(wanted)
    for row in rows:
        row.named_plans = [found[key] for key in ids_of(row) if key in found]


def plan_links(row: Any) -> str:
    return format_html_join(", ", "{}", ((link_to(plan),) for plan in row.named_plans))


def about(report: Any) -> str:
    titles = some_of([plan.title for plan in report.named_plans], 2)
    if not titles:
        titles = "A deleted plan" if report.subject or report.carries else "The base"
    return two_lines(titles, report.commit[:10])


def verdict(report: Any) -> str:
    if report.acceptances and all(report.acceptances):
        return badge("accepted", "Differs, accepted")
    if report.acceptances and not report.success:
        return badge(Status.DIFFERS)
    return badge("passed" if report.success else "failed")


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
            {
                "passed": filters.where("Passed", success=True),
                "failed": filters.where("Failed, or differs", success=False),
            },
        ),
        filters.by_choice("trigger", filters.each("trigger", TRIGGERS.items())),
    )
    summary = (
        column("Verdict", verdict),
        "repository",
        column("Trigger", lambda report: TRIGGERS[report.trigger]),
        column("Took", lambda report: duration(report.seconds), "seconds"),
        when("Ran", "created_at"),
    )
    list_display = (column("For", about), *summary)
    facts = (
        column("For", plan_links),
        *summary,
        column("Commit", lambda report: code(report.commit[:10])),
        column("Tree", lambda report: code(report.tree[:10])),
    )
    page_actions = {
        "accept_flakes": Action(
            "Accept the flake",
            flakes.accept,
            "the flake is accepted, and nobody is asked about it again.",
            when=lambda report: report.flake_doubts,
        )
    }

    def look_up_for(self, rows: list[Any]) -> None:
        name_plans(rows, lambda report: [report.subject] if report.subject else report.carries)
        failed = GateResult.objects.filter(report__in=rows, status=Status.FAILED).values("report")
        differing = Screenshot.objects.filter(gate__report__in=rows).exclude(fingerprint="")
        acceptances = defaultdict(list)  # blank for a difference that nobody has accepted
        for key, person in differing.exclude(gate__report__in=failed).values_list("gate__report", "accepted_by"):
            acceptances[key].append(person)
        for report in rows:
            report.acceptances = acceptances[report.pk]

    def shown(self, row: Report) -> versions.Shown:
        return {"doubts": row.flake_doubts}

    def title_of(self, row: Any) -> str:
        return f"Gates on {row.named_plans[0].title}" if len(row.named_plans) == 1 else f"Gates on {row.commit[:10]}"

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
        column("Seen with", lambda flake: format_html('<span class="why">{}</span>', plan_links(flake))),
        column("Accepted by", lambda flake: flake.accepted_by),
        when("Seen", "seen_at"),
    )

    def look_up_for(self, rows: list[Any]) -> None:
        name_plans(rows, lambda flake: flake.carries)
