"""What needs a person, oldest first. The home page shows it, and notifications follow it."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from django.contrib.admin.utils import quote
from django.db import models
from django.db.models import Exists, F, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from plans import pauses
from plans.models import Landing, Pause, PauseKind, Plan, Proposal, State
from plans.runs import CANCELLED
from tasks.models import CLOSED, TENDRIL, Dependency, Status, Task
from tendril.core.models import Event
from verification.feedback import some_of


class Kind(models.TextChoices):
    HITL = "hitl", "Needs a decision"
    QUESTION = "question", "Question"
    DRAFT = "draft", "Draft"
    PROPOSAL = "proposal", "Proposed tasks"
    REVIEW = "review", "Review"
    PROTECTED = "protected", "Protected change"
    DOUBT = "doubt", "Doubtful pass"
    VISUAL = "visual", "Visual difference"
    FAILURE = "failure", "Failed"
    BLOCKED = "blocked", "Blocked"
    HELD = "held", "Held back"
    STUCK = "stuck", "Stuck merge"
    PAUSED = "paused", "Paused"


@dataclass(frozen=True)
class Item:
    key: str  # the same while this need lasts, and different when the same thing needs a person anew
    kind: Kind
    title: str
    reason: str
    since: datetime
    url: str  # a path in the console
    task_id: str  # blank if no task waits on it
    subject: Task | Plan | Pause


def items(limit: int | None = None) -> Iterator[Item]:
    """Everything that waits for a person, or the `limit` oldest."""
    sources = [map(present, rows.order_by("waiting_since")[:limit]) for rows, present in _sources()]
    return islice(heapq.merge(*sources, key=lambda item: item.since), limit)


def count() -> int:
    return sum(rows.count() for rows, _ in _sources())


def waiting_plans() -> QuerySet[Plan]:
    lands_by_itself = Q(repository__config__land__in=("merge", "pr"), protected_changes=[], doubts=[])
    needs_consent = Q(state=State.COMPLETED, landing="") & ~Exists(
        Plan.objects.filter(lands_by_itself, pk=OuterRef("pk"))
    )
    failed = Q(state=State.FAILED) & ~Q(failure_code=CANCELLED)
    settled_elsewhere = Task.objects.filter(pk=OuterRef("task"), status__in=(Status.PENDING, *CLOSED))
    return Plan.objects.filter(
        Q(state=State.DRAFT) | needs_consent | failed | Q(state=State.COMPLETED, landing=Landing.REJECTED),
        ~Exists(settled_elsewhere),
    )


def _sources() -> list[tuple[QuerySet[Any], Callable[[Any], Item]]]:
    open_proposal = Proposal.objects.filter(plan=OuterRef("pk"), approved_at=None)
    plans = waiting_plans().annotate(waiting_since=F("moved_at"), has_proposal=Exists(open_proposal))
    told_by_its_plan = Exists(waiting_plans().exclude(task="").filter(task=OuterRef("pk")))
    blocked = Task.objects.filter(~told_by_its_plan, status=Status.BLOCKED).exclude(hitl=True)
    after_cancelled = Dependency.objects.filter(needs__status=Status.CANCELLED).values("task_id")
    held = Task.objects.filter(pk__in=after_cancelled, assignee=TENDRIL, dispatch_override=False).ready()
    return [
        (plans.select_related("repository").defer("verification", "session"), _plan),
        (_since(Task.objects.waiting_for_person(), detail__fields__icontains='"hitl"'), _hitl),
        (_since(blocked, detail__has_key="was"), _blocked),
        (_since(held.exclude(waiting_reason=""), detail__has_key="was"), _held),
        (Pause.objects.in_force().annotate(waiting_since=F("since")), _pause),
    ]


def _since(tasks: QuerySet[Task], **event: Any) -> QuerySet[Task]:
    """A task's own times move with every write, so the audit trail says when the wait began."""
    began = Event.objects.filter(subject_type="task", subject_id=OuterRef("pk"), **event).order_by("-id")
    return tasks.annotate(waiting_since=Coalesce(Subquery(began.values("at")[:1]), "created_at"))


def _item(row: Any, kind: Kind, title: str, reason: str, url: str, task_id: str = "") -> Item:
    key = f"{row._meta.model_name}:{row.pk}:{kind}:{row.waiting_since.timestamp():.6f}"
    return Item(key, kind, title, reason, row.waiting_since, url, task_id, row)


def _task(task: Task, kind: Kind, reason: str) -> Item:
    return _item(task, kind, task.title, reason, f"/admin/tasks/task/{quote(task.pk)}/", task.pk)


def _hitl(task: Task) -> Item:
    said = task.blocked_reason if task.status == Status.BLOCKED else None
    return _task(task, Kind.HITL, said or task.note or task.description or "It waits for a person's word.")


def _blocked(task: Task) -> Item:
    return _task(task, Kind.BLOCKED, task.blocked_reason or "No reason was given.")


def _held(task: Task) -> Item:
    return _task(task, Kind.HELD, task.waiting_reason)


def _pause(pause: Pause) -> Item:
    titles = {
        PauseKind.FACTORY: "The factory is paused",
        PauseKind.AGENT: f"{pause.name} keeps failing",
        PauseKind.SETUP: f"Set-up of {pause.name} keeps failing",
        PauseKind.BASE: f"The base of {pause.name} is red",
    }
    return _item(pause, Kind.PAUSED, titles[PauseKind(pause.kind)], pauses.explain(pause), "/admin/")


def _plan(plan: Plan) -> Item:
    kind, reason = _need_of(plan)
    return _item(plan, kind, plan.title, reason, f"/admin/plans/plan/{plan.pk}/", plan.task)


def _need_of(plan: Any) -> tuple[Kind, str]:
    if plan.question:
        return Kind.QUESTION, plan.question
    if plan.visual_difference:
        return Kind.VISUAL, plan.failure_detail
    if plan.failure_code and plan.failure_code != CANCELLED:
        return Kind.FAILURE, plan.failure_detail
    if plan.state == State.DRAFT and plan.has_proposal:
        return Kind.PROPOSAL, "An agent split it into tasks. None is queued until a person approves them."
    if plan.state == State.DRAFT:
        return Kind.DRAFT, f"Written by {plan.created_by}. It runs once a person approves it."
    if plan.landing:
        return Kind.STUCK, plan.landing_detail
    if plan.protected_changes:
        return Kind.PROTECTED, f"It changes {some_of(plan.protected_changes)}, which a person must look at."
    if plan.doubts:
        return Kind.DOUBT, " ".join(plan.doubts)
    return Kind.REVIEW, "It passed its gates." if plan.report_id else "It is done, and no gates were asked for."
