"""The one way in which the console changes anything: a POST, a permission, and a domain function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import Model
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.text import Truncator

from tendril.core.admin.display import url_of
from tendril.core.admin.forms import ActionForm
from tendril.core.errors import Conflict, DomainError

MAX_BULK_ROWS = 500
REFUSALS_SHOWN = 5


@dataclass(frozen=True)
class Action:
    label: str
    function: Callable[..., Any]  # of the row, the person's name and the form's arguments
    done: str
    form: type[ActionForm] = ActionForm
    needs: str = "change"  # the permission: add, change or delete
    when: Callable[[Any], object] = lambda row: True  # where the function itself would not refuse
    explain: str = ""  # with this, a button leads to a page that says it and asks first
    bulk: bool = False
    button: str = ""  # on its own page, if not the label
    template: str = "console/form.html"

    def apply(self, row: Any, actor: str, **arguments: Any) -> Any:
        if not self.when(row):
            raise Conflict("NOT_APPLICABLE", f"“{self.label}” does not apply to it in its present state.")
        return self.function(row, actor, **arguments)


def page(request: HttpRequest, template: str, title: str, **context: Any) -> TemplateResponse:
    return TemplateResponse(request, template, {**admin.site.each_context(request), "title": title, **context})


def require(request: HttpRequest, *permissions: str) -> None:
    if not request.user.has_perms(permissions):
        raise PermissionDenied


def submit(request: HttpRequest, action: Action, row: Model | None, home: str, **context: Any) -> HttpResponse:
    """Show the action's form or, for a POST, apply it. A refusal keeps what the person typed."""
    form = action.form(request.POST if request.method == "POST" else None, row=row, initial=_suggested(request, action))
    asked = request.POST.get("next", "")
    back = asked if url_has_allowed_host_and_scheme(asked, None) else ""
    if form.is_valid():
        try:
            result = action.apply(row, request.user.get_username(), **form.arguments())
        except DomainError as error:
            if not form.visible_fields():
                messages.error(request, _about(row, str(error)))
                return HttpResponseRedirect(url_of(row) if row else home)
            form.add_error(None, str(error))
        else:
            if isinstance(result, Secret):
                return page(request, "console/secret.html", action.done, secret=result, back=home, **context)
            messages.success(request, _about(row, action.done))
            made = url_of(result) if row is None and isinstance(result, Model) else ""
            return HttpResponseRedirect(back or made or home)
    leave = back or (url_of(row) if row else home)
    return page(
        request, action.template, action.label, action=action, form=form, row=row, next=back, back=leave, **context
    )


def apply_to_each(request: HttpRequest, action: Action, rows: Sequence[Model]) -> None:
    if len(rows) > MAX_BULK_ROWS:
        messages.error(request, f"One action takes at most {MAX_BULK_ROWS} rows. Nothing was changed.")
        return
    refusals = []
    for row in rows:
        try:
            action.apply(row, request.user.get_username())
        except DomainError as error:
            refusals.append(_about(row, error.detail))
    if len(refusals) < len(rows):
        messages.success(request, f"{action.label}: done for {len(rows) - len(refusals)} of {len(rows)}.")
    for refusal in refusals[:REFUSALS_SHOWN]:
        messages.error(request, refusal)
    if len(refusals) > REFUSALS_SHOWN:
        messages.error(request, f"{len(refusals) - REFUSALS_SHOWN} more were refused.")


@dataclass(frozen=True)
class Secret:
    """What an action returns to have values shown once. They are kept nowhere, not even in the session."""

    values: dict[str, str]


def _suggested(request: HttpRequest, action: Action) -> dict[str, str]:
    return {name: request.GET[name] for name in action.form.from_address if name in request.GET}


def _about(row: Model | None, text: str) -> str:
    return f"{Truncator(str(row)).chars(80)}: {text}" if row else text
