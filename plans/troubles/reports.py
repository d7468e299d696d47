"""Reporting and clearing trouble. Neither writes when nothing has changed, so they can be called at every look."""

from datetime import timedelta

from django.utils import timezone

from plans.troubles.models import Trouble
from tendril.core.errors import DomainError
from tendril.core.masking import mask
from tendril.plain import shorten, shorten_middle, storable
from worktrees.models import Repository

TITLE_CHARS, DETAIL_CHARS = 300, 2000


def report(
    repository: Repository, topic: str, title: str, error: DomainError, patience: timedelta = timedelta(0)
) -> None:
    """With `patience`, nobody is told unless the trouble lasts that long."""
    now = timezone.now()
    said = {
        "title": shorten(_safe(title), TITLE_CHARS),
        "code": error.code,
        "detail": _safe(error.detail),
        "hint": _safe(error.hint),
    }
    first = said | {"since": now, "shown_from": now + patience}
    trouble, _ = Trouble.objects.get_or_create(first, repository=repository, topic=topic)
    wanted = said | {"shown_from": min(trouble.shown_from, trouble.since + patience)}
    if any(getattr(trouble, name) != value for name, value in wanted.items()):
        Trouble.objects.filter(pk=trouble.pk).update(**wanted)


def clear(repository: Repository, topic: str) -> None:
    reported = Trouble.objects.filter(repository=repository, topic=topic)
    if reported.exists():
        reported.delete()


def _safe(text: str) -> str:
    return shorten_middle(storable(mask(text)), DETAIL_CHARS)
