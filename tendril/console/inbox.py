"""What needs a person, oldest first. The home page shows it, and notifications follow it."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from django.db import models
from django.db.models import Exists, F, OuterRef, Prefetch, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from plans import comments, pauses
from plans.merge_queue.models import AWAITS_A_PERSON
from plans.models import Annotation, Landing, Pause, PauseKind, Plan, Proposal, State
from plans.runs import CANCELLED
from tasks.models import CLOSED, TENDRIL, Dependency, PullRequest, Status, Task
from tendril.core.admin.display import url_of
from tendril.core.models import Event
from tendril.plain import some_of

CANNOT_TAKE = "Tendril cannot take it."
NO_REASON = "No reason was given."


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
    BLOCKED_PR = "blocked_pr", "Blocked pull request"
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
    subject: Task | PullRequest | Plan | Pause

    @property
    def can_pass(self) -> bool:
        """Whether letting a held task through would start it."""
        return not self.reason.startswith(CANNOT_TAKE)


def items(limit: int | None = None) -> Iterator[Item]:
    """Everything that waits for a person, or the `limit` oldest."""
    sources = [map(present, rows.order_by("waiting_since")[:limit]) for rows, present in _sources()]
    return islice(heapq.merge(*sources, key=lambda item: item.since), limit)


def count() -> int:
    return sum(rows.count() for rows, _ in _sources())


def waiting_plans() -> QuerySet[Plan]:
    failed = Q(state=State.FAILED) & ~Q(failure_code=CANCELLED)
    rejected = Q(state=State.COMPLETED, landing=Landing.REJECTED)
    settled_elsewhere = Task.objects.filter(pk=OuterRef("task"), status__in=(Status.PENDING, *CLOSED))
    return Plan.objects.filter(Q(state=State.DRAFT) | AWAITS_A_PERSON | failed | rejected, ~Exists(settled_elsewhere))


def _sources() -> list[tuple[QuerySet[Any], Callable[[Any], Item]]]:
    open_proposal = Proposal.objects.filter(plan=OuterRef("pk"), approved_at=None)
    plans = waiting_plans().annotate(waiting_since=F("moved_at"), has_proposal=Exists(open_proposal))
    plans = plans.prefetch_related(Prefetch("annotations", Annotation.objects.filter(is_open=True).defer("text")))
    stuck = Plan.objects.filter(landing=Landing.QUEUED, entry__stuck_since__isnull=False)
    told_by_its_plan = [Exists(rows.exclude(task="").filter(task=OuterRef("pk"))) for rows in (waiting_plans(), stuck)]
    blocked = Task.objects.filter(*(~told for told in told_by_its_plan), status=Status.BLOCKED).exclude(hitl=True)
    cancelled = Task.objects.filter(pk=OuterRef("needs_id"), status=Status.CANCELLED)
    after_cancelled = Exists(Dependency.objects.filter(Exists(cancelled), task=OuterRef("pk")))
    only_a_person_can_mend = Q(waiting_reason__startswith=CANNOT_TAKE) | Q(after_cancelled, dispatch_override=False)
    held = Task.objects.filter(only_a_person_can_mend, ~Q(waiting_reason=""), status=Status.PENDING, assignee=TENDRIL)
    blocked_prs = PullRequest.objects.filter(blocked=True, state=PullRequest.State.OPEN)
    return [
        (plans.defer("verification", "session", "description"), _plan),
        (stuck.annotate(waiting_since=F("entry__stuck_since")), _plan),
        (_since(Task.objects.waiting_for_person(), detail__fields__icontains='"hitl"'), _hitl),
        (_since(blocked, detail__has_key="was"), _blocked),
        (_since(held.exclude(hitl=True), detail__has_key="was"), _held),
        (_since(blocked_prs, "pr", detail__fields__icontains='"blocked"'), _blocked_pr),
        (Pause.objects.in_force().annotate(waiting_since=F("since")), _pause),
    ]


def _since(rows: QuerySet[Any], subject_type: str = "task", **event: Any) -> QuerySet[Any]:
    """A row's own times move with every write, so the audit trail says when the wait began."""
    began = Event.objects.filter(subject_type=subject_type, subject_id=OuterRef("pk"), **event).order_by("-id")
    return rows.annotate(waiting_since=Coalesce(Subquery(began.values("at")[:1]), "created_at"))


def _item(row: Any, kind: Kind, title: str, reason: str, task_id: str = "") -> Item:
    key = f"{row._meta.model_name}:{row.pk}:{kind}:{row.waiting_since.timestamp():.6f}"
    return Item(key, kind, title, reason, row.waiting_since, url_of(row), task_id, row)


def _task(task: Task, kind: Kind, reason: str) -> Item:
    return _item(task, kind, task.title, reason, task.pk)


def _hitl(task: Task) -> Item:
    said = task.blocked_reason if task.status == Status.BLOCKED else None
    return _task(task, Kind.HITL, said or task.note or task.description or "It waits for a person's word.")


def _blocked(task: Task) -> Item:
    return _task(task, Kind.BLOCKED, task.blocked_reason or NO_REASON)


def _blocked_pr(pr: PullRequest) -> Item:
    return _item(pr, Kind.BLOCKED_PR, str(pr), pr.blocked_reason or NO_REASON)


def _held(task: Task) -> Item:
    return _task(task, Kind.HELD, task.waiting_reason)


def _pause(pause: Pause) -> Item:
    titles = {
        PauseKind.FACTORY: "The factory is paused",
        PauseKind.AGENT: f"{pause.name} is paused",
        PauseKind.SETUP: f"Set-up of {pause.name} keeps failing",
        PauseKind.BASE: f"The base of {pause.name} is red",
    }
    return _item(pause, Kind.PAUSED, titles[PauseKind(pause.kind)], pauses.explain(pause))


def _plan(plan: Plan) -> Item:
    kind, reason = _need_of(plan)
    return _item(plan, kind, plan.title, reason, plan.task)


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
    verdict = "It passed its gates." if plan.report_id else "No gates have run on it."
    return Kind.REVIEW, " ".join(filter(None, (verdict, comments.notice(plan), plan.landing_detail)))
