"""What needs a person, oldest first. The home page shows it, and notifications follow it."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from django.db import models
from django.db.models import Exists, F, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from plans import comments, labels, pauses
from plans.dispatch.models import Assignment
from plans.models import Pause, PauseKind, Plan
from plans.standing import Standing, Waiting
from plans.troubles.models import Trouble
from tasks.models import CLOSED, TENDRIL, PullRequest, Status, Task
from tendril.console import since_merge, stacked
from tendril.core.admin.display import url_for, url_of
from tendril.core.models import Event
from tendril.plain import counted

NO_REASON = "No reason was given."


class Kind(models.TextChoices):
    HITL = "hitl", "Needs a decision"
    QUESTION = "question", "Question"
    DRAFT = "draft", "Draft"
    PROPOSAL = "proposal", "Proposed tasks"
    REVIEW = "review", "Review"
    STACK = "stack", "Stack"
    GIVEN_UP = "given_up", "Stopped work"
    PROTECTED = "protected", "Protected change"
    DOUBT = "doubt", "Doubtful pass"
    VISUAL = "visual", "Visual difference"
    FAILURE = "failure", "Failed"
    BLOCKED = "blocked", "Blocked"
    BLOCKED_PR = "blocked_pr", "Blocked pull request"
    HELD = "held", "Held back"
    STUCK = "stuck", "Stuck merge"
    PAUSED = "paused", "Paused"
    BROKEN = "broken", "Set-up trouble"


# Any other reason for which a plan needs a person keeps it from getting through the merge queue.
KINDS = {
    Waiting.APPROVAL: Kind.DRAFT,
    Waiting.PROPOSAL: Kind.PROPOSAL,
    Waiting.QUESTION: Kind.QUESTION,
    Waiting.VISUAL: Kind.VISUAL,
    Waiting.FAILURE: Kind.FAILURE,
    Waiting.REVIEW: Kind.REVIEW,
    Waiting.WITHDRAWN: Kind.REVIEW,
    Waiting.PROTECTED: Kind.PROTECTED,
    Waiting.DOUBT: Kind.DOUBT,
    Waiting.FLAKE: Kind.DOUBT,
}
# The night's work goes on past these, so within a stack they are all one need: its review.
TO_REVIEW = (Kind.REVIEW, Kind.PROTECTED, Kind.DOUBT, Kind.VISUAL)
NO_WORD_NEEDED = (Waiting.PARENT, Waiting.PARENT_REJECTED, Waiting.TURNED_DOWN)  # though its task is blocked
MOVED_ON = (Standing.RUNNING, Standing.VERIFIED, Standing.QUEUED, Standing.MERGED)
HOLDS_FOR_A_PERSON = (Waiting.CANNOT_START, Waiting.CANCELLED_DEPENDENCY, Waiting.ERROR)  # of a ready task


@dataclass(frozen=True)
class Item:
    key: str  # the same while this need lasts, and different when the same thing needs a person anew
    kind: Kind
    title: str
    reason: str
    since: datetime
    url: str  # a path in the console
    task_id: str  # blank if no task waits on it
    subject: Task | PullRequest | Plan | Pause | Trouble
    plans: Sequence[Plan] = ()  # of a stack, or those that a plan has stopped
    parts: Sequence["Item"] = ()  # what each plan of a stack needs

    @property
    def repo(self) -> str:
        if isinstance(self.subject, Plan | Trouble):
            return self.subject.repository.name
        return "" if isinstance(self.subject, Pause) else self.subject.repo or ""

    @property
    def urgent_parts(self) -> list["Item"]:
        """The questions and failures of a stack, which no review settles."""
        return [part for part in self.parts if part.kind not in TO_REVIEW]

    @property
    def doubtful_parts(self) -> list["Item"]:
        """The plans of a stack that passed, but need a closer look."""
        return [part for part in self.parts if part.kind in TO_REVIEW and (part.kind != Kind.REVIEW or part.came_back)]

    @property
    def came_back(self) -> bool:
        """Whether it was merged before, so that a person should see what has changed before they merge it again."""
        return bool(getattr(self.subject, "why_sent_back", None))

    @property
    def can_pass(self) -> bool:
        """Whether letting a held task through would start it."""
        return isinstance(self.subject, Task) and self.subject.waiting_code == Waiting.CANCELLED_DEPENDENCY


class Inbox:
    """One reading of the stacks, for both a list and its count."""

    def __init__(self) -> None:
        stacks = stacked.read()
        self._of_stacks, self._sources = _of_stacks(stacks), _sources(stacks)

    def items(self, limit: int | None = None) -> Iterator[Item]:
        sources = [map(present, rows.order_by("waiting_since")[:limit]) for rows, present in self._sources]
        return islice(heapq.merge(self._of_stacks, *sources, key=lambda item: item.since), limit)

    def count(self) -> int:
        return len(self._of_stacks) + sum(rows.count() for rows, _ in self._sources)


def items(limit: int | None = None) -> Iterator[Item]:
    """Everything that waits for a person, or the `limit` oldest."""
    return Inbox().items(limit)


def kind_of(plan: Plan) -> Kind:
    return KINDS.get(Waiting(plan.waiting), Kind.STUCK)


def waiting_plans() -> QuerySet[Plan]:
    """A task that is closed, or back in the queue, has settled what its plan would ask."""
    settled = Task.objects.filter(pk=OuterRef("task"), status__in=(Status.PENDING, *CLOSED))
    return Plan.objects.filter(~Exists(settled) | Q(standing=Standing.QUEUED), needs_person_since__isnull=False)


def _sources(stacks: stacked.Stacked) -> list[tuple[QuerySet[Any], Callable[[Any], Item]]]:
    """All but what the items of `stacks` tell of."""
    plans = _to_show(waiting_plans().exclude(pk__in=[plan.pk for plan in (*stacks.members, *stacks.stopped)]))
    tasks = Task.objects.exclude(pk__in=[plan.task for plan in stacks.stopped])
    told_by_its_plan = Exists(waiting_plans().exclude(task="").filter(task=OuterRef("pk")))
    needs_no_word = Exists(Plan.objects.filter(task=OuterRef("pk"), waiting__in=NO_WORD_NEEDED).exclude(task=""))
    # A task stays blocked for a moment after a person has moved its plan on.
    moved_on = Assignment.objects.filter(withdrawn=False, status=Status.BLOCKED, plan__standing__in=MOVED_ON)
    about_to_follow = Exists(moved_on.filter(pk=OuterRef("pk")))
    blocked = tasks.filter(~told_by_its_plan, ~needs_no_word, ~about_to_follow, status=Status.BLOCKED)
    held = tasks.filter(waiting_code__in=HOLDS_FOR_A_PERSON, status=Status.PENDING, assignee=TENDRIL)
    blocked_prs = PullRequest.objects.filter(blocked=True, state=PullRequest.State.OPEN)
    return [
        (plans, _plan),
        (_since(tasks.waiting_for_person(), detail__fields__icontains='"hitl"'), _hitl),
        (_since(blocked.exclude(hitl=True), detail__has_key="was"), _blocked),
        (_since(held.exclude(hitl=True), detail__has_key="was"), _held),
        (_since(blocked_prs, "pr", detail__fields__icontains='"blocked"'), _blocked_pr),
        (Pause.objects.in_force().annotate(waiting_since=F("since")), _pause),
        (Trouble.objects.shown().annotate(waiting_since=F("since")), _trouble),
    ]


def _to_show(plans: QuerySet[Plan]) -> QuerySet[Plan]:
    lean = plans.defer("verification", "session").prefetch_related("repository", "annotations")
    return lean.annotate(waiting_since=F("needs_person_since"), why_sent_back=since_merge.why_sent_back())


def _of_stacks(stacks: stacked.Stacked) -> list[Item]:
    waiting = _to_show(waiting_plans().filter(pk__in=[plan.pk for plan in stacks.members]))
    needs = {plan.pk: _plan(plan) for plan in waiting}
    found = [_given_up(plan, descendants) for plan, descendants in stacks.given_up]
    for plans in stacks.stacks:
        if parts := [needs[plan.pk] for plan in plans if plan.pk in needs]:
            found.append(_stack(plans, parts))
    return sorted(found, key=lambda item: item.since)


def _stack(plans: list[Plan], parts: list[Item]) -> Item:
    first, oldest = plans[0], min(parts, key=lambda part: part.since)
    title = f"{first.title}, and {len(plans) - 1:,} more"
    reason = f"{len(plans):,} plans are built on one another, with {len(parts):,} waiting for you."
    url = url_for(Plan, "stack", first.pk)
    return Item(oldest.key, Kind.STACK, title, reason, oldest.since, url, oldest.task_id, first, plans, parts)


def _given_up(plan: Plan, descendants: list[Plan]) -> Item:
    key = f"plan:{plan.pk}:{Kind.GIVEN_UP}:{plan.moved_at.timestamp():.6f}"
    reason = f"It was given up, which stops {counted(len(descendants), 'plan')} built on it."
    if plan.waiting == Waiting.TURNED_DOWN:
        reason = f"{reason} {plan.detail}"
    return Item(key, Kind.GIVEN_UP, plan.title, reason, plan.moved_at, url_of(plan), plan.task, plan, descendants)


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
    return _task(task, Kind.HITL, task.question or task.description or "It waits for a person's word.")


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
        PauseKind.PUSH: f"The remote of {pause.name} keeps refusing plans",
        PauseKind.BASE: f"The base of {pause.name} is red",
    }
    return _item(pause, Kind.PAUSED, titles[PauseKind(pause.kind)], pauses.explain(pause))


def _trouble(trouble: Trouble) -> Item:
    return _item(trouble, Kind.BROKEN, trouble.title, f"{trouble.detail} {trouble.hint}".strip())


def _plan(plan: Any) -> Item:
    kind, reason = kind_of(plan), labels.reason(plan)
    if kind == Kind.DRAFT:
        reason = f"Written by {plan.created_by}. It runs once a person approves it."
    elif kind == Kind.REVIEW:
        passed = "It has passed its gates again." if plan.why_sent_back else "It passed its gates."
        reason = f"{passed if plan.report_id else 'No gates have run on it.'} {reason} {comments.notice(plan)}".strip()
    if plan.why_sent_back and kind != Kind.QUESTION:
        reason = f"The merge queue sent it back: {plan.why_sent_back} {reason}"
    return _item(plan, kind, plan.title, reason, plan.task)
