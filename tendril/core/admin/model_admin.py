from collections.abc import Callable
from functools import partial
from typing import Any

from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.utils import label_for_field, lookup_field, unquote
from django.core.exceptions import BadRequest, ValidationError
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern, path
from django.utils.html import format_html
from django.utils.text import capfirst
from unfold.admin import ModelAdmin

from tendril.core import versions
from tendril.core.admin import bulk
from tendril.core.admin.actions import Action, gone, page, require, submit
from tendril.core.admin.display import url_for, url_of
from tendril.core.admin.paging import NearPaginator, number_in
from tendril.core.errors import NotFound
from tendril.core.models import Event

HISTORY_SHOWN = 60


class ActionAdmin(ModelAdmin):
    """A model's list, page and actions. Django's own saving and deleting, which know no rules, get no route."""

    page_actions: dict[str, Action] = {}
    add: Action | None = None
    other_adds: dict[str, Action] = {}  # more ways to make a row
    facts: tuple[Any, ...] = ()  # what a row's page shows, as in `list_display`
    heading = ""
    when_empty = ""
    subject_type = ""  # of its events
    page_template = "console/row.html"

    change_list_template = "console/list.html"
    list_per_page = 50
    list_max_show_all = 0
    show_full_result_count = False
    empty_value_display = "\N{EN DASH}"

    def get_urls(self) -> list[URLPattern]:
        routes = {
            "changelist": ("", self.changelist_view),
            "add": ("add/", self.add_page),
            "change": ("<str:key>/change/", self.row_page),
            "action": ("<str:key>/do/<str:name>/", self.action_page),
            **self.more_routes(),
            "new": ("new/<str:name>/", self.add_page),
            "short": ("<str:key>/", lambda request, key: HttpResponseRedirect("change/")),
        }
        prefix = f"{self.opts.app_label}_{self.opts.model_name}"
        guard = self.admin_site.admin_view
        return [path(route, guard(view), name=f"{prefix}_{name}") for name, (route, view) in routes.items()]

    def more_routes(self) -> dict[str, tuple[str, Callable[..., Any]]]:
        return {}

    def shown(self, row: Any) -> versions.Shown:
        """What a decision on the row rests on. Name less than this for a row that also changes by itself."""
        return {"_record": [field.value_from_object(row) for field in self.opts.concrete_fields]}

    def check_afresh(self, row: Any, check: Callable[[], None], *, lock: bool) -> None:
        self.reload(row, lock=lock)
        check()

    def reload(self, row: Any, *, lock: bool) -> None:
        """Read the row afresh before a decision. Override it where other locks must be taken before the row's."""
        rows = self.model._default_manager.all()
        try:
            row.refresh_from_db(from_queryset=rows.select_for_update(no_key=True, of=("self",)) if lock else rows)
        except self.model.DoesNotExist:
            raise NotFound("NOT_FOUND", "It has been deleted.") from None

    def state_of(self, row: Any) -> object:
        """What stands beside a row's name when a person is asked to confirm: the list's second column."""
        return lookup_field(self.list_display[1], row, self)[2]

    def permission(self, action: str) -> str:
        return f"{self.opts.app_label}.{action}_{self.opts.model_name}"

    def has_add_permission(self, request: HttpRequest) -> bool:
        return bool(self.add) and super().has_add_permission(request)

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """Only the declared filters: Django's would let anyone guess a hidden field letter by letter."""
        return lookup in {getattr(spec, "parameter_name", None) for spec in self.list_filter}

    def bulk_actions(self) -> dict[str, Action]:
        return {name: action for name, action in self.page_actions.items() if action.bulk}

    def get_actions(self, request: HttpRequest) -> dict[str, Any]:
        return {
            name: (partial(bulk.run, name), name, action.label)
            for name, action in self.bulk_actions().items()
            if request.user.has_perm(self.permission(action.needs))
        }

    def action_checkbox(self, row: Any) -> str:
        return format_html("{}{}", super().action_checkbox(row), bulk.seen_field(row, self.bulk_actions()))

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        for chosen in request.POST.getlist(ACTION_CHECKBOX_NAME):
            try:
                self.opts.pk.to_python(chosen)
            except ValidationError:
                raise BadRequest("A chosen row has no valid id.") from None
        return super().changelist_view(request, {"title": self.crumb()[0], **(extra_context or {})})

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        listing = super().get_changelist_instance(request)
        self.look_up_for(list(listing.result_list))
        return listing

    def look_up_for(self, rows: list[Any]) -> None:
        """Give the rows of one page whatever their columns need from other tables, in a few queries for all."""

    def get_paginator(self, request: HttpRequest, queryset: Any, per_page: int, *_: Any) -> NearPaginator:
        return NearPaginator(queryset, per_page, max(number_in(request, "p"), 1))

    def filtered(self, request: HttpRequest) -> QuerySet[Any]:
        """The rows that the list would show for this request, on all its pages."""
        rows = self.get_search_results(request, self.get_queryset(request), request.GET.get("q", ""))[0]
        for spec in self.list_filter:
            rows = spec(request, dict(request.GET.lists()), self.model, self).queryset(request, rows)
        return rows

    def crumb(self) -> tuple[str, str]:
        return self.heading or capfirst(str(self.opts.verbose_name_plural)), url_for(self.model, "changelist")

    def find(self, request: HttpRequest, key: str) -> Any:
        require(request, self.permission("view"))
        if row := self.get_object(request, unquote(key)):
            return row
        raise Http404

    def crumbs(self, row: Any) -> list[tuple[str, str]]:
        """The way to the row's page. Deleting the row leads one step back."""
        return [self.crumb(), (str(row), url_of(row))]

    def add_page(self, request: HttpRequest, name: str = "") -> HttpResponse:
        if not (action := self.other_adds.get(name) if name else self.add):
            raise Http404
        require(request, self.permission("add"))
        return submit(request, action, None, self.crumb()[1], crumbs=[self.crumb()])

    def action_page(self, request: HttpRequest, key: str, name: str) -> HttpResponse:
        if not (action := self.page_actions.get(name)):
            raise Http404
        require(request, self.permission(action.needs))
        try:
            row = self.find(request, key)
        except Http404:
            if request.method != "POST":
                raise
            return gone(request, action, self.crumb())
        crumbs = self.crumbs(row)
        _, home = crumbs[-2] if action.needs == "delete" else crumbs[-1]
        return submit(request, action, row, home, crumbs=crumbs)

    def row_page(self, request: HttpRequest, key: str) -> HttpResponse:
        row = self.find(request, key)
        self.look_up_for([row])
        values = [(label_for_field(fact, self.model, self), lookup_field(fact, row, self)[2]) for fact in self.facts]
        context = {
            "row": row,
            "page_actions": list(self.page_actions),
            "facts": [(capfirst(str(label)), value) for label, value in values if value not in (None, "")],
            "history": self.history(row).order_by("-id")[:HISTORY_SHOWN],
            **self.page_context(request, row),
        }
        return page(request, self.page_template, self.title_of(row), crumbs=[self.crumb()], **context)

    def title_of(self, row: Any) -> str:
        return str(row)

    def page_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        return {}

    def history(self, row: Model) -> QuerySet[Event]:
        return Event.objects.filter(subject_type=self.subject_type, subject_id=str(row.pk))
