from django.db import models
from django.utils import timezone

from worktrees.models import Repository


class TroubleQuerySet(models.QuerySet["Trouble"]):
    def shown(self) -> "TroubleQuerySet":
        registered = self.filter(repository__in=Repository.objects.all())
        return registered.filter(shown_from__lte=timezone.now()).select_related("repository")


class Trouble(models.Model):
    """It lasts until the part that reported it finds that all is well."""

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="troubles")
    topic = models.CharField(max_length=200)  # such as "forge" or "schedule:nightly"
    title = models.CharField(max_length=400)
    code = models.CharField(max_length=100)
    detail = models.TextField()
    hint = models.TextField(blank=True)
    since = models.DateTimeField()
    shown_from = models.DateTimeField()  # later than `since` for what may pass by itself

    objects = TroubleQuerySet.as_manager()

    class Meta:
        ordering = ("since",)
        constraints = (models.UniqueConstraint(fields=("repository", "topic"), name="one_trouble_per_topic"),)

    def __str__(self) -> str:
        return self.title
