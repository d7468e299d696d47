"""A key that cannot sign. A run that waits is in nobody's inbox, but a locked key needs a person."""

from contextlib import suppress

from django.db.models import QuerySet

from plans.troubles import reports
from plans.troubles.models import Trouble
from tendril.core.errors import DomainError
from worktrees.git import signing
from worktrees.models import Repository
from worktrees.repositories.clones import open_clone

TOPIC = "signing"


def report(repository: Repository, failure: signing.SigningFailed) -> None:
    reports.report(repository, TOPIC, f"The commits of {repository.name} cannot be signed", failure)


def clear(repository: Repository) -> None:
    reports.clear(repository, TOPIC)


def reported() -> QuerySet[Trouble]:
    return Trouble.objects.shown().filter(topic=TOPIC)


def try_again() -> None:
    """The run that found it may have been cancelled, so no other may come to find it mended."""
    for trouble in list(reported()):
        with suppress(DomainError):
            clone = open_clone(trouble.repository)
            if signing.is_on(clone):
                signing.try_out(clone)
            clear(trouble.repository)
