"""The console's page on which a person reviews a whole stack, and merges it."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse

from plans import (
    forms,
    stack_review,
)
from plans.models import Plan
from tendril.core.admin.actions import page, refusal, require
from tendril.core.admin.display import url_for, url_of
from tendril.core.errors import DomainError, Invalid
from tendril.plain import shorten

MESSAGE_CHARS = 1000


def respond(request: HttpRequest, plan: Plan, crumb: tuple[str, str]) -> HttpResponse:
    if request.method == "POST":
        return _merge(request, plan)
    members = stack_review.members(plan)
    if len(members) < 2:
        return HttpResponseRedirect(url_of(plan))
    mergeable = [member for member in members if member.is_mergeable]
    context = {
        "row": members[0].plan,
        "members": members,
        "plans": [member.plan for member in members],
        "mergeable": mergeable,
        "seen": forms.StackConsentForm.as_text(member.seen for member in mergeable),
        "left_out": [member for member in members if member.left_out],
        "first": [member for member in members if member.concerns],
    }
    title = f"{members[0].plan.title}, and {len(members) - 1:,} more"
    return page(request, "console/stack.html", title, crumbs=[crumb], **context)


def _merge(request: HttpRequest, plan: Plan) -> HttpResponse:
    require(request, "plans.change_plan")
    form = forms.StackConsentForm(request.POST)
    try:
        if not form.is_valid():
            raise Invalid("BAD_REQUEST", "That Merge named no plans.", "Reload the page.")
        done, *exceptions = stack_review.merge(plan, request.user.get_username(), **form.cleaned_data)
    except DomainError as error:
        messages.error(request, refusal(error))
        return HttpResponseRedirect(url_for(Plan, "stack", plan.pk))
    messages.success(request, done)
    if exceptions:
        messages.warning(request, shorten(" ".join(exceptions), MESSAGE_CHARS))
    return HttpResponseRedirect(reverse("admin:index"))
