"""The audit trail in the console."""

from collections import defaultdict
from typing import Any

from django.apps import apps
from django.contrib import admin
from django.db.models import F, Model, QuerySet
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.text import capfirst

from plans.models import Plan
from tendril.console import event_words
from tendril.core.admin import filters
from tendril.core.admin.display import column, details, two_lines, url_of, when, words
from tendril.core.admin.model_admin import ActionAdmin
from tendril.core.models import Event

# Events of these kinds tell as much as the pages that they are about, so they need the same permission.
ABOUT_ACCESS = {"token": "core.view_token", "client": "core.view_oauthclient", "user": "auth.view_user"}
NAMED_BY = {"user": ("auth.User", "username"), "client": ("core.OAuthClient", "application__client_id")}
KINDS = {"pr": "Pull request", "verification": "Gate report", "user": "Person", "client": "OAuth client"}
TOLD_ALREADY = ("answer", "reason", "note", "role", "fields", "state", "pr", "plan")
FOR_PROGRAMS = ("commit", "epoch", "awaited", "waiting", "attempts", "seconds")  # an event's own page has these too


def subject(event: Any) -> str:
    kind = KINDS.get(event.subject_type) or capfirst(words(event.subject_type))
    if not event.row:
        return two_lines(_last_name(event), kind)
    title = event.last_title or getattr(event.row, "title", event.row)
    return format_html('<a href="{}">{}</a>', url_of(event.row), two_lines(title, kind))


def detail(event: Event) -> str:
    rest = details({key: value for key, value in event.detail.items() if key not in (*TOLD_ALREADY, *FOR_PROGRAMS)})
    return format_html('<span class="why">{} <small>{}</small></span>', event_words.told(event).why, rest)


@admin.register(Event)
class EventAdmin(ActionAdmin):
    heading = "Audit trail"
    when_empty = "Every change is recorded here, with who made it."
    ordering = ("-id",)
    sortable_by = ()
    list_display = (
        when("When", "at"),
        "actor",
        column("Did", lambda event: event_words.told(event).did),
        column("To", subject),
        column("Detail", detail),
    )
    facts = (
        *list_display[:-1],
        column("Id", lambda event: event.subject_id),
        column("Detail", lambda event: details(event.detail)),
    )
    list_filter = (
        filters.by_text("actor", "actor"),
        filters.by_text("kind", "subject_type"),
        filters.by_text("subject", "subject_id"),
    )

    def get_queryset(self, request: HttpRequest) -> QuerySet[Event]:
        hidden = [kind for kind, permission in ABOUT_ACCESS.items() if not request.user.has_perm(permission)]
        return super().get_queryset(request).exclude(subject_type__in=hidden)

    def title_of(self, row: Event) -> str:
        return f"{event_words.told(row).did} by {row.actor}"

    def look_up_for(self, rows: list[Any]) -> None:
        ids = defaultdict(set)
        for event in rows:
            ids[event.subject_type].add(event.subject_id)
        found = {kind: _subjects(kind, keys) for kind, keys in ids.items()}
        gone = [event for event in rows if event.subject_type == "plan" and event.subject_id not in found["plan"]]
        deletions = Event.objects.filter(action="deleted", subject_id__in={event.subject_id for event in gone})
        titles = dict(deletions.values_list("subject_id", "detail__note"))
        plan_of = {event.subject_id: event.detail.get("plan") for event in rows if event.subject_type == "verification"}
        plans = Plan.objects.only("title").in_bulk(set(filter(None, plan_of.values())))
        titles |= {report: plans[plan].title for report, plan in plan_of.items() if plan in plans}
        for event in rows:
            event.row = found[event.subject_type].get(event.subject_id)
            event.last_title = titles.get(event.subject_id)


def _last_name(event: Any) -> str:
    """Of something that has no page, or has one no more."""
    named = (event.detail.get(key) for key in ("pr", "name", "branch"))
    return str(event.last_title or next(filter(None, named), event.subject_id))


def _subjects(kind: str, ids: set[str]) -> dict[str, Model]:
    model: type[Model] | None
    if kind in NAMED_BY:
        label, field = NAMED_BY[kind]
        model = apps.get_model(label)
    else:
        registered = filter(admin.site.is_registered, apps.get_models())
        of_kind = (one for one in registered if getattr(admin.site.get_model_admin(one), "subject_type", "") == kind)
        model, field = next(of_kind, None), "pk"
    if not model:
        return {}
    rows = model._default_manager.filter(**{f"{field}__in": ids}).annotate(named=F(field))
    return {str(row.named): row for row in rows}
