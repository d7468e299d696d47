"""One action on the rows that a person ticked in a list. Each row is judged, and done, by itself."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from django.contrib import messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from tendril.core import versions
from tendril.core.admin import receipts
from tendril.core.admin.actions import Action, about, page
from tendril.core.errors import DomainError
from tendril.plain import counted

MAX_ROWS = 500
REFUSALS_SHOWN = 5


def seen_field(row: Model, actions: dict[str, Action]) -> SafeString:
    """The row's version for each of these actions. It is one field, as a request holds only so many."""
    marks = " ".join(f"{name}:{versions.of(action.shown(row))}" for name, action in actions.items())
    return format_html('<input type="hidden" name="seen-{}" value="{}">', row.pk, marks)


def run(name: str, model_admin: Any, request: HttpRequest, listed: QuerySet[Any]) -> HttpResponse | None:
    """Apply the action. Ask first if it has something to explain, or if the list did not show every row."""
    action, ticked = model_admin.page_actions[name], set(request.POST.getlist(ACTION_CHECKBOX_NAME))
    takes_all_pages = request.POST.get("select_across") == "1"
    # A row that has left the list's filter since is still one that was ticked.
    chosen = listed if takes_all_pages else model_admin.get_queryset(request).filter(pk__in=ticked)
    rows = list(chosen[: MAX_ROWS + 1])
    if len(rows) > MAX_ROWS:
        messages.error(request, f"One action takes at most {MAX_ROWS} rows. Nothing was changed.")
        return None
    seen = {row: _seen(request, row, name) for row in rows}
    must_ask = (action.explain or action.explain_in_bulk) and "confirmed" not in request.POST
    if rows and (must_ask or None in seen.values()):
        return _ask(request, model_admin, name, rows)
    _apply_to_each(request, action, seen)
    if not takes_all_pages and len(rows) < len(ticked):
        messages.warning(request, f"{counted(len(ticked) - len(rows), 'row')} had gone already.")
    return None


def _seen(request: HttpRequest, row: Model, name: str) -> str | None:
    marks = (mark.partition(":") for mark in request.POST.get(f"seen-{row.pk}", "").split())
    return next((version for action, _, version in marks if action == name), None)


def _ask(request: HttpRequest, model_admin: Any, name: str, rows: Sequence[Model]) -> HttpResponse:
    action = model_admin.page_actions[name]
    listed = [(row, model_admin.state_of(row), seen_field(row, {name: action})) for row in rows]
    context = {"action": action, "name": name, "listed": listed, "crumbs": [model_admin.crumb()]}
    return page(request, "console/bulk.html", f"{action.label}: {len(rows)} chosen", **context)


def _apply_to_each(request: HttpRequest, action: Action, seen: dict[Model, str | None]) -> None:
    def work(row: Model) -> receipts.Outcome:
        form = action.form_for(row)
        form.seen, form.cleaned_data = seen[row] or "", {}  # a list has none of the form's own fields
        action.apply(row, request.user.get_username(), form)
        return receipts.Outcome(action.label, request.path)

    refusals = []
    for row in seen:
        try:
            receipts.once(request, partial(work, row), atomic=action.atomic, part=str(row.pk))
        except DomainError as error:
            refusals.append(about(row, error.detail))
    if len(refusals) < len(seen):
        messages.success(request, f"{action.label}: done for {len(seen) - len(refusals)} of {len(seen)}.")
    for refusal in refusals[:REFUSALS_SHOWN]:
        messages.error(request, refusal)
    if len(refusals) > REFUSALS_SHOWN:
        messages.error(request, f"{len(refusals) - REFUSALS_SHOWN} more were refused.")
