from datetime import timedelta
from typing import Any

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from plans.models import Annotation, Pause, PauseKind, Plan
from plans.standing import Standing
from tendril.core.back_off import BackOff
from tendril.core.db.leases import FREE, Leased
from tendril.core.db.sql import Now
from worktrees.models import Repository

RETRY = BackOff(timedelta(seconds=20), timedelta(seconds=640))


class MergeQueueQuerySet(models.QuerySet["MergeQueue"]):
    def due(self) -> "MergeQueueQuerySet":
        """Those that a worker should look at now. A dead worker's queue is among them."""
        entries = Entry.objects.filter(plan__repository=OuterRef("pk"))
        red = Pause.objects.in_force().filter(kind=PauseKind.BASE).values("name")
        has_work = (
            Exists(entries.queued())
            | Exists(Entry.objects.to_clean_up(OuterRef(OuterRef("pk"))))
            | Exists(Repository.objects.filter(pk=OuterRef("pk"), name__in=red))
            | ~Q(in_flight=[])
        )
        return self.filter(FREE, has_work, Q(nudged=True) | Q(not_before__lte=Now())).order_by("not_before")

    def open_missing(self) -> None:
        missing = Repository.objects.filter(merge_queue=None).values_list("pk", flat=True)
        MergeQueue.objects.bulk_create([MergeQueue(repository_id=pk) for pk in missing], ignore_conflicts=True)


class MergeQueue(Leased):
    """The right to move a repository's base branches. Its plans are those that stand as queued."""

    repository = models.OneToOneField(Repository, models.CASCADE, primary_key=True, related_name="merge_queue")
    not_before = models.DateTimeField(default=timezone.now)  # when to look again at plans that all wait
    nudged = models.BooleanField(default=True)  # something has changed since the last look began
    in_flight = models.JSONField(default=list)  # the ids of plans that may be in the base without their rows saying so
    searched = models.JSONField(default=dict)  # by base branch: the commit up to which reverts have been looked for
    base_checked_at = models.DateTimeField(null=True)  # when a red base last had its gates run

    objects = MergeQueueQuerySet.as_manager()

    def __str__(self) -> str:
        return f"merge queue of {self.repository}"


def _has_new_comment() -> Exists:
    """Whether a comment is open that the entry's consent does not cover."""
    return Exists(Annotation.objects.filter(plan=OuterRef("pk"), is_open=True, pk__gt=OuterRef("last_comment")))


class EntryQuerySet(models.QuerySet["Entry"]):
    def queued(self) -> "EntryQuerySet":
        """In the queue's order."""
        return self.filter(plan__standing=Standing.QUEUED).order_by("plan__queued_at", "pk")

    def free_to_land(self) -> "EntryQuerySet":
        return self.queued().filter(~_has_new_comment())

    def commented(self) -> "EntryQuerySet":
        return self.filter(_has_new_comment())

    def to_clean_up(self, repository: Repository | OuterRef) -> "EntryQuerySet":
        # Given a join, SQLite would walk every plan in place of these few entries.
        in_repository = Exists(Plan.objects.filter(pk=OuterRef("pk"), repository=repository))
        return self.filter(in_repository, Q(not_before=None) | Q(not_before__lte=Now()), branch_remains=True)


class Entry(models.Model):
    """What the merge queue knows about one commit of a plan."""

    plan = models.OneToOneField(Plan, models.CASCADE, primary_key=True, related_name="entry")
    commit = models.CharField(max_length=64)
    fork = models.CharField(max_length=64)  # what lands is the difference between this and `commit`
    report = models.ForeignKey("verification.Report", models.PROTECT, null=True, related_name="entries")
    last_comment = models.BigIntegerField(default=0)  # the id of the newest one that a person's Merge has passed over
    lost_tests = models.JSONField(default=list)  # as [gate, id]: those that the queue has shown to a person
    not_before = models.DateTimeField(null=True)
    retries = models.PositiveIntegerField(default=0)  # tries that set-up, the machine or the remote spoilt
    red_base = models.CharField(max_length=64, blank=True)  # a red base that it does not mend
    lost_races = models.PositiveIntegerField(default=0)  # how often somebody moved the base under its gates
    # These outlast the commit. See `conflicts.py`.
    conflicts = models.PositiveIntegerField(default=0)  # how many its agent has been given
    resolving = models.JSONField(default=list)  # the files of the last one
    handed_back_at = models.DateTimeField(null=True)  # for that one, which is its place in their line
    onto = models.CharField(max_length=64, blank=True)  # the commit on which that was resolved, if not the base
    ahead = models.JSONField(default=list)  # as [id, commit]: the plans that `onto` holds
    branch_remains = models.BooleanField(default=False)  # merged, and not yet cleaned up

    objects = EntryQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "entries"
        indexes = (models.Index(name="entry_branch_remains", fields=("plan",), condition=Q(branch_remains=True)),)

    def __str__(self) -> str:
        return f"{self.plan_id} at {self.commit[:10]}"

    @property
    def stands(self) -> bool:
        """Whether the consent to land this commit holds, going by `plan` as it was last read."""
        return self.plan.standing == Standing.QUEUED and self.plan.commit == self.commit

    def next_retry(self) -> dict[str, Any]:
        """Its fields until the next try, which is ever further off."""
        return {"retries": self.retries + 1, "not_before": timezone.now() + RETRY.after(self.retries)}
