"""The console's page on which a person edits the tasks that an agent proposed, and queues them."""

from typing import Any

from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect

from plans import forms, shown
from plans.drafting import proposals
from plans.models import Plan, Proposal
from tendril.core import versions
from tendril.core.admin import receipts
from tendril.core.admin.actions import page, refusal, require
from tendril.core.admin.display import url_of
from tendril.core.errors import DomainError


def respond(request: HttpRequest, plan: Plan, crumb: tuple[str, str]) -> HttpResponse:
    if request.method == "POST":
        return _save(request, plan, crumb)
    version = _version(plan)  # read first, so that it is never newer than the tasks on the page
    if not (proposal := _open_proposal(plan)):
        return HttpResponseRedirect(url_of(plan))
    return _page(request, plan, crumb, formset=forms.ProposalForms(initial=proposal.tasks), seen=version)


def _save(request: HttpRequest, plan: Plan, crumb: tuple[str, str]) -> HttpResponse:
    require(request, "plans.change_plan", "tasks.add_task")
    if earlier := receipts.earlier(request):
        return earlier.reply(request)
    formset, seen = forms.ProposalForms(request.POST), request.POST.get("seen", "")
    context: dict[str, Any] = {"formset": formset, "seen": seen}
    if formset.is_valid():
        try:
            return receipts.once(request, lambda: _apply(request, plan, seen, formset.tasks())).reply(request)
        except versions.Stale as error:
            context |= {"error": refusal(error), "seen": _version(plan), "is_overtaken": True}
        except DomainError as error:
            context["error"] = refusal(error)
    return _page(request, plan, crumb, **context)


@transaction.atomic
def _apply(request: HttpRequest, plan: Plan, seen: str, tasks: list[dict[str, Any]]) -> receipts.Outcome:
    actor = request.user.get_username()
    shown.lock(plan)
    versions.require(seen, shown.with_proposal(plan), shown.STALE)
    proposal = proposals.edit(plan, actor, tasks)
    if "queue" not in request.POST:
        return receipts.Outcome("Saved.", request.path)
    proposals.approve(plan, actor)
    return receipts.Outcome(f"The tasks are queued. {proposals.notice(proposal)}".strip(), url_of(plan))


def _page(request: HttpRequest, plan: Plan, crumb: tuple[str, str], **context: Any) -> HttpResponse:
    """With no open proposal, it only gives the person back what they typed."""
    if proposal := _open_proposal(plan):
        context |= {"proposal": proposal, "notice": proposals.notice(proposal)}
    crumbs = [crumb, (plan.title, url_of(plan))]
    return page(request, "console/proposal.html", "Proposed tasks", crumbs=crumbs, row=plan, **context)


def _open_proposal(plan: Plan) -> Proposal | None:
    return Proposal.objects.filter(plan=plan, approved_at=None).first()


def _version(plan: Plan) -> str:
    return versions.of(shown.with_proposal(plan))
