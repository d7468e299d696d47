from django.db import models
from django.db.models.functions import Coalesce, NullIf
from django.utils import timezone

from plans.forges.models import Backoff  # noqa: F401  # it is stored under this app's label
from plans.models import Plan
from plans.standing import Standing
from tendril.core.db.leases import FREE, Leased
from tendril.core.db.sql import Now
from worktrees.models import Repository


class PullQuerySet(models.QuerySet["Pull"]):
    def followed(self) -> "PullQuerySet":
        return self.exclude(not_before=None)

    def due(self) -> "PullQuerySet":
        return self.filter(FREE, not_before__lte=Now()).order_by("not_before")

    def look_now(self) -> None:
        self.update(not_before=timezone.now(), active_at=timezone.now())


class Pull(Leased):
    """A pull request that Tendril follows: a plan's, or one that an outside agent's task names."""

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="pulls")
    number = models.PositiveIntegerField()
    url = models.TextField(blank=True)
    approved = models.BooleanField(default=False)
    merged_head = models.CharField(max_length=64, blank=True)  # the tip of its branch when it was merged
    # It has ended, though not by landing and not by a person's rejection, so it is reopened or replaced.
    set_aside = models.BooleanField(default=False)
    outdated_head = models.CharField(max_length=64, blank=True)  # The forge may show it for a while after a push
    handled = models.JSONField(default=list)  # the keys of objections that have gone back to the agent
    pages = models.JSONField(default=dict)  # what the last look read, with its ETags, for whichever worker is next
    active_at = models.DateTimeField(default=timezone.now)  # when it last changed
    not_before = models.DateTimeField(null=True, default=timezone.now, db_index=True)  # null: no longer followed

    objects = PullQuerySet.as_manager()

    class Meta:
        constraints = (models.UniqueConstraint(fields=("repository", "number"), name="one_row_per_pull"),)

    def __str__(self) -> str:
        return self.url or f"#{self.number}"


class SubmissionQuerySet(models.QuerySet["Submission"]):
    def unlanded(self, repository: Repository) -> "SubmissionQuerySet":
        return self.filter(plan__repository=repository).exclude(plan__standing=Standing.MERGED)

    def stacked(self) -> "SubmissionQuerySet":
        lands_on = Coalesce(NullIf("plan__base", models.Value("")), "plan__repository__base_branch")
        return self.exclude(target="").exclude(target=lands_on)

    def carried(self) -> "SubmissionQuerySet":
        return self.stacked().filter(pull__merged_head__gt="", pull__set_aside=False)

    def on_branch(self, repository: Repository, head: str) -> "SubmissionQuerySet":
        """The last to be pushed there comes first."""
        return self.filter(plan__repository=repository, head=head, submitted_at__isnull=False).order_by("-submitted_at")


class Submission(models.Model):
    """Where a plan's work goes on the forge. Plans whose tasks name one branch share a pull request."""

    plan = models.OneToOneField(Plan, models.CASCADE, primary_key=True, related_name="submission")
    head = models.CharField(max_length=255)  # fixed before the first push, so that a crash cannot lead to a second PR
    pull = models.ForeignKey(Pull, models.SET_NULL, null=True, related_name="submissions")
    commit = models.CharField(max_length=64, blank=True)  # the plan's commit whose tree the pull request was given
    fork = models.CharField(max_length=64, blank=True)  # its own change is the difference between this and `commit`
    target = models.CharField(max_length=255, blank=True)  # what `head` is fit to merge into; blank if never stacked
    submitted_at = models.DateTimeField(null=True)
    closed = models.BooleanField(default=False)  # the plan has been told so; to queue it again is to ask for reopening

    objects = SubmissionQuerySet.as_manager()

    def __str__(self) -> str:
        return f"{self.plan_id} on {self.head}"

    @property
    def is_stacked(self) -> bool:
        return Submission.objects.stacked().filter(pk=self.pk).exists()

    @property
    def is_carried(self) -> bool:
        """Its pull request has been merged into a parent's branch."""
        return Submission.objects.carried().filter(pk=self.pk).exists()

    def is_aimed_at_a_stack(self, branch: str) -> bool:
        """Whether a merge of its pull request into `branch` is no landing."""
        return bool(self.target) and branch != self.plan.lands_on

    def carrier(self) -> "Submission | None":
        """The one whose branch it targets."""
        return Submission.objects.on_branch(self.plan.repository, self.target).first()
