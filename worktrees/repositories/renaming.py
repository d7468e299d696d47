"""Giving a repository the `name` in its config, along with everything that refers to it by name."""

from django.db import IntegrityError, transaction

from tendril.core import events
from tendril.core.models import Token
from worktrees.models import Repository


def rename(repository: Repository, name: str) -> bool:
    """Return False if another repository has that name."""
    if not repository.pk:  # there may be no database yet, and registering it checks the name
        repository.name = name
        return True
    if Repository.objects.filter(name=name).exclude(source=repository.source).exists():
        return False
    try:
        with transaction.atomic():
            row = Repository.objects.select_for_update(no_key=True).get(pk=repository.pk)
            if row.name != name:  # or another process got there first
                _rename(row, name)
    except IntegrityError:  # it was taken just now
        return False
    repository.name, repository.former_names = row.name, row.former_names
    return True


def _rename(row: Repository, new: str) -> None:
    old = row.name
    row.name, row.former_names = new, [name for name in (old, *row.former_names) if name != new]
    row.save(update_fields=("name", "former_names"))
    for token in Token.objects.filter(revoked_at=None, repos__isnull=False):
        if token.repos and old in token.repos and new not in token.repos:
            Token.objects.filter(pk=token.pk).update(repos=[*token.repos, new])  # its agent may still send the old one
    events.record("repository", row.pk, "renamed", events.SYSTEM, name=new, was=old)
