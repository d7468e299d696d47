"""Tasks and PR records. Read them through the querysets here; change them through the functions beside this file."""

import time
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from django.conf import settings
from django.db import models
from django.db.models import Case, Exists, OuterRef, Q, When
from django.db.models.functions import Lower
from django.db.models.lookups import In

from tendril.core.events import SYSTEM
from tendril.core.ids import new_id

TENDRIL = SYSTEM  # the assignee whose tasks Tendril works itself


class Status(models.TextChoices):
    PENDING = "pending"
    IN_PROGRESS = "in_progress"
    PR_OPEN = "pr_open", "PR open"
    APPROVED = "approved"
    MERGED = "merged"
    DEPLOYING = "deploying"
    DEPLOYED = "deployed"
    BLOCKED = "blocked"
    DONE = "done"
    CANCELLED = "cancelled"


IN_REVIEW = (Status.PR_OPEN, Status.APPROVED)
UNDER_WAY = (Status.IN_PROGRESS, *IN_REVIEW)
OPEN = (Status.PENDING, *UNDER_WAY)
NOT_WAITING = {"waiting_code": "", "waiting_reason": ""}
FINISHED = (Status.MERGED, Status.DONE, Status.DEPLOYING, Status.DEPLOYED)
CLOSED = (*FINISHED, Status.CANCELLED)

PRIORITIES = (
    ("critical", "urgent", "highest", "p0", "0"),
    ("high", "p1", "1"),
    ("medium", "normal", "p2", "2"),
    ("low", "p3", "3"),
    ("lowest", "p4", "4"),
)
USUAL_RANK = 2  # for no priority, or one that is not listed
OLDEST_FIRST = ("created_at", "position")


def now() -> datetime:
    """The time, as exact as the wire shows it, so that `updatedSince` finds the row that a time was read from."""
    moment = datetime.now(UTC)
    return moment.replace(microsecond=moment.microsecond // 1000 * 1000)


def stamp(moment: datetime | None = None) -> str:
    """A UTC time, by default the present one, as the wire spells it."""
    return (moment or datetime.now(UTC)).isoformat("T", "milliseconds")[:23] + "Z"


def next_position() -> int:
    return time.time_ns()


def claim_cutoff() -> datetime:
    """A claim that was last heard of before this is stale."""
    return datetime.now(UTC) - timedelta(seconds=settings.TENDRIL_CLAIM_TTL_SECONDS)


def _text() -> "models.TextField[str | None, str | None]":
    return models.TextField(null=True, blank=True)


def _count() -> "models.IntegerField[int | None, int | None]":
    return models.IntegerField(null=True, blank=True)


def _token_count() -> "models.BigIntegerField[int | None, int | None]":
    return models.BigIntegerField(null=True, blank=True)


def _number() -> "models.FloatField[float | None, float | None]":
    return models.FloatField(null=True, blank=True)


class Claimable(models.Model):
    """What tasks and PR records share. A time that a client may write is text, as it comes back exactly as sent."""

    id = models.CharField(primary_key=True, max_length=255, default=new_id)
    claimed_by = _text()
    claimed_at = _text()
    heartbeat_at = _text()
    skip_count = models.IntegerField(default=0)
    last_skipped_at = _text()
    blocked_reason = _text()
    created_at = models.DateTimeField(default=now, editable=False)
    updated_at = models.DateTimeField(default=now, editable=False)

    position = models.BigIntegerField(default=next_position, editable=False)  # orders the rows of one millisecond
    heard_at = models.DateTimeField(null=True, editable=False)  # heartbeat_at, or else claimed_at, to compare
    ended_claims = models.JSONField(null=True, editable=False)  # by agent; see `tasks.late_calls`
    reason_is_old = models.BooleanField(default=False, editable=False)  # blocked_reason is of a block that has ended

    class Meta:
        abstract = True

    @property
    def is_blocked(self) -> bool:
        raise NotImplementedError


class TaskQuerySet(models.QuerySet["Task"]):
    def ready(self, cutoff: Any = None, unmet: "DependencyQuerySet | None" = None) -> Self:
        """Pending, not waiting for a person, with every dependency met and nobody at work on the same branch."""
        working_on_branch = Task.objects.at_work(cutoff).filter(branch=OuterRef("branch"))
        return self.filter(
            Q(hitl=None) | Q(hitl=False),
            ~_has_unmet_dependency(unmet),
            Q(branch=None) | Q(branch="") | ~Exists(working_on_branch),  # so most tasks need no look-up
            status=Status.PENDING,
        )

    def blocked(self) -> Self:
        """Not closed, and with a non-empty `blockedBy`."""
        waits = Q(status=Status.BLOCKED) | Q(hitl=True) | _has_unmet_dependency()
        return self.filter(waits, status__in=(*OPEN, Status.BLOCKED))

    def waiting_for_person(self) -> Self:
        return self.filter(hitl=True, status__in=(*OPEN, Status.BLOCKED))

    def at_work(self, cutoff: Any = None) -> Self:
        return self.filter(status=Status.IN_PROGRESS, heard_at__gte=cutoff or claim_cutoff())

    def abandoned(self) -> Self:
        return self.filter(status=Status.IN_PROGRESS, heard_at__lt=claim_cutoff())

    def next_up(self, cutoff: Any = None, unmet: "DependencyQuerySet | None" = None) -> Self:
        """The ready tasks that nobody holds, in claim-next's order: by priority, then age."""
        return self.ready(cutoff, unmet).filter(claimed_by=None).order_by("rank", *OLDEST_FIRST)

    def with_outside_cost(self) -> Self:
        """Those whose cost an outside agent ran up. Tendril's own repeat the cost of their turns."""
        return self.filter(cost_at__isnull=False, cost_by__isnull=False, cost_usd__isnull=False).exclude(
            cost_by=TENDRIL
        )

    def oldest_first(self) -> Self:
        return self.order_by(*OLDEST_FIRST)


class Task(Claimable):
    title = models.TextField()
    status = models.CharField(max_length=20, choices=Status, default=Status.PENDING)
    repo = _text()
    branch = _text()
    base = _text()  # the branch that it starts from and lands on; None is the repository's own base
    assignee = _text()
    session = _text()
    priority = _text()
    hitl = models.BooleanField("needs a person", null=True, blank=True)
    dependencies = models.JSONField(default=list, blank=True)  # as sent; Dependency holds the same for queries
    description = _text()
    acceptance_criteria = models.JSONField(default=list, blank=True)
    source = _text()
    layer = _text()
    type = _text()
    issue = _text()
    note = _text()
    model = _text()
    agent_hint = _text()
    hours = _number()
    complexity = _count()
    metadata = models.JSONField(null=True, blank=True)
    allow_protected = models.JSONField(null=True, blank=True)  # patterns; a person's consent, given beforehand
    claim_epoch = models.IntegerField(default=0, editable=False)

    pr = _count()
    pr_url = _text()
    merge_commit = _text()
    ci_fix_attempts = _count()
    started_at = _text()
    pr_created_at = _text()
    merged_at = _text()
    blocked_at = _text()
    cancelled_at = _text()
    completed_at = _text()
    deploying_at = _text()
    deployed_at = _text()
    hitl_notified_at = _text()

    input_tokens = _token_count()
    output_tokens = _token_count()
    cache_read_tokens = _token_count()
    cache_creation_tokens = _token_count()
    cost_usd = _number()
    effort_level = _text()
    coverage_delta = _number()
    simplify_total = _count()
    simplify_dry = _count()
    simplify_dead_code = _count()
    simplify_naming = _count()
    simplify_complexity = _count()
    simplify_consistency = _count()

    # Not on the wire.
    waiting_code = models.CharField(max_length=30, default="", editable=False)  # set by dispatch, with the next
    waiting_reason = models.TextField(default="", editable=False)  # why Tendril cannot start it, or follow its PR
    dispatch_override = models.BooleanField(default=False, editable=False)  # a person let it through anyway
    cost_by = models.TextField(null=True, editable=False)  # who spent cost_usd; it outlasts the claim
    cost_at = models.DateTimeField(null=True, editable=False)
    rank = models.GeneratedField(
        expression=Case(
            *(When(In(Lower("priority"), names), then=rank) for rank, names in enumerate(PRIORITIES)),
            default=USUAL_RANK,
        ),
        output_field=models.IntegerField(),
        db_persist=True,
    )

    objects = TaskQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(name="task_by_age", fields=OLDEST_FIRST),
            models.Index(name="task_by_status", fields=["status", *OLDEST_FIRST]),
            models.Index(name="task_by_rank", fields=["status", "rank", *OLDEST_FIRST]),
            models.Index(
                name="task_for_tendril",
                fields=["assignee", "status", "rank", *OLDEST_FIRST],
                condition=Q(assignee=TENDRIL),
            ),
            models.Index(name="task_by_branch", fields=["branch", "status"]),
            models.Index(name="task_by_pr", fields=["pr"], condition=Q(pr__isnull=False)),
            models.Index(name="task_needing_a_person", fields=["status"], condition=Q(hitl=True)),
            models.Index(
                name="task_by_holder",
                fields=["claimed_by", "status", "cost_usd", "heard_at"],
                condition=Q(claimed_by__isnull=False),
            ),
            models.Index(
                name="task_by_cost",
                fields=["cost_at", "cost_by", "repo", "cost_usd"],
                condition=Q(cost_at__isnull=False),
            ),
        ]

    def __str__(self) -> str:
        return f"{self.id}: {self.title}"

    @property
    def is_blocked(self) -> bool:
        return self.status == Status.BLOCKED

    @property
    def question(self) -> str | None:
        """What an agent asks of a person. Without one, the description says what the task waits for."""
        if not self.hitl:
            return None
        reason = self.blocked_reason if self.is_blocked else None
        return "\n\n".join(dict.fromkeys(filter(None, (reason, self.note)))) or None


class DependencyQuerySet(models.QuerySet["Dependency"]):
    def unmet(self) -> Self:
        """The one place that knows when a dependency is satisfied."""
        bundled = Q(status__in=IN_REVIEW, branch=OuterRef("task__branch"), branch__gt="")
        return self.filter(~Exists(Task.objects.filter(Q(status__in=CLOSED) | bundled, pk=OuterRef("needs_id"))))


class Dependency(models.Model):
    """`task` waits for `needs`, which need not exist yet."""

    pk = models.CompositePrimaryKey("task_id", "needs_id")
    task = models.ForeignKey(Task, models.CASCADE, related_name="edges", db_index=False)
    needs = models.ForeignKey(Task, models.DO_NOTHING, related_name="dependent_edges", db_constraint=False)

    objects = DependencyQuerySet.as_manager()

    def __str__(self) -> str:
        return f"{self.task_id} needs {self.needs_id}"


def _has_unmet_dependency(unmet: DependencyQuerySet | None = None) -> Exists:
    """Dispatch gives its own `unmet`, since it starts a task on verified work that has not landed."""
    return Exists((Dependency.objects.unmet() if unmet is None else unmet).filter(task=OuterRef("pk")))


class PullRequest(Claimable):
    class State(models.TextChoices):
        OPEN = "open"
        MERGED = "merged"
        CLOSED = "closed"

    class ReviewState(models.TextChoices):
        PENDING = "pending"
        IN_PROGRESS = "in_progress"
        POSTED = "posted"
        APPROVED = "approved"

    class Phase(models.TextChoices):
        REVIEW = "review"
        PATCH = "patch"
        DEPLOY = "deploy"

    repo = models.TextField()
    pr_number = models.IntegerField("PR number")
    task_id = _text()
    agent_id = _text()
    state = models.CharField(max_length=20, choices=State, default=State.OPEN)
    review_state = models.CharField(max_length=20, choices=ReviewState, default=ReviewState.PENDING)
    phase = models.CharField(max_length=20, choices=Phase, null=True, blank=True)
    staged = models.BooleanField(default=False)
    blocked = models.BooleanField(default=False)
    commit_sha = _text()
    reviewed_commit_sha = _text()
    patch_cycles = models.IntegerField(default=0)
    review_cycles = models.IntegerField(default=0)
    last_ci_failure_signature = _text()
    consecutive_ci_failure_count = models.IntegerField(default=0)
    pr_created_at = _text()
    reviewed_at = _text()
    patched_at = _text()
    merged_at = _text()
    ready_for_review_at = _text()
    ready_for_patch_at = _text()
    ready_for_deploy_at = _text()

    class Meta:
        verbose_name = "PR record"
        constraints = [models.UniqueConstraint(name="one_record_per_pr", fields=["repo", "pr_number"])]
        indexes = [
            models.Index(name="pr_by_age", fields=OLDEST_FIRST),
            models.Index(name="pr_by_state", fields=["state"]),
            models.Index(name="pr_by_claim", fields=["heard_at"]),
        ]

    def __str__(self) -> str:
        return f"{self.repo}#{self.pr_number}"

    @property
    def is_blocked(self) -> bool:
        return self.blocked


class Finding(models.Model):
    """What became of one point of a review."""

    class Disposition(models.TextChoices):
        RESOLVED = "resolved"
        SUPERSEDED = "superseded"
        REJECTED = "rejected"

    class Source(models.TextChoices):
        REVIEW = "review"
        PATCH = "patch"

    pr_record = models.ForeignKey(PullRequest, models.CASCADE, related_name="findings")
    ref = models.TextField()
    disposition = models.CharField(max_length=20, choices=Disposition)
    source = models.CharField(max_length=20, choices=Source)
    evidence = models.TextField()
    agent_id = _text()
    at = models.TextField(default=stamp)
    created_at = models.DateTimeField(default=now, editable=False)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.ref}: {self.disposition}"


class PullRequestEvent(models.Model):
    """One field of a PR record, changed by one call."""

    pr_record = models.ForeignKey(PullRequest, models.CASCADE, related_name="events")
    field = models.TextField()
    old_value = _text()
    new_value = _text()
    actor = _text()
    method = models.TextField()
    at = models.TextField(default=stamp)
    created_at = models.DateTimeField(default=now, editable=False)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.field}: {self.old_value} to {self.new_value}"
