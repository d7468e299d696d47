"""Taking back the claims of agents that have gone silent."""

from django.db.models import QuerySet

from tasks import claims, prs, rows
from tasks.models import PullRequest, Task, claim_cutoff
from tendril.core import events
from tendril.core.db import transactions

BATCH = 200  # rows in one transaction, so that other writers get their turn


def reap() -> None:
    while Task.objects.abandoned().exists():
        _reap_tasks()
    while _abandoned_prs().exists():
        _reap_prs()


@transactions.writes
def _reap_tasks() -> None:
    for task in Task.objects.abandoned().select_for_update().order_by("pk")[:BATCH]:
        rows.change(task, "reaped", events.SYSTEM, claims.RELEASED | {"started_at": None}, holder=task.claimed_by)


@transactions.writes
def _reap_prs() -> None:
    for pr in _abandoned_prs().select_for_update().order_by("pk")[:BATCH]:
        events.record("pr", pr.id, "reaped", events.SYSTEM, pr=str(pr), state=pr.state, holder=pr.claimed_by)
        rows.save(pr, **prs.released(pr), phase=None)


def _abandoned_prs() -> QuerySet[PullRequest]:
    return PullRequest.objects.filter(claimed_by__isnull=False, heard_at__lt=claim_cutoff())
