from django.db import models


class Backoff(models.Model):
    """Until when no worker may call this API."""

    api = models.CharField(primary_key=True, max_length=2000)
    until = models.DateTimeField()
    refusals = models.PositiveIntegerField(default=0)  # in a row

    class Meta:
        app_label = "github"  # its table and migrations are stored with those of `plans.pull_requests`

    def __str__(self) -> str:
        return f"{self.api} until {self.until}"
