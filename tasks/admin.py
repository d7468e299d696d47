"""Tasks and PR records in the console."""

import re
from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils.html import format_html

from tasks import access, claims, creation, editing, prs, why, wire
from tasks.forms import AnswerForm, EditTaskForm, NewTaskForm
from tasks.models import CLOSED, TENDRIL, PullRequest, Status, Task, stamp
from tasks.validation import read_time
from tendril.core.admin import filters
from tendril.core.admin.actions import Action
from tendril.core.admin.display import ago, badge, code, column, dollars, link, two_lines, when
from tendril.core.admin.model_admin import ActionAdmin
from tendril.core.versions import Shown

# 12, #12, acme/shop#12, or the pull request's address on any forge.
PR_REFERENCE = re.compile(
    r"(?:(?:https?://[^/]+/)?(?P<repo>[^\s#]+?)(?:#|(?:/-)?/(?:pulls?|merge_requests)/)|#?)(?P<number>[0-9]{1,9})/?"
)


def create(_: None, actor: str, **fields: Any) -> Task:
    given = {name: value for name, value in fields.items() if value}
    return creation.create(wire.body(status=Status.PENDING.value, **given), access.admin(actor))


def edit(task: Task, actor: str, **changes: Any) -> Task:
    return editing.update(task.pk, wire.body(**changes), access.admin(actor))


def release(task: Task, actor: str) -> Task:
    if task.status == Status.BLOCKED and task.skip_count:  # or else the very next skip would block it again
        claims.reset_skips(task.pk, access.admin(actor))
    return claims.release(task.pk, access.admin(actor))


def and_then(done: str) -> Callable[[Task], str]:
    """What an action reports. It adds what the task still waits for."""
    return lambda task: " ".join([done, *why.why(task)])


def claim_shown(row: Task | PullRequest) -> Shown:
    return {"holder": row.claimed_by, "_claim": row.claimed_at}


def standing_shown(task: Task) -> Shown:
    reason = task.blocked_reason if task.is_blocked else None
    return {
        "status": task.get_status_display(),
        **claim_shown(task),
        "reason": reason,
        "wait for a person": bool(task.hitl),
    }


def work_shown(task: Task) -> Shown:
    names = ("title", "description", "acceptance_criteria", "dependencies", "assignee", "repo", "base")
    return {name: getattr(task, name) for name in names} | {"allowed paths": task.allow_protected}


def pr_named(search: str, number_field: str) -> Q:
    """The condition for a search that names a pull request. For any other, one that nothing meets."""
    if not (found := PR_REFERENCE.fullmatch(search.strip())):
        return Q(pk__in=())
    return Q(**{number_field: int(found["number"])}) & (Q(repo__iexact=found["repo"]) if found["repo"] else Q())


def is_open(task: Task) -> bool:
    return task.status not in CLOSED


def claim_age(row: Task | PullRequest) -> str | None:
    if not (row.claimed_at and row.claimed_by) or getattr(row, "status", None) not in (None, Status.IN_PROGRESS):
        return None
    return format_html("{}<br><small>heard {}</small>", ago(read_time(row.claimed_at)), ago(row.heard_at))


def waits(task: Any) -> str:
    return format_html('<span class="why">{}</span>', " ".join(task.reasons)[:300] if is_open(task) else "")


@admin.register(Task)
class TaskAdmin(ActionAdmin):
    subject_type = "task"
    page_template = "console/task.html"
    change_list_template = "console/tasks.html"
    when_empty = "Queue a task for Tendril, or for an outside agent to claim."
    ordering = ("-created_at", "-position")
    search_fields = ("id", "title")
    search_help_text = "Id, title or PR number"
    list_display = (
        column("Task", lambda task: two_lines(task.title, " · ".join(filter(None, (task.pk, task.repo))))),
        column("Status", lambda task: badge(task.status, task.get_status_display()), "status"),
        column("Why it waits", waits),
        column("Agent", lambda task: task.claimed_by or task.assignee),
        column("Claimed", claim_age),
        when("Created", "created_at"),
    )
    facts = (
        column("Id", lambda task: code(task.pk)),
        *("repo", "assignee", "claimed_by"),
        column("Claimed", claim_age),
        *("priority", "session", "base", "branch", "agent_hint", "model", "source"),
        column("May change", lambda task: code(", ".join(task.allow_protected)) if task.allow_protected else None),
        column("Pull request", lambda task: link(task.pr_url, f"#{task.pr}" if task.pr else "")),
        column("Commit", lambda task: task.merge_commit and code(task.merge_commit[:10])),
        column("Cost", lambda task: None if task.cost_usd is None else dollars(task.cost_usd)),
        when("Created", "created_at"),
    )
    add = Action(
        "New task",
        create,
        "The task is queued.",
        NewTaskForm,
        button="Queue the task",
        template="console/task_form.html",
    )
    page_actions = {
        "clear_hitl": Action(
            "Go ahead",
            lambda task, actor, answer="": editing.clear_hitl(task.pk, access.admin(actor), answer),
            and_then("it has your go-ahead."),
            AnswerForm,
            shows=lambda task: {
                "question": task.question,
                "description": task.description,
                "wait for a person": bool(task.hitl),
            },
            bulk=True,
        ),
        "release": Action(
            "Release",
            release,
            and_then("released."),
            when=lambda task: is_open(task) and (task.claimed_by or task.status != Status.PENDING),
            shows=standing_shown,
            bulk=True,
        ),
        "let_through": Action(
            "Let through",
            lambda task, actor: editing.let_through(task.pk, access.admin(actor)),
            "let through.",
            when=lambda task: task.status == Status.PENDING and task.assignee == TENDRIL and task.waiting_code,
            shows=lambda task: {"_hold": task.waiting_code, **work_shown(task)},
            bulk=True,
        ),
        "hand_over": Action(
            "Hand to Tendril",
            lambda task, actor: edit(task, actor, assignee=TENDRIL),
            and_then("handed to Tendril."),
            when=lambda task: task.status == Status.PENDING and task.assignee != TENDRIL,
            bulk=True,
        ),
        "edit": Action("Edit", edit, "saved.", EditTaskForm, button="Save"),
        "complete": Action(
            "Mark done",
            lambda task, actor: claims.complete(task.pk, access.admin(actor)),
            "done.",
            when=is_open,
            explain="Tasks that depend on it can then start, whether or not its change has landed.",
            bulk=True,
        ),
        "cancel": Action(
            "Cancel task",
            lambda task, actor: edit(task, actor, status=Status.CANCELLED.value, cancelled_at=stamp()),
            "cancelled.",
            when=is_open,
            explain="Its run and its merge stop, and the work so far stays on its branch. Outside agents may then "
            "claim the tasks that depend on it. Tendril starts such a task only if you let it through.",
            bulk=True,
        ),
        "reopen": Action(
            "Reopen",
            lambda task, actor: editing.reopen(task.pk, access.admin(actor)),
            and_then("reopened."),
            when=lambda task: task.status in editing.REOPENABLE,
            bulk=True,
        ),
        "delete": Action(
            "Delete",
            lambda task, actor: editing.delete(task.pk, access.admin(actor)),
            "deleted.",
            needs="delete",
            explain="Its run and its merge stop. Tasks that depend on it will wait until it exists again, or until you "
            "remove that dependency. To let them go on without it, mark it done instead.",
        ),
    }

    def shown(self, row: Task) -> Shown:
        """Not the whole row, which every heartbeat changes."""
        return {**standing_shown(row), **work_shown(row)}

    def get_search_results(self, request: HttpRequest, queryset: QuerySet[Task], search_term: str) -> Any:
        by_words = super().get_search_results(request, queryset, search_term)[0]
        return by_words | queryset.filter(pr_named(search_term, "pr")), False

    def look_up_for(self, rows: list[Any]) -> None:
        reasons = why.for_each(rows)
        for task in rows:
            task.reasons = reasons[task.pk]

    def page_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        return {"reasons": row.reasons if is_open(row) else [], "asks": is_open(row) and row.hitl and row.note}


def unblock(pr: PullRequest, actor: str) -> None:
    if pr.skip_count:  # or else the very next skip would block it again
        prs.reset_skips(pr.pk, access.admin(actor))
    prs.update(pr.pk, wire.body(blocked=False, blocked_reason=None), access.admin(actor))


def why_blocked(pr: PullRequest) -> str | None:
    return pr.blocked_reason if pr.blocked else None


@admin.register(PullRequest)
class PullRequestAdmin(ActionAdmin):
    heading = "Pull requests"
    subject_type = "pr"
    page_template = "console/pull_request.html"
    when_empty = "Pull requests appear here once Tendril, under land = “pr”, or an outside agent records them."
    ordering = ("-created_at", "-position")
    search_fields = ("repo", "task_id")
    search_help_text = "Number, repository or task"
    list_filter = (filters.by_choice("state", filters.each("state", PullRequest.State.choices)),)
    summary = (
        column("State", lambda pr: badge("blocked" if pr.blocked else pr.state), "state"),
        column("Review", PullRequest.get_review_state_display),
        "claimed_by",
        column("Claimed", claim_age),
        when("Updated", "updated_at"),
    )
    list_display = (column("Pull request", lambda pr: two_lines(pr, why_blocked(pr) or pr.task_id or "")), *summary)
    facts = (*summary, "phase", column("Why it is blocked", why_blocked), "commit_sha", "review_cycles", "patch_cycles")
    page_actions = {
        "release": Action(
            "Release",
            lambda pr, actor: prs.release(pr.pk, access.admin(actor)),
            "released.",
            when=lambda pr: pr.claimed_by,
            shows=claim_shown,
            bulk=True,
        ),
        "unblock": Action(
            "Unblock",
            unblock,
            "unblocked.",
            when=lambda pr: pr.blocked,
            shows=lambda pr: {"reason": why_blocked(pr)},
            bulk=True,
        ),
    }

    def get_search_results(self, request: HttpRequest, queryset: QuerySet[PullRequest], search_term: str) -> Any:
        by_words = super().get_search_results(request, queryset, search_term)[0]
        return by_words | queryset.filter(pr_named(search_term, "pr_number")), False
