import shlex
from collections.abc import Sequence
from typing import Any

from django.db import models
from django.db.models import Q

from tendril.core.db.leases import Leased
from tendril.core.ids import new_id

BUDGET_DEFAULTS = {"usd": 10.0, "tokens": 20_000_000, "usd_per_day": 100.0}


class RepositoryQuerySet(models.QuerySet["Repository"]):
    def called(self, name: str) -> "Repository | None":
        """The one that has this name or, if none has, one that used to."""
        if present := self.filter(name=name).first():
            return present
        return next((repository for repository in self.all() if name in repository.former_names), None)


class RegisteredManager(models.Manager["Repository"]):
    def get_queryset(self) -> RepositoryQuerySet:
        return RepositoryQuerySet(self.model, using=self.db).filter(removed_at=None)

    def all(self) -> RepositoryQuerySet:
        return self.get_queryset()

    def called(self, name: str) -> "Repository | None":
        return self.get_queryset().called(name)


class Repository(models.Model):
    class State(models.TextChoices):
        VALID = "valid"
        BROKEN = "broken", "Broken config"
        NO_BASE = "no_base", "Base is gone"
        UNREACHABLE = "unreachable"
        REMOVED = "removed"

    name = models.CharField(max_length=200)
    former_names = models.JSONField(default=list, editable=False)  # newest first
    source = models.CharField(max_length=2000, help_text="A local path, or a git URL without its login.")
    is_url = models.BooleanField(default=False, editable=False)
    login = models.CharField(max_length=2000, blank=True, editable=False)  # the URL's user:password; never shown
    created_at = models.DateTimeField(auto_now_add=True)
    removed_at = models.DateTimeField(null=True, editable=False)  # the row stays, for the history that refers to it
    out_of_reach = models.TextField(blank=True, editable=False)  # why its last fetch failed, or its folder is missing

    # What the base looked like when a host last saw it change.
    base_branch = models.CharField(max_length=255, blank=True, editable=False)
    base_commit = models.CharField(max_length=64, blank=True, editable=False)
    config = models.JSONField(default=dict, editable=False)
    config_error = models.TextField(blank=True, editable=False)
    note = models.TextField(blank=True, editable=False)
    base_is_missing = models.BooleanField(default=False, editable=False)  # `note` then says what to do
    defaults = models.JSONField(default=dict, editable=False)  # by remote; see `repositories.default_branches`

    objects = RegisteredManager()
    with_removed = RepositoryQuerySet.as_manager()

    class Meta:
        ordering = ("name",)
        verbose_name_plural = "repositories"
        constraints = (
            models.UniqueConstraint(fields=("name",), condition=Q(removed_at=None), name="one_repository_per_name"),
            models.UniqueConstraint(fields=("source",), condition=Q(removed_at=None), name="one_repository_per_source"),
        )

    def __str__(self) -> str:
        return self.name

    @property
    def effective_config(self) -> dict[str, Any]:
        """As people are shown it. `config` leaves a default budget unset, since it applies to fewer logins."""
        if not self.config:
            return {}
        given = {key: value for key, value in self.config.get("budget", {}).items() if value is not None}
        return {**self.config, "budget": BUDGET_DEFAULTS | given}

    @property
    def state(self) -> "Repository.State":
        """For a path, call `registry.refreshed` first."""
        if self.removed_at:
            return self.State.REMOVED
        if self.out_of_reach:
            return self.State.UNREACHABLE
        if self.config_error:
            return self.State.BROKEN
        return self.State.NO_BASE if self.base_is_missing else self.State.VALID


class Purpose(models.TextChoices):
    USER = "user", "made on request"
    AGENT = "agent", "pooled, for agents"
    GATES = "gates", "pooled, for gates"


class WorktreeQuerySet(models.QuerySet["Worktree"]):
    def listed(self) -> "WorktreeQuerySet":
        """Those that somebody works in: a pooled one has a branch only while an agent has it."""
        return self.exclude(branch="")


class Worktree(models.Model):
    id = models.CharField(primary_key=True, max_length=26, default=new_id, editable=False)
    repository = models.ForeignKey(Repository, models.CASCADE, related_name="worktrees")
    host = models.CharField(max_length=200)
    path = models.CharField(max_length=2000)
    branch = models.CharField(max_length=255, blank=True)
    purpose = models.CharField(max_length=10, choices=Purpose, default=Purpose.USER)
    created_at = models.DateTimeField(auto_now_add=True)

    # Measured now and then by its host, for the console. The API looks at the files on every call.
    is_clean = models.BooleanField(default=True)
    disk_bytes = models.BigIntegerField(null=True)

    # Not stored: what the call that returned this row found.
    reachable = True
    notes: Sequence[str] = ()

    objects = WorktreeQuerySet.as_manager()

    class Meta:
        ordering = ("-id",)
        constraints = (models.UniqueConstraint(fields=("host", "path"), name="one_worktree_per_path"),)

    def __str__(self) -> str:
        return self.branch or self.path


class SavedWork(models.Model):
    """Work that was on no branch when its worktree was reset or removed."""

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="saved_work")
    host = models.CharField(max_length=200)
    clone_path = models.CharField(max_length=2000)
    ref = models.CharField(max_length=255)
    commit = models.CharField(max_length=64)
    branch = models.CharField(max_length=255, blank=True)
    reason = models.CharField(max_length=200)
    worker_lost = models.BooleanField(default=False, db_default=False)  # the run goes on from it
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ("-id",)
        verbose_name_plural = "saved work"

    def __str__(self) -> str:
        return self.ref

    @property
    def restore_command(self) -> str:
        """Run on `host`, it puts the work on a new branch and touches no checkout."""
        return shlex.join(["git", "-C", self.clone_path, "branch", f"restored/{self.commit[:12]}", self.ref])


class RemoteCall(Leased):
    """A request that only a worker can answer, because the clone or the worktree is on its disk."""

    host = models.CharField(max_length=200, blank=True)  # blank: any worker
    name = models.CharField(max_length=100)
    arguments = models.JSONField()
    answer = models.JSONField(null=True)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name
