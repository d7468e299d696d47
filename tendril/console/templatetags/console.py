"""What the console's templates call. Through these, a lower layer's page can show what only a higher one knows."""

import json
from collections.abc import Sequence
from datetime import datetime
from types import SimpleNamespace
from typing import Any

from django import template
from django.contrib import admin
from django.db.models import Model
from django.template import RequestContext

from plans import comments, labels, lifecycle, logs, stacks
from plans.drafting import proposals
from plans.models import Annotation, Plan, Proposal
from tasks.models import Task
from tendril import plain
from tendril.console import (
    buttons,
    diffs,
    event_words,
    evidence,
    findings,
    graphs,
    inbox,
    markup,
    navigation,
    previews,
    since_merge,
    views,
    visits,
)
from tendril.core.admin import display, forms
from verification.models import Report
from worktrees.models import Repository

register = template.Library()

for name in ("ago", "badge", "cost", "details", "dollars", "duration", "link", "link_to", "url_of", "words"):
    register.filter(name, getattr(display, name))
register.filter("markdown", markup.markdown)
register.filter("plain", plain.text)
register.filter("opening", plain.shorten)
register.filter("reason", labels.reason)
register.filter("mark_of", views.mark_of)
register.filter("newest_steps", views.newest_steps)
register.filter("refusals", logs.refusals)
register.filter("graph_around", graphs.around)
register.filter("graph_of_proposal", graphs.of_proposal)
register.filter("gate_grid", evidence.grid)
register.filter("spelt_out", plain.spelt_out)
register.filter("findings_of", findings.of)
register.filter("open_comments", comments.open_on)
register.filter("allows", lifecycle.allows)
register.filter("is_abandoned", stacks.is_abandoned)
register.filter("gate_badge", evidence.gate_badge)
register.filter("told", event_words.told)
register.filter("since_merge", since_merge.account_of)
register.simple_tag(forms.stamp)
register.simple_tag(since_merge.for_the_queue, name="queue_steps")


@register.inclusion_tag("console/parts/action.html", takes_context=True)
def action(
    context: RequestContext,
    row: Model,
    name: str,
    label: str = "",
    look: str = "",
    inline: bool = False,
    then: str = "",
) -> dict[str, Any]:
    """An action's button, if the person may use it. With `inline` its fields stand beside it, not on another page."""
    model_admin: Any = admin.site.get_model_admin(type(row))
    wanted, request = model_admin.page_actions[name], context["request"]
    if not (request.user.has_perm(model_admin.permission(wanted.needs)) and wanted.when(row)):
        return {}
    form = wanted.form_for(row, auto_id=False)
    for field in form.visible_fields():
        field.field.widget.attrs["aria-label"] = field.label
    return {
        "url": display.url_for(type(row), "action", row.pk, name),
        "name": name,
        "label": label or wanted.label,
        "look": look or ("danger" if wanted.needs == "delete" and wanted.explain else ""),
        "form": form,
        "asks_first": not inline and (wanted.explain or form.visible_fields()),
        "next": then or context.get("return_to", ""),
    }


@register.simple_tag(takes_context=True)
def sidebar(context: RequestContext) -> dict[str, list[dict[str, Any]]]:
    visits.left_at(context["request"])  # every page has the sidebar, and every page is a visit
    return navigation.sections(context["request"])


@register.simple_tag
def changes_of(plan: Plan, annotations: list[Annotation]) -> dict[str, Any]:
    changes = diffs.Changes.of(plan)
    return {"all": changes, **changes.listing(plan, annotations)}


@register.simple_tag
def buttons_for(plan: Plan, proposal: Proposal | None, checkout: object) -> list[buttons.Button]:
    return buttons.for_plan(plan, proposal, is_checked_out=bool(checkout))


@register.simple_tag(takes_context=True)
def preview_of(context: RequestContext, plan: Plan) -> dict[str, Any]:
    return previews.panel(plan, context["request"].get_host())


@register.simple_tag
def review_notices() -> list[str]:
    return [notice for row in Repository.objects.all()[:20] if (notice := proposals.review_notice(row, 1))]


@register.filter
def standing_badge(plan: Plan) -> str:
    """What it needs from a person, in the inbox's words, or else where it stands."""
    if plan.needs_person_since:
        kind = inbox.kind_of(plan)
        return display.badge(kind.value, kind.label)
    if plan.waiting in labels.AT_A_HALT or plan.reverted_commit:
        return labels.status(plan)
    return display.badge(plan.standing, plan.get_standing_display())


@register.filter
def totals(plans: Sequence[Plan]) -> SimpleNamespace:
    sizes = [plan.size for plan in plans if plan.size]
    costs = [plan.cost_usd for plan in plans if plan.cost_usd is not None]
    lines = {name: sum(size[name] for size in sizes) for name in ("added", "removed", "is_cut")}
    return SimpleNamespace(
        size=lines if sizes else None,
        cost_usd=sum(costs) if costs else None,
        cost_is_estimate=any(plan.cost_is_estimate for plan in plans),
    )


@register.filter
def came_back(plans: Sequence[Plan]) -> set[str]:
    left = since_merge.out_of_the_queue().filter(pk__in=[plan.pk for plan in plans])
    return set(left.values_list("pk", flat=True))


@register.filter
def plan_of(task: Task) -> Plan | None:
    return Plan.objects.exclude(task="").filter(task=task.pk).first()


@register.filter
def task_url(task_id: str) -> str:
    return display.url_for(Task, "change", task_id)


@register.filter
def report_gates(report: Report) -> list[Any]:
    return evidence.failing_first(report.gates.prefetch_related("screenshots"))


@register.filter
def as_json(value: object) -> list[str]:
    return list(markup.highlight(json.dumps(value, indent=2, ensure_ascii=False).split("\n"), "value.json"))


@register.filter
def is_long(text: str) -> bool:
    return len(text) > 600 or text.count("\n") > 5


@register.filter
def as_text(value: object) -> object:
    """A stored value, as a person would write it."""
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, datetime):
        return display.ago(value)
    return ("\n".join(map(str, value)) if isinstance(value, list | tuple) else value) or "None"
