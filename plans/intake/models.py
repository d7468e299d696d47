from datetime import timedelta

from django.db import models
from django.db.models import Exists, OuterRef
from django.utils import timezone

from tendril.core.db.leases import FREE, Leased
from tendril.core.db.sql import Now
from worktrees.models import Repository

BURST = timedelta(minutes=2)  # how far intake may run ahead of its share of a rate limit


class Allowance(models.Model):
    """How much of its share of a forge's rate limits intake has used, across all workers and repositories."""

    api = models.CharField(primary_key=True, max_length=2000)
    spent_until = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{self.api} until {self.spent_until}"


class TrackerQuerySet(models.QuerySet["Tracker"]):
    def due(self) -> "TrackerQuerySet":
        spent = Allowance.objects.filter(api=OuterRef("api"), spent_until__gt=Now() + BURST)
        return self.filter(FREE, ~Exists(spent), not_before__lte=Now()).order_by("not_before")


class Tracker(Leased):
    """A repository's forge, as it is polled. Only the holder of the lease writes its issues' rows."""

    repository = models.OneToOneField(Repository, models.CASCADE, primary_key=True, related_name="+")
    api = models.CharField(max_length=2000, blank=True)  # as of the last poll
    pages = models.JSONField(default=dict)  # what that read, with its ETags
    not_before = models.DateTimeField(default=timezone.now)
    label = models.CharField(max_length=255, blank=True)  # for which access was checked
    checked_at = models.DateTimeField(null=True)
    watched_at = models.DateTimeField(null=True)  # when its sightings were last brought up to date

    objects = TrackerQuerySet.as_manager()

    def __str__(self) -> str:
        return f"issues of repository {self.pk}"


class Sighting(models.Model):
    """An issue's text as it was last seen, on a forge that keeps no record of edits."""

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="+")
    url = models.CharField(max_length=2000, db_index=True)
    digest = models.CharField(max_length=64)
    updated_at = models.DateTimeField()  # the issue's. This and the next are by the forge's clock
    since = models.DateTimeField()  # it has had that text from this time at the latest
    was_edited = models.BooleanField(default=False)  # it had another at the poll before that

    def __str__(self) -> str:
        return f"{self.url} since {self.since}"


class Issue(models.Model):
    """An issue that has been labelled, or taken by hand."""

    class State(models.TextChoices):
        NEW = "new"
        TAKEN = "taken"  # its task follows it
        REFUSED = "refused"  # whoever labelled it may not write
        EDITED = "edited"  # since it was labelled, by somebody who may not write
        OUTDATED = "outdated"  # likewise, and it has no open task
        ENDED = "ended"  # its task has landed or was cancelled

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="+")
    number = models.PositiveIntegerField()
    forge_id = models.BigIntegerField(null=True)  # tells it from its namesake, if the remote is pointed elsewhere
    url = models.CharField(max_length=2000, blank=True, db_index=True)
    task = models.CharField(max_length=255, blank=True)
    state = models.CharField(max_length=10, choices=State, default=State.NEW)
    problem = models.TextField(blank=True)  # why its last visit did not do all that it should

    label = models.CharField(max_length=255, blank=True)  # under which it was taken; blank if by hand
    labelling = models.BigIntegerField(null=True)  # the id of the last one that was acted on
    taken_at = models.DateTimeField(null=True)  # by the forge's clock
    text_digest = models.CharField(max_length=64, blank=True)  # of the title and text that its task has
    dependencies = models.JSONField(default=list)  # those of its task that come from the forge
    last_comment = models.BigIntegerField(default=0)  # the id of the newest that has been passed on
    asked = models.TextField(blank=True)  # the agent's question, while the issue shows it
    said = models.TextField(blank=True)  # Tendril's comment

    listed_at = models.DateTimeField(null=True)  # its last change, by the list of labelled issues; null if not on it
    visit_at = models.DateTimeField(null=True, default=timezone.now)  # null: only once something changes
    visited_at = models.DateTimeField(default=timezone.now)
    pages = models.JSONField(default=dict)

    class Meta:
        constraints = (models.UniqueConstraint(fields=("repository", "number"), name="one_row_per_issue"),)

    def __str__(self) -> str:
        return self.url or f"#{self.number}"

    @property
    def is_followed(self) -> bool:
        return self.state in FOLLOWED


FOLLOWED = (Issue.State.TAKEN, Issue.State.EDITED)
