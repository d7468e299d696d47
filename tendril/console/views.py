"""The console's pages that belong to no one model, and the pieces that a plan's page fetches. All only read."""

from collections.abc import Iterator
from typing import Any

from django.contrib import admin
from django.db.models import Exists, OuterRef
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, render
from django.template.loader import render_to_string

from plans import logs
from plans import previews as plan_previews
from plans.models import Diff, LogLine, Plan
from plans.standing import Standing
from tasks.models import Dependency, Task
from tendril.console import agents, charts, diffs, graphs, previews
from tendril.core.admin.actions import page, require
from tendril.core.admin.display import url_for, url_of
from tendril.core.admin.paging import number_in
from tendril.core.hashing import digest_of

STEPS_SHOWN = 200
TEXT = "text/plain; charset=utf-8"


def agents_page(request: HttpRequest) -> HttpResponse:
    require(request, "plans.view_plan", "tasks.view_task")
    return page(request, "console/agents.html", "Agents", inside=agents.inside(), outside=agents.outside())


def charts_page(request: HttpRequest) -> HttpResponse:
    require(request, "plans.view_plan", "tasks.view_task", "verification.view_report")
    days = asked if (asked := number_in(request, "days")) in charts.PERIODS else 30
    return page(request, "console/charts.html", "Charts", days=days, periods=charts.PERIODS, **charts.over(days))


def graph_page(request: HttpRequest) -> HttpResponse:
    """The tasks of a list, with its filters, that depend on another or are depended on."""
    require(request, "tasks.view_task")
    tasks = admin.site.get_model_admin(Task).filtered(request)  # type: ignore[attr-defined]
    depends = Exists(Dependency.objects.filter(task=OuterRef("pk")))
    is_needed = Exists(Dependency.objects.filter(needs=OuterRef("pk")))
    rows = list(tasks.filter(depends | is_needed).values_list("pk", "dependencies")[: graphs.MOST_DRAWN])
    ids = list(dict.fromkeys(key for pk, needs in rows for key in (pk, *needs)))
    context = {"drawing": graphs.of_tasks(ids[: graphs.MOST_DRAWN][::-1]), "is_cut": len(ids) >= graphs.MOST_DRAWN}
    back = f"{url_for(Task, 'changelist')}?{request.GET.urlencode()}"
    return page(request, "console/graph.html", "Dependency graph", crumbs=[("Tasks", back)], **context)


def pulse(request: HttpRequest, key: str) -> HttpResponse:
    """The log lines after `after`, and a mark that changes whenever the rest of the plan's page would."""
    plan, after = _plan(request, key), number_in(request, "after")
    lines, more = logs.page(plan, after)
    skipped = more or len(lines) > STEPS_SHOWN
    lines = newest_steps(plan) if skipped else lines
    html = render_to_string("console/parts/steps.html", {"lines": lines}) if lines else ""
    reply = {"html": html, "replace": skipped, "after": lines[-1].pk if lines else after}
    marks = {"mark": mark_of(plan), "preview": previews.mark_of(plan_previews.of(plan))}
    return JsonResponse(reply | marks | {"running": plan.standing == Standing.RUNNING})


def newest_steps(plan: Plan) -> list[LogLine]:
    return logs.last_lines(plan)[-STEPS_SHOWN:] if plan.log.exists() else []


def mark_of(plan: Plan) -> str:
    return digest_of((plan.moved_at, plan.detail, plan.commit, plan.attempts, plan.reverted_commit))[:16]


def log_page(request: HttpRequest, key: str) -> HttpResponse:
    plan = _plan(request, key)
    lines, more = logs.page(plan, number_in(request, "after"))
    crumbs = [("Plans", url_for(Plan, "changelist")), (plan.title, url_of(plan))]
    return page(request, "console/log.html", "Log", crumbs=crumbs, row=plan, lines=lines, more=more)


def log_text(request: HttpRequest, key: str) -> StreamingHttpResponse:
    plan = _plan(request, key)

    def text() -> Iterator[str]:
        after, more = 0, True
        while more:
            lines, more = logs.page(plan, after)
            after = lines[-1].pk if lines else after
            yield "".join(f"{line.text}\n" for line in lines)

    return StreamingHttpResponse(text(), content_type=TEXT, headers=_download(f"{plan.slug}.log"))


def diff_text(request: HttpRequest, key: str) -> HttpResponse:
    plan = _plan(request, key)
    return HttpResponse(
        get_object_or_404(Diff, plan=plan).text, content_type=TEXT, headers=_download(f"{plan.slug}.diff")
    )


def diff_part(request: HttpRequest, key: str) -> HttpResponse:
    """More lines of one file, or more files. It never mixes another commit's into the page."""
    plan = _plan(request, key)
    changes, start = diffs.Changes.of(plan), number_in(request, "start")
    if request.GET.get("commit") != plan.commit:
        return HttpResponse("The plan has a newer commit. Reload the page.", status=409, content_type=TEXT)
    context: dict[str, Any] = {"row": plan}
    if "file" not in request.GET:
        context |= changes.listing(plan, plan.annotations.all(), start)
        return render(request, "console/parts/files.html", context)
    if not (files := changes.files[number_in(request, "file") :][:1]):
        raise Http404
    diffs.attach(files, plan, plan.annotations.all())
    return render(request, "console/parts/lines.html", context | {"file": files[0], "window": files[0].window(start)})


def _plan(request: HttpRequest, key: str) -> Plan:
    require(request, "plans.view_plan")
    return get_object_or_404(Plan, pk=key)


def _download(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}
