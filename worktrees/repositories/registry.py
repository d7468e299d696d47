"""Registering and removing repositories, and choosing among them."""

from pathlib import Path

from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from tendril.core import events
from tendril.core.errors import DomainError, Invalid, NotFound
from worktrees.config import Config
from worktrees.git import sources
from worktrees.git.names import ORIGIN
from worktrees.models import Repository
from worktrees.repositories import candidates, clones, moving
from worktrees.repositories.bases import BaseMissing


def register(source: str | Path, actor: str) -> Repository:
    """Register a path or a git URL. Doing it again changes nothing, except a login given with the URL.

    One that was removed, or whose folder has moved here, gets its history back.
    """
    new = candidates.at(source)
    known = Repository.objects.filter(source=new.source).first()
    if known and new.login in ("", known.login):
        return known
    repository = known or new
    repository.login = new.login
    with candidates.look_at(repository) as clone:
        folder_name = f"local/{Path(new.source).name.removesuffix('.git')}"
        name = sources.name_in(clone.remote_url(ORIGIN) or "") or folder_name
        repository.name = repository.name or repository.config.get("name") or name[:200]
        earlier = None if known else _earlier_self(clone)
    if earlier and not earlier.removed_at:
        return moving.move(earlier, source, actor)
    if earlier:
        repository = _revived(earlier, new)
    try:
        with transaction.atomic():
            repository.save()
            events.record("repository", repository.pk, "registered", actor, name=repository.name, source=new.source)
    except IntegrityError:
        if raced := Repository.objects.filter(source=new.source).first():
            return raced
        raise Invalid(
            "REPOSITORY_NAME_TAKEN",
            f"Another repository is registered as {repository.name}.",
            "If it has moved here, use `tendril repos move`. Or give this one its own `name` in .tendril.toml.",
        ) from None
    return repository


@transaction.atomic
def remove(repository: Repository, actor: str) -> Repository:
    """Stop working on it. Its history stays, and so do its files, its branches and the worktrees that people made."""
    if Repository.objects.filter(pk=repository.pk).update(removed_at=timezone.now(), login=""):
        events.record("repository", repository.pk, "removed", actor, name=repository.name, source=repository.source)
    repository.refresh_from_db()
    return repository


def find(repository_id: int) -> Repository:
    if repository := Repository.objects.filter(pk=repository_id).first():
        return repository
    raise NotFound("REPOSITORY_NOT_FOUND", "There is no such repository.", "GET /api/v1/repositories lists the ids.")


def choose(name: str | None, among: QuerySet[Repository] | None = None) -> Repository:
    """The repository called `name` or, without a name, the only one. Those outside `among` do not exist."""
    visible = Repository.objects.all() if among is None else Repository.objects.all().filter(pk__in=among.values("pk"))
    if name and name.isprintable() and (named := visible.called(name)):
        return named
    registered = list(visible[:20])
    if not registered:
        hint = "Start Tendril with `tendril up PATH`, or POST /api/v1/repositories."
        raise Invalid("NO_REPOSITORY", "No repository is registered.", hint)
    hint = f"Set `repo` to one of: {', '.join(repository.name for repository in registered)}."
    if name:
        raise Invalid("UNKNOWN_REPOSITORY", f"No repository is registered as {name[:200]!r}.", hint)
    if len(registered) > 1:
        raise Invalid("REPOSITORY_REQUIRED", "Several repositories are registered.", hint)
    return registered[0]


def all_refreshed() -> list[Repository]:
    return [refreshed(repository) for repository in Repository.objects.all()]


def refreshed(repository: Repository) -> Repository:
    """With its config read anew, if it is at a path."""
    if repository.removed_at:
        return repository
    try:
        known_config(repository)
    except BaseMissing:
        pass  # its `note` says so
    except clones.RepositoryMissing as error:
        repository.config_error = repository.out_of_reach = error.detail
    except DomainError as error:
        repository.config_error = error.detail
    return repository


def known_config(repository: Repository) -> Config:
    """The effective config, without the network: current for a path, as a worker last saw it for a URL."""
    clones.require_registered(repository)
    if not repository.is_url:
        return clones.open_clone(repository).base(fetch=False).config
    if repository.base_is_missing:
        raise BaseMissing(repository.note)
    if repository.config_error:
        raise Invalid(
            "BAD_CONFIG", repository.config_error, "Correct it on the base branch; workers look every minute."
        )
    return Config.model_validate(repository.config)


def _earlier_self(clone: clones.Clone) -> Repository | None:
    """The same project, as it was registered before it was removed or its folder moved."""
    new, rows = clone.repository, Repository.with_removed.order_by("-pk")
    if new.is_url:  # its shallow clone has no history to compare
        return rows.filter(source=new.source).exclude(removed_at=None).first()
    moved = [row for row in rows.filter(name=new.name) if clones.is_missing(row)]
    removed = rows.filter(source=new.source).exclude(removed_at=None)
    return next((row for row in (*removed, *moved) if candidates.continues(clone, row)), None)


def _revived(earlier: Repository, new: Repository) -> Repository:
    for field in moving.OF_THE_SOURCE:
        setattr(earlier, field, getattr(new, field))
    earlier.removed_at = None
    return earlier
