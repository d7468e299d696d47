"""Tendril's own record of when issues' texts changed, for a forge that keeps none.

Without it, a comment or a second label after the labelling could not be told from an edit.
"""

from datetime import timedelta

from django.db.models import Max
from django.utils import timezone

from plans.forges import facts
from plans.forges.facts import Act
from plans.forges.interface import Forge
from plans.intake.models import Sighting, Tracker
from tendril.core.db.leases import Lease
from tendril.core.hashing import digest_of

LONGEST_GAP = timedelta(minutes=1)  # in a longer one, another text may have been shown, labelled and taken back


def watch(lease: Lease[Tracker], forge: Forge) -> None:
    tracker, known = lease.row, Sighting.objects.filter(repository=lease.row.pk)
    issues = {each.url: each for each in forge.changed_issues(known.aggregate(last=Max("updated_at"))["last"])}
    now = timezone.now()
    is_unbroken = tracker.watched_at is not None and now - tracker.watched_at < LONGEST_GAP
    earlier = {each.url: each for each in known.filter(url__in=issues)}
    with lease.guard():
        for url, issue in issues.items():
            seen, digest = earlier.get(url) or Sighting(repository_id=tracker.pk, url=url), _digest(issue)
            if (seen.digest, seen.updated_at) == (digest, issue.updated_at):
                continue
            if not (seen.digest == digest and is_unbroken):
                seen.since, seen.was_edited = issue.updated_at, is_unbroken and url in earlier
            seen.digest, seen.updated_at = digest, issue.updated_at
            seen.save()
        lease.write(watched_at=now)


def narrowed(edit: Act, repository_id: int, issue: facts.Issue) -> Act:
    """A forge's guess at an edit, as far as the sightings tell better."""
    current = Sighting.objects.filter(repository=repository_id, url=issue.url, digest=_digest(issue))
    seen = edit.is_guess and current.filter(updated_at=issue.updated_at).first()
    return edit._replace(at=seen.since, is_guess=not seen.was_edited) if seen else edit


def _digest(issue: facts.Issue) -> str:
    return digest_of((issue.title, issue.body))
