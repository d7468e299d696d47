"""The one way in which the console changes anything: a POST, a permission, and a domain function.

Every form names the version of its row that was shown, and is acted on once however often it is sent.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import Model
from django.forms import Textarea, TextInput
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.text import Truncator

from tendril.core import versions
from tendril.core.admin import receipts
from tendril.core.admin.display import url_of
from tendril.core.admin.forms import ActionForm
from tendril.core.admin.receipts import Outcome
from tendril.core.errors import Conflict, DomainError

# For these codes the hint names a REST call, which is no help to someone who has buttons.
HINTS = {
    "NO_OPEN_COMMENTS": "Comment first.",
    "NO_PROPOSAL": "",
    "NO_REPOSITORY": "Register one under Repositories.",
    "OPEN_COMMENTS": "Send them to the agent.",
    "PLAN_ALREADY_COMPLETED": "To change its work, comment on it and send that to the agent.",
    "PLAN_NOT_APPROVED": "Approve it first.",
    "PLAN_NOT_FOUND": "",
    "REPOSITORY_NOT_FOUND": "",
    "SCHEDULE_NOT_FOUND": "",
    "TOKEN_NOT_FOUND": "",
    "TOKEN_REVOKED": "Mint a new one.",
    "TOO_MANY_WORKTREES": "Remove some under Worktrees.",
    "WORKTREE_NOT_FOUND": "",
}


@dataclass(frozen=True)
class Action:
    label: str
    function: Callable[..., Any]  # of the row, the person's name and the form's arguments
    done: str | Callable[[Any], str]  # or a function of what `function` returned
    form: type[ActionForm] = ActionForm
    needs: str = "change"  # the permission: add, change or delete
    when: Callable[[Any], object] = lambda row: True  # where the function itself would not refuse
    shows: Callable[[Any], versions.Shown] | None = None  # what the decision rests on, if not the admin's `shown`
    atomic: bool = True  # False for a function that waits for git or another host, and so must hold no lock
    explain: str = ""  # with this, a button leads to a page that says it and asks first
    bulk: bool = False
    explain_in_bulk: str = ""  # for one that asks first only there
    button: str = ""  # on its own page, if not the label
    template: str = "console/form.html"

    def shown(self, row: Any) -> versions.Shown:
        if row is None:
            return {}
        return (self.shows or self.form.shown or _admin_of(row).shown)(row)

    def form_for(self, row: Any, data: Any = None, **options: Any) -> ActionForm:
        return self.form(data, row=row, version=versions.of(self.shown(row)), **options)

    def apply(self, row: Any, actor: str, form: ActionForm) -> Any:
        def require_as_seen() -> None:
            if names := form.overtaken(versions.changed(form.seen, self.shown(row))):
                raise versions.Stale(names)

        if row is not None:
            _admin_of(row).check_afresh(row, require_as_seen, lock=self.atomic)
        if not self.when(row):
            raise Conflict("NOT_APPLICABLE", f"“{self.label}” does not apply to it in its present state.")
        return self.function(row, actor, **form.arguments())

    def report(self, row: Any, result: Any) -> str:
        return about(row, self.done(result) if callable(self.done) else self.done)


@dataclass(frozen=True)
class Secret:
    """What an action returns to have values shown once. They are kept nowhere, not even in the session."""

    values: dict[str, str]


def page(request: HttpRequest, template: str, title: str, **context: Any) -> TemplateResponse:
    return TemplateResponse(request, template, {**admin.site.each_context(request), "title": title, **context})


def require(request: HttpRequest, *permissions: str) -> None:
    if not request.user.has_perms(permissions):
        raise PermissionDenied


def submit(request: HttpRequest, action: Action, row: Model | None, home: str, **context: Any) -> HttpResponse:
    """Show the action's form or, for a POST, apply it. A refusal keeps what the person typed."""
    posted = request.POST if request.method == "POST" else None
    if posted and (earlier := receipts.earlier(request)):
        return earlier.reply(request)
    form = action.form_for(row, posted, initial=_suggested(request, action))
    asked = request.POST.get("next", "")
    back = asked if url_has_allowed_host_and_scheme(asked, None) else ""

    def work() -> Outcome:
        result = action.apply(row, request.user.get_username(), form)
        if isinstance(result, Secret):
            return Outcome(action.report(row, result), home, secret=result.values)
        made = url_of(result) if _is_new_page(result, row) else ""
        return Outcome(action.report(row, result), made or back or home)

    if form.is_valid():
        try:
            outcome = receipts.once(request, work, atomic=action.atomic)
        except DomainError as error:
            if not form.visible_fields():
                messages.error(request, about(row, refusal(error)))
                return HttpResponseRedirect(url_of(row) if row else home)
            form.add_error(None, refusal(error))
            if isinstance(error, versions.Stale):
                form.catch_up(action.shown(row))
        else:
            if not outcome.secret:
                return outcome.reply(request)
            secret = Secret(outcome.secret)
            return page(request, "console/secret.html", outcome.message, secret=secret, back=home, **context)
    leave = back or (url_of(row) if row else home)
    return page(
        request, action.template, action.label, action=action, form=form, row=row, next=back, back=leave, **context
    )


def gone(request: HttpRequest, action: Action, back: tuple[str, str]) -> HttpResponse:
    """The reply to a POST for a row that no longer exists, perhaps because this very form deleted it."""
    if earlier := receipts.earlier(request):
        return earlier.reply(request)
    boxes = [name for name, field in action.form.base_fields.items() if isinstance(field.widget, TextInput | Textarea)]
    typed = [request.POST[name] for name in boxes if request.POST.get(name)]
    reply = page(request, "console/gone.html", action.label, typed=typed, crumbs=[back])
    reply.status_code = 404
    return reply


def refusal(error: DomainError) -> str:
    return f"{error.detail} {HINTS.get(error.code, error.hint)}".strip()


def about(row: Model | None, text: str) -> str:
    return f"{Truncator(str(row)).chars(80)}: {text}" if row else text


def _admin_of(row: Model) -> Any:
    return admin.site.get_model_admin(type(row))


def _is_new_page(result: object, row: Model | None) -> bool:
    """Something that the action made, such as the plan that reverts this one."""
    return isinstance(result, Model) and (row is None or (type(result) is type(row) and result != row))


def _suggested(request: HttpRequest, action: Action) -> dict[str, str]:
    return {name: request.GET[name] for name in action.form.from_address if name in request.GET}
