"""Plans in the console."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from plans import (
    comment_admin,  # noqa: F401  # it registers its pages
    editing,
    forms,
    labels,
    lifecycle,
    pause_admin,  # noqa: F401  # likewise
    previews,
    proposal_page,
    reverting,
    runs,
    shown,
    stack_page,
    stacks,
    submitting,
    take_over,
)
from plans.dispatch import descendants
from plans.drafting import proposals
from plans.merge_queue import consent
from plans.models import Plan, Proposal, Turn
from plans.standing import LANDING, WAITS_IN, Standing, State, Waiting
from tendril.core import versions
from tendril.core.admin import filters
from tendril.core.admin.actions import Action
from tendril.core.admin.display import code, column, cost, link_to, two_lines, when
from tendril.core.admin.model_admin import ActionAdmin
from tendril.core.errors import Invalid
from tendril.plain import shorten
from worktrees.models import Repository, Worktree

TURNS_SHOWN = REVISIONS_SHOWN = 20
STATES = {
    "needs_you": filters.where("Waiting for a person", needs_person_since__isnull=False),
    **filters.each("state", State.choices),
    State.FAILED.value: ("Failed", lambda plans: plans.filter(labels.HAS_FAILED)),
    "question": filters.where("Question", waiting=Waiting.QUESTION),
    "visual": filters.where("Visual difference", waiting=Waiting.VISUAL),
    "cancelled": filters.where("Cancelled", waiting=Waiting.CANCELLED),
    "stopped": filters.where("Stopped", waiting=Waiting.PARENT_REJECTED),
    **filters.each("standing", [(standing.value, standing.label) for standing in LANDING]),
    Standing.REJECTED.value: filters.where("Rejected, or cannot land", waiting__in=WAITS_IN[Standing.REJECTED]),
    "reverted": ("Reverted", lambda plans: plans.exclude(reverted_commit="")),
}


def create(_: None, actor: str, repository: Repository, **fields: str) -> Plan:
    return editing.create(repository, actor, **fields)


def submit(_: None, actor: str, repository: Repository, **fields: str) -> Plan:
    return submitting.submit(repository, actor, **fields)


def approve_and_run(plan: Plan, actor: str) -> None:
    if Proposal.objects.filter(plan=plan).exists():
        hint = "To run it all the same, approve it first."
        raise Invalid("PLAN_WAS_SPLIT", "It has been split into tasks, so a run would do their work twice.", hint)
    editing.approve(plan, actor)
    runs.run(plan, actor)


def checked_out(worktree: Worktree) -> str:
    return " ".join([f"checked out at {worktree.path}.", *worktree.notes])


def latest(plan: Plan) -> str:
    return shorten(labels.reason(plan), 160) if plan.phase_detail or plan.detail else ""


def undone(plan: Plan) -> str | None:
    original = Plan.objects.filter(pk=plan.reverts).first() if plan.reverts else None
    return link_to(original) if original else None


@admin.register(Plan)
class PlanAdmin(ActionAdmin):
    subject_type = "plan"
    page_template = "console/plan.html"
    when_empty = "A plan is a piece of work for one agent. Write one, or queue a task for Tendril."
    search_fields = ("title", "slug", "task")
    search_help_text = "Title, slug or task"
    list_filter = (
        filters.by_choice("state", STATES),
        filters.by_text("agent", "agent"),
        filters.by_text("repo", "repository__name"),
    )
    list_display = (
        column("Plan", lambda plan: two_lines(plan.title, latest(plan) or plan.slug)),
        column("State", labels.status, "state"),
        column("Repository", lambda plan: plan.repository.name),
        "agent",
        column("Cost", cost, "cost_usd"),
        when("Changed", "moved_at"),
    )
    facts = (
        *("repository", "agent", "model", "profile"),
        column("Lands on", lambda plan: code(plan.lands_on)),
        column("Submitted from", lambda plan: plan.from_branch and code(plan.from_branch)),
        column("Undoes", undone),
        column("Branch", lambda plan: code(plan.branch)),
        column("Commit", lambda plan: plan.commit and code(plan.commit[:10])),
        column("Landed as", lambda plan: plan.landed_commit and code(plan.landed_commit[:10])),
        column("Written by", lambda plan: plan.created_by),
        column("Co-authors", lambda plan: ", ".join(plan.co_authors)),
    )
    # Those that are not atomic read the base's config with git, or wait for a host.
    add = Action(
        "New plan", create, "The plan is saved as a draft.", forms.NewPlanForm, button="Save as a draft", atomic=False
    )
    other_adds = {
        "branch": Action(
            "Submit a branch",
            submit,
            "The branch is submitted.",
            forms.SubmitForm,
            explain="Anybody's branch goes through the gates, with no agent. It lands only when a person merges it.",
            atomic=False,
        )
    }
    page_actions = {
        "start": Action("Approve and run", approve_and_run, "approved, and running.", atomic=False, bulk=True),
        "approve": Action("Approve", editing.approve, "approved.", bulk=True),
        "run": Action("Run", runs.run, "running.", atomic=False, bulk=True),
        "run_with": Action("Run with other gates", runs.run, "running.", forms.ProfileForm, atomic=False),
        "retry": Action(
            "Have the agent try again",
            runs.go_on,
            "the agent is told why it did not land.",
            when=lambda plan: plan.standing == Standing.REJECTED,
        ),
        "cancel": Action(
            "Cancel",
            runs.cancel,
            "cancelled. The work so far is kept.",
            shows=shown.state,
            bulk=True,
            explain_in_bulk="Its run stops, or it leaves the merge queue. The work so far is kept.",
        ),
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
        "checkout": Action("Check out", take_over.check_out, checked_out, atomic=False),
        "verify": Action("Verify", take_over.verify, "the gates have its branch, with no agent.", atomic=False),
        "preview": Action("Preview", previews.start, "its app is served for an hour.", atomic=False),
        "stop_preview": Action("Stop the preview", previews.stop, "its preview is stopped.", shows=shown.preview),
        "revert": Action(
            "Revert",
            reverting.revert,
            "this new plan undoes it.",
            forms.RevertForm,
            explain="A new plan takes its change out again, through the gates and the merge queue. If that is not the "
            "clean inverse, it waits for your Merge. Once it has landed, the undone task is blocked.",
        ),
        "edit": Action(
            "Edit",
            editing.edit,
            "saved.",
            forms.EditPlanForm,
            button="Save",
            explain="A new text or base needs approval again.",
            atomic=False,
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

    def check_afresh(self, row: Plan, check: Callable[[], None], *, lock: bool) -> None:
        super().check_afresh(row, check, lock=lock)
        if not lock:
            row.precondition = check  # once more, when the function comes to lock it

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
            "status": labels.status(row),
            "tone": "hitl" if row.protected_changes and not row.landing else labels.of(row)[0],
            "steps": lifecycle.allowed_steps(row),
            "checkout": take_over.checkout_of(row),
            "undoing": reverting.revert_of(row) if row.standing == Standing.MERGED else None,
            "comments": comments,
            "open_comments": sum(comment.is_open for comment in comments),
            "revisions": row.revisions.order_by("-id")[:REVISIONS_SHOWN],
            "turns": list(Turn.objects.filter(run__plan=row).order_by("-id")[:TURNS_SHOWN])[::-1],
            "proposal": Proposal.objects.filter(plan=row).first(),
        }

    def stack_page(self, request: HttpRequest, key: str) -> HttpResponse:
        return stack_page.respond(request, self.find(request, key), self.crumb())

    def proposal_page(self, request: HttpRequest, key: str) -> HttpResponse:
        return proposal_page.respond(request, self.find(request, key), self.crumb())
