"""Plans and pauses in the console."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse

from plans import editing, forms, lifecycle, pauses, runs, shown, stack_review, stacks
from plans.dispatch import descendants
from plans.drafting import proposals
from plans.merge_queue import consent
from plans.models import Pause, Plan, Proposal, Turn
from plans.standing import LANDING, State, Waiting
from tendril.core import versions
from tendril.core.admin import filters
from tendril.core.admin.actions import Action, page, require
from tendril.core.admin.display import badge, code, column, dollars, two_lines, url_for, url_of, when
from tendril.core.admin.model_admin import ActionAdmin
from tendril.core.errors import DomainError, Invalid
from tendril.plain import shorten
from worktrees.models import Repository

LANDING_CHOICES = [(standing.value, standing.label) for standing in LANDING]
MESSAGE_CHARS = 1000
TURNS_SHOWN = REVISIONS_SHOWN = 20


def create(_: None, actor: str, repository: Repository, **fields: str) -> Plan:
    return editing.create(repository, actor, **fields)


def approve_and_run(plan: Plan, actor: str) -> None:
    editing.approve(plan, actor)
    runs.run(plan, actor)


def status(plan: Plan) -> str:
    return badge(plan.landing, plan.get_standing_display()) if plan.landing else badge(plan.state)


def latest(plan: Plan) -> str:
    return (plan.phase_detail or plan.detail)[:160]


@admin.register(Plan)
class PlanAdmin(ActionAdmin):
    subject_type = "plan"
    page_template = "console/plan.html"
    when_empty = "A plan is a piece of work for one agent. Write one, or queue a task for Tendril."
    search_fields = ("title", "slug", "task")
    search_help_text = "Title, slug or task"
    list_filter = (
        filters.by_choice("state", filters.each("state", State.choices) | filters.each("standing", LANDING_CHOICES)),
        filters.by_text("agent", "agent"),
        filters.by_text("repo", "repository__name"),
    )
    list_display = (
        column("Plan", lambda plan: two_lines(plan.title, latest(plan) or plan.slug)),
        column("State", status, "state"),
        column("Repository", lambda plan: plan.repository.name),
        "agent",
        column("Cost", lambda plan: dollars(plan.cost_usd), "cost_usd"),
        when("Changed", "moved_at"),
    )
    facts = (
        *("repository", "agent", "model", "profile"),
        column("Branch", lambda plan: code(plan.branch)),
        column("Commit", lambda plan: plan.commit and code(plan.commit[:10])),
        column("Landed as", lambda plan: plan.landed_commit and code(plan.landed_commit[:10])),
        column("Written by", lambda plan: plan.created_by),
    )
    add = Action("New plan", create, "The plan is saved as a draft.", forms.NewPlanForm, button="Save as a draft")
    page_actions = {
        "start": Action("Approve and run", approve_and_run, "approved, and running.", bulk=True),
        "approve": Action("Approve", editing.approve, "approved.", bulk=True),
        "run": Action("Run", runs.run, "running.", bulk=True),
        "run_with": Action("Run with other gates", runs.run, "running.", forms.ProfileForm),
        "cancel": Action("Cancel", runs.cancel, "cancelled. The work so far is kept.", shows=shown.state, bulk=True),
        "icebox": Action("Icebox", editing.icebox, "put in the icebox.", bulk=True),
        "draft": Action("Have an agent write it out", runs.draft, "an agent is writing it out."),
        "split": Action("Split into tasks", runs.split, "an agent is splitting it."),
        "discard": Action(
            "Discard the tasks", proposals.discard, "the proposed tasks are discarded.", shows=shown.with_proposal
        ),
        "answer": Action("Answer", runs.answer, "answered, and running again.", forms.AnswerForm),
        "accept": Action("Accept the difference", runs.accept_visual, "the difference is accepted."),
        "comment": Action("Comment", editing.annotate, "comment added.", forms.CommentForm),
        "revise": Action("Send to agent", runs.revise, "the agent has your comments.", shows=shown.with_comments),
        # Never in bulk: consent is for a commit that the person was shown.
        "merge": Action("Merge", consent.merge, "in the merge queue.", shows=shown.for_merge),
        "reject": Action("Reject", editing.reject, "rejected. Its branch stays.", forms.RejectForm),
        "redo": Action("Redo without it", descendants.redo, "the work built on it starts afresh.", atomic=False),
        "drop": Action("Cancel that work", descendants.cancel, "the work built on it is cancelled.", atomic=False),
        "edit": Action(
            "Edit",
            editing.edit,
            "saved.",
            forms.EditPlanForm,
            button="Save",
            explain="A new text needs approval again.",
        ),
        "delete": Action(
            "Delete", editing.delete, "deleted.", needs="delete", explain="Its log goes. Its branch stays."
        ),
    }

    def get_queryset(self, request: HttpRequest) -> QuerySet[Plan]:
        # Joined, the database would sort every plan to show fifty.
        return super().get_queryset(request).prefetch_related("repository")

    def shown(self, row: Plan) -> versions.Shown:
        return shown.of(row)

    def reload(self, row: Plan, *, lock: bool) -> None:
        if lock:
            shown.lock(row)
        else:
            super().reload(row, lock=False)

    def more_routes(self) -> dict[str, tuple[str, Callable[..., Any]]]:
        return {"proposal": ("<str:key>/proposal/", self.proposal_page), "stack": ("<str:key>/stack/", self.stack_page)}

    def page_context(self, request: HttpRequest, row: Plan) -> dict[str, Any]:
        comments, graph = list(row.annotations.all()), stacks.Stacks(row.repository_id)
        return {
            "stack": graph.whole_stack(row),
            "rests_on": graph.ancestors(row),
            "stopped": graph.descendants(row) if stacks.is_abandoned(row) else [],
            "status": status(row),
            "steps": lifecycle.allowed_steps(row),
            "accepts": row.waiting == Waiting.VISUAL,
            "comments": comments,
            "open_comments": sum(comment.is_open for comment in comments),
            "revisions": row.revisions.order_by("-id")[:REVISIONS_SHOWN],
            "turns": list(Turn.objects.filter(run__plan=row).order_by("-id")[:TURNS_SHOWN])[::-1],
            "proposal": Proposal.objects.filter(plan=row).first(),
        }

    def stack_page(self, request: HttpRequest, key: str) -> HttpResponse:
        plan = self.find(request, key)
        if request.method == "POST":
            return self._merge_stack(request, plan)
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
        return page(request, "console/stack.html", title, crumbs=[self.crumb()], **context)

    def _merge_stack(self, request: HttpRequest, plan: Plan) -> HttpResponse:
        require(request, self.permission("change"))
        form = forms.StackConsentForm(request.POST)
        try:
            if not form.is_valid():
                raise Invalid("BAD_REQUEST", "That Merge named no plans.", "Reload the page.")
            done, *exceptions = stack_review.merge(plan, request.user.get_username(), **form.cleaned_data)
        except DomainError as error:
            messages.error(request, str(error))
            return HttpResponseRedirect(url_for(Plan, "stack", plan.pk))
        messages.success(request, done)
        if exceptions:
            messages.warning(request, shorten(" ".join(exceptions), MESSAGE_CHARS))
        return HttpResponseRedirect(reverse("admin:index"))

    def proposal_page(self, request: HttpRequest, key: str) -> HttpResponse:
        plan = self.find(request, key)
        if not (proposal := Proposal.objects.filter(plan=plan, approved_at=None).first()):
            return HttpResponseRedirect(url_of(plan))
        posted = request.POST if request.method == "POST" else None
        formset = forms.ProposalForms(posted, initial=proposal.tasks)
        if posted is not None:
            require(request, self.permission("change"), "tasks.add_task")
            if formset.is_valid() and (reply := self._save_proposal(request, plan, formset.tasks())):
                return reply
        context = {"row": plan, "proposal": proposal, "formset": formset, "notice": proposals.notice(proposal)}
        seen = request.POST.get("seen", shown.version(plan))
        crumbs = [self.crumb(), (plan.title, url_of(plan))]
        return page(request, "console/proposal.html", "Proposed tasks", crumbs=crumbs, seen=seen, **context)

    def _save_proposal(self, request: HttpRequest, plan: Plan, tasks: list[dict[str, Any]]) -> HttpResponse | None:
        actor, queue = request.user.get_username(), "queue" in request.POST
        try:
            with shown.as_seen(plan, request.POST.get("seen", "")):
                proposal = proposals.edit(plan, actor, tasks)
                if queue:
                    proposals.approve(plan, actor)
        except DomainError as error:
            messages.error(request, str(error))
            return None
        messages.success(request, f"The tasks are queued. {proposals.notice(proposal)}" if queue else "Saved.")
        return HttpResponseRedirect(url_of(plan) if queue else request.path)


def pause(_: None, actor: str, agent: str, reason: str) -> None:
    if agent:
        pauses.pause_agent(agent, actor, reason)
    else:
        pauses.pause_factory(actor, reason)


@admin.register(Pause)
class PauseAdmin(ActionAdmin):
    when_empty = "Nothing is paused."
    ordering = ("since",)
    facts = (column("Why", pauses.explain), when("Since", "since"))
    list_display = (column("Paused", lambda pause: pause.name or "The factory"), *facts)
    add = Action(
        "Pause", pause, "Paused.", forms.PauseForm, explain="Agents finish their turn, and nothing new starts."
    )
    page_actions = {
        "resume": Action(
            "Resume",
            lambda pause, actor: pauses.resume(pause.kind, pause.name, actor),
            "resumed.",
            needs="delete",
            bulk=True,
        )
    }

    def get_queryset(self, request: HttpRequest) -> QuerySet[Pause]:
        return Pause.objects.in_force().order_by("since")
