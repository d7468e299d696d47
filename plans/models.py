from collections.abc import Callable
from typing import Any

from django.db import models
from django.db.models import Case, Q, Value, When
from django.utils import timezone

from plans.standing import LANDING, NEEDS_A_PERSON, STATE_OF, WAITS_IN, Standing, State, Waiting
from tendril.core.db.leases import FREE, Leased
from tendril.core.db.sql import Now
from tendril.core.ids import new_id


class Phase(models.TextChoices):
    """What a Running plan is doing."""

    QUEUED = "queued"
    WAITING = "waiting"
    SETUP = "setup"
    AGENT = "agent"
    GATES = "gates"


class Spent(models.Model):
    """What agents reported. Null is unknown, which is not zero."""

    input_tokens = models.BigIntegerField(null=True, editable=False)
    output_tokens = models.BigIntegerField(null=True, editable=False)
    cache_read_tokens = models.BigIntegerField(null=True, editable=False)
    cache_creation_tokens = models.BigIntegerField(null=True, editable=False)
    cost_usd = models.FloatField(null=True, editable=False)
    cost_is_estimate = models.BooleanField(default=False, editable=False)  # list prices, and not what was billed

    class Meta:
        abstract = True


def _waits_where_it_may() -> Q:
    allowed = Q(waiting="") & (Q(standing=Standing.RUNNING) | ~Q(standing__in=list(WAITS_IN)))
    for standing, codes in WAITS_IN.items():
        allowed |= Q(standing=standing, waiting__in=codes)
    return allowed & Q(standing__in=Standing.values)


def _both_or_neither(first: Q, second: Q) -> Q:
    return (first & second) | (~first & ~second)


PLAN_RULES = {
    "plan_waits_where_it_may": _waits_where_it_may(),
    "plan_needs_a_person_since": _both_or_neither(Q(waiting__in=NEEDS_A_PERSON), Q(needs_person_since__isnull=False)),
    "running_plan_has_a_phase": _both_or_neither(Q(standing=Standing.RUNNING), ~Q(phase="")),
    "failed_plan_has_a_code": Q(standing=Standing.DRAFT)
    | _both_or_neither(Q(standing=Standing.FAILED), ~Q(failure_code="")),
    "queued_plan_has_consent": ~Q(standing=Standing.QUEUED) | (~Q(landing_by="") & Q(queued_at__isnull=False)),
    "merged_plan_has_landed": _both_or_neither(Q(standing=Standing.MERGED), ~Q(landed_commit="")),
}


class Plan(Spent):
    id = models.CharField(primary_key=True, max_length=26, default=new_id, editable=False)
    slug = models.SlugField(max_length=60, unique=True, editable=False)
    title = models.CharField(max_length=500)
    description = models.TextField(blank=True)
    agent = models.CharField(max_length=100, blank=True, help_text="Blank leaves it to the repository's config.")
    # A run writes the name of the agent at work into `agent`, and keeps here what that said before.
    agent_choice = models.CharField(max_length=100, null=True, editable=False)
    model = models.CharField(max_length=200, blank=True, help_text="Passed on only to an agent that knows it.")
    # An index on it would narrow nothing, and SQLite would prefer it to those that do. So too for turns and reports.
    repository = models.ForeignKey("worktrees.Repository", models.PROTECT, related_name="plans", db_index=False)
    task = models.TextField(blank=True, editable=False)  # an id, which outlives a deleted task so that its run stops
    branch = models.CharField(max_length=255, editable=False)
    base = models.CharField(
        max_length=255, blank=True, help_text="The branch that it lands on. Blank is the repository's base."
    )
    from_branch = models.CharField(max_length=255, blank=True, editable=False)  # somebody's own, which it only reads
    from_commit = models.CharField(max_length=64, blank=True, editable=False)  # that branch's tip, as last taken up
    reverts = models.CharField(max_length=26, blank=True, editable=False)  # the id of the plan that it undoes
    created_by = models.TextField(editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    moved_at = models.DateTimeField(default=timezone.now, editable=False)  # when it last made a move

    # Only `plans.lifecycle` writes these.
    standing = models.CharField(max_length=10, choices=Standing, default=Standing.DRAFT, editable=False)
    waiting = models.CharField(max_length=30, default=Waiting.APPROVAL, blank=True, editable=False)
    detail = models.TextField(blank=True, editable=False)  # for people: what it does, waits for or failed on
    needs_person_since = models.DateTimeField(null=True, default=timezone.now, editable=False)
    phase = models.CharField(max_length=10, choices=Phase, blank=True, editable=False)
    failure_code = models.CharField(max_length=40, blank=True, editable=False)
    state = models.GeneratedField(  # stored, so that a list by state has an index
        expression=Case(*(When(standing=standing, then=Value(state.value)) for standing, state in STATE_OF.items())),
        output_field=models.CharField(max_length=10),
        db_persist=True,
    )

    profile = models.CharField(max_length=100, default="standard", editable=False)
    attempts = models.PositiveIntegerField(default=0, editable=False)
    summary = models.TextField(blank=True, editable=False)  # the agent's last words
    review = models.JSONField(null=True, editable=False)  # the reviewer's last reply, with its agent and commit
    session = models.JSONField(null=True, editable=False)  # the agent's conversation, to resume
    conflicts = models.JSONField(default=list, editable=False)  # files that may still hold conflict markers
    conflicted = models.JSONField(default=dict, editable=False)  # files untouched since a conflict, each with its merge
    drops = models.JSONField(default=list, editable=False)  # see `plans.running.dropped_work`
    base_commit = models.CharField(max_length=64, blank=True, editable=False)
    commit = models.CharField(max_length=64, blank=True, editable=False)
    co_authors = models.JSONField(default=list, editable=False)  # as "Name <address>": who committed to its branch
    size = models.JSONField(null=True, editable=False)  # of its Diff, as `plans.sizes` counts it

    # The outcome of the last run. All of it belongs to `commit`.
    report = models.ForeignKey("verification.Report", models.PROTECT, null=True, editable=False, related_name="plans")
    verification = models.JSONField(null=True, editable=False)
    protected_changes = models.JSONField(default=list, editable=False)
    findings = models.JSONField(default=list, editable=False)  # why each of those needs a person
    doubts = models.JSONField(default=list, editable=False)  # other reasons for a person to look before it lands

    withdrawn = models.BooleanField(default=False, editable=False)  # so `land` does not queue it again by itself
    landing_by = models.TextField(blank=True, editable=False)  # who consented to land `commit`
    queued_at = models.DateTimeField(null=True, editable=False)
    landed_at = models.DateTimeField(null=True, editable=False)
    landed_commit = models.CharField(max_length=64, blank=True, editable=False)
    reverted_commit = models.CharField(max_length=64, blank=True, editable=False)  # where the base lost it again

    # Not stored. It raises unless the plan is still as the caller saw it, and runs once, when the row is first locked.
    precondition: Callable[[], None] | None = None

    class Meta:
        ordering = ("-id",)
        indexes = (
            models.Index(fields=("state", "id")),
            models.Index(fields=("task", "id")),
            models.Index(fields=("standing", "moved_at")),
            models.Index(fields=("needs_person_since",)),
            models.Index(fields=("landed_at",)),
            models.Index(name="plan_from_branch", fields=("from_branch",)),
            models.Index(name="plan_reverts", fields=("reverts",)),
        )
        constraints = (
            models.UniqueConstraint(fields=("task",), condition=~Q(task=""), name="one_plan_per_task"),
            *(models.CheckConstraint(name=name, condition=rule) for name, rule in PLAN_RULES.items()),
        )

    def __str__(self) -> str:
        return self.title

    @property
    def reason(self) -> str:
        """What it does or waits for, in words."""
        return self.detail or (str(Waiting(self.waiting).label) if self.waiting else "")

    @property
    def lands_on(self) -> str:
        return self.base or self.repository.base_branch

    @property
    def needs_a_merge(self) -> bool:
        """Whatever `land` says, since that is consent only to what agents make of a plan's text."""
        return bool(self.from_branch or self.reverts)

    @property
    def has_no_agent(self) -> bool:
        """It is somebody's own work, and nobody has asked for an agent to change it."""
        return bool(self.from_branch) and not self.agent

    @property
    def present_review(self) -> dict[str, Any] | None:
        """The review as people are shown it, unless it is of an earlier commit."""
        if not self.review or self.review["commit"] != self.commit:
            return None
        return {key: self.review[key] for key in ("verdict", "summary", "comments", "agent", "commit")}

    # The standing as the plans API spells it.

    @property
    def landing(self) -> str:
        return self.standing if self.standing in LANDING else ""

    @property
    def landing_detail(self) -> str:
        return self.detail if self.state == State.COMPLETED else ""

    @property
    def phase_detail(self) -> str:
        return self.reason if self.standing == Standing.RUNNING else ""

    @property
    def question(self) -> str:
        return self.detail if self.waiting == Waiting.QUESTION else ""

    @property
    def failure(self) -> dict[str, str] | None:
        detail = f"The agent asks: {self.question}" if self.question else self.detail
        return {"code": self.failure_code, "detail": detail} if self.failure_code else None


class ParentLink(models.Model):
    """`child` is built on `parent`. The link goes once the parent has landed and the child needs no move."""

    child = models.ForeignKey(Plan, models.CASCADE, related_name="parent_links")
    parent = models.ForeignKey(Plan, models.CASCADE, related_name="child_links")
    repository = models.ForeignKey("worktrees.Repository", models.CASCADE, related_name="+")
    commit = models.CharField(max_length=64, blank=True)  # the parent's, when the child was last put on top of it

    class Meta:
        constraints = (models.UniqueConstraint(fields=("child", "parent"), name="one_link_per_parent"),)

    def __str__(self) -> str:
        return f"{self.child_id} on {self.parent_id}"


class Diff(models.Model):
    """A plan's change against its base, kept here because the web host may have no clone."""

    plan = models.OneToOneField(Plan, models.CASCADE, primary_key=True, related_name="diff")
    text = models.TextField()
    # As it was at a person's last Merge, until it lands, so that they can be shown what has changed since.
    merged_text = models.TextField(blank=True)
    merged_commit = models.CharField(max_length=64, blank=True)

    def __str__(self) -> str:
        return f"diff of {self.plan_id}"


class Unpushed(models.Model):
    """A plan's commit that its branch does not have yet, as after a push that failed."""

    plan = models.OneToOneField(Plan, models.CASCADE, primary_key=True, related_name="unpushed")
    commit = models.CharField(max_length=64)
    pack = models.BinaryField(default=b"")  # its git objects, for a worker on another host
    old_fork = models.CharField(max_length=64, blank=True)  # the plan's `base_commit` as its branch still has it

    def __str__(self) -> str:
        return f"{self.commit[:10]} of {self.plan_id}"


class Annotation(models.Model):
    plan = models.ForeignKey(Plan, models.CASCADE, related_name="annotations")
    text = models.TextField()
    path = models.CharField(max_length=4096, blank=True)
    line = models.PositiveIntegerField(null=True, blank=True)
    commit = models.CharField(max_length=64, blank=True, editable=False)  # whose diff `line` counts in
    author = models.TextField(editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    edited_at = models.DateTimeField(null=True, editable=False)
    is_open = models.BooleanField(default=True, editable=False)  # until an agent has worked on it

    class Meta:
        ordering = ("id",)

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.path, self.line) if part)
        return f"{place}: {self.text}" if place else self.text


class Revision(models.Model):
    """An earlier text of a plan."""

    plan = models.ForeignKey(Plan, models.CASCADE, related_name="revisions")
    title = models.CharField(max_length=500)
    description = models.TextField(blank=True)
    replaced_by = models.TextField()
    replaced_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ("id",)

    def __str__(self) -> str:
        return self.title


class Proposal(models.Model):
    """The tasks that an agent would split a plan into. None is queued until a person approves them."""

    plan = models.OneToOneField(Plan, models.CASCADE, primary_key=True, related_name="proposal")
    tasks = models.JSONField()  # as `plans.drafting.proposals.Graph` describes them
    created_at = models.DateTimeField(default=timezone.now)
    approved_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"tasks for {self.plan}"


class PreviewQuerySet(models.QuerySet["Preview"]):
    def wanted(self) -> "PreviewQuerySet":
        return self.filter(error="", ends_at__gt=Now())


class Preview(Leased):
    """A plan's app, served on the loopback of the worker that holds the lease."""

    class State(models.TextChoices):
        WAITING = "waiting", "Waiting for a free worker"
        STARTING = "starting"
        SERVING = "serving"
        FAILED = "failed"

    plan = models.OneToOneField(Plan, models.CASCADE, related_name="+")
    commit = models.CharField(max_length=64)
    ends_at = models.DateTimeField()
    host = models.CharField(max_length=200, blank=True)
    port = models.PositiveIntegerField(null=True)  # once it listens
    error = models.TextField(blank=True)

    objects = PreviewQuerySet.as_manager()

    def __str__(self) -> str:
        return f"preview of {self.plan_id}"

    @property
    def state(self) -> "Preview.State":
        if self.error:
            return self.State.FAILED
        if not self.lease_expires_at or self.lease_expires_at < timezone.now():
            return self.State.WAITING
        return self.State.SERVING if self.port else self.State.STARTING


class RunKind(models.TextChoices):
    WORK = "work"
    DRAFT = "draft"
    SPLIT = "split"
    RESTACK = "restack"  # work that begins by moving the branch onto its parents, with no turn
    VERIFY = "verify"  # the gates alone, whatever they find


class RunQuerySet(models.QuerySet["Run"]):
    def live(self) -> "RunQuerySet":
        return self.filter(ended_at=None)

    def due(self) -> "RunQuerySet":
        """Those that a worker should take now, oldest first. A dead worker's run is among them."""
        return self.live().filter(FREE, Q(not_before=None) | Q(not_before__lte=Now())).order_by("id")


class Run(Leased):
    """One go at a plan. It holds all that another worker needs to carry on."""

    plan = models.ForeignKey(Plan, models.CASCADE, related_name="runs")
    kind = models.CharField(max_length=10, choices=RunKind, default=RunKind.WORK)
    config = models.JSONField(null=True)  # the copy that it started with
    attempt = models.PositiveIntegerField(default=0)  # agent turns used
    attempts_left = models.JSONField(default=dict)  # by agent; empty until one has begun to work
    needs_turn = models.BooleanField(default=True)  # false while the last turn's work awaits the gates
    feedback = models.TextField(blank=True)  # for the next turn
    left_out = models.JSONField(default=dict)  # files of the last turn that are not in its commit, each with the reason
    last_comment = models.BigIntegerField(default=0)  # the id of the newest one that the agent has seen
    consent = models.JSONField(null=True)  # a person's Merge from before a restack, for as long as it may survive
    after = models.CharField(max_length=26, blank=True)  # the plan on whose work it resolves its conflict
    not_before = models.DateTimeField(null=True)
    rate_limits = models.PositiveIntegerField(default=0)  # in a row
    in_hand = models.BooleanField(default=False)  # still true on taking it: the last worker was lost
    workers_lost = models.PositiveIntegerField(default=0)
    cancelled_by = models.TextField(blank=True)
    started_by = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)
    outcome = models.CharField(max_length=40, blank=True)  # "OK", or the failure's code

    objects = RunQuerySet.as_manager()

    class Meta:
        ordering = ("id",)
        indexes = (models.Index(fields=("ended_at",)),)
        constraints = (models.UniqueConstraint(fields=("plan",), condition=Q(ended_at=None), name="one_live_run"),)

    def __str__(self) -> str:
        return f"{self.kind} run {self.pk}"


class Turn(Spent):
    """One call of an agent. It outlives its plan, so that deleting plans frees no budget."""

    run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="turns")
    repository = models.ForeignKey("worktrees.Repository", models.CASCADE, related_name="turns", db_index=False)
    agent = models.CharField(max_length=100)
    attempt = models.PositiveIntegerField()
    seconds = models.FloatField(default=0)
    ending = models.CharField(max_length=20, blank=True)
    on_subscription = models.BooleanField(default=False)  # its login pays a flat rate
    retry_at = models.DateTimeField(null=True)  # after a provider's refusal, when it is worth asking again
    started_at = models.DateTimeField(default=timezone.now)
    reported_at = models.DateTimeField(default=timezone.now, db_index=True)  # decides which day pays for it

    class Meta:
        ordering = ("id",)

    def __str__(self) -> str:
        return f"attempt {self.attempt} by {self.agent}"


class LogLine(models.Model):
    """One step of a run, or several lines of plain output."""

    plan = models.ForeignKey(Plan, models.CASCADE, related_name="log", db_index=False)
    run = models.ForeignKey(Run, models.CASCADE, related_name="log")
    kind = models.CharField(max_length=10)  # "tendril", or a kind of `plans.agents.Step`
    text = models.TextField()
    size = models.PositiveIntegerField()  # in bytes
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ("id",)
        indexes = (models.Index(fields=("plan", "id")),)

    def __str__(self) -> str:
        return self.text[:80]


class PauseKind(models.TextChoices):
    FACTORY = "factory", "the whole factory"
    AGENT = "agent", "an agent"
    PUSH = "push", "a repository whose remote keeps refusing plans"
    SETUP = "setup", "a repository whose set-up keeps failing"
    BASE = "base", "a repository whose base is red"


class PauseQuerySet(models.QuerySet["Pause"]):
    def in_force(self) -> "PauseQuerySet":
        return self.exclude(since=None)


class Pause(models.Model):
    """A reason to start no new work, or the failures that are adding up to one."""

    kind = models.CharField(max_length=10, choices=PauseKind)
    name = models.CharField(max_length=200, blank=True)  # of the agent or the repository
    reason = models.TextField(blank=True)
    since = models.DateTimeField(null=True)
    paused_by = models.TextField(blank=True)  # a person; only a person lifts such a pause
    failures = models.PositiveIntegerField(default=0)  # in a row
    failed_plans = models.JSONField(default=list)  # their ids
    probe_at = models.DateTimeField(null=True)  # when one task may try again
    red_commit = models.CharField(max_length=64, blank=True)
    red_gates = models.JSONField(default=list)

    objects = PauseQuerySet.as_manager()

    class Meta:
        constraints = (models.UniqueConstraint(fields=("kind", "name"), name="one_pause_per_subject"),)

    def __str__(self) -> str:
        return f"{self.kind} {self.name}".strip()
