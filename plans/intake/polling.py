"""Take a repository whose forge is due, check its access now and then, and visit the issues that have news."""

import logging
from datetime import UTC, datetime, timedelta

from django.db import DatabaseError, InterfaceError
from django.db.models import F, QuerySet
from django.db.models.functions import Greatest
from django.utils import timezone

from plans.forges import access, connecting
from plans.forges.errors import Outage, RateLimited
from plans.forges.interface import Forge
from plans.intake import sightings, status_comment, visiting
from plans.intake.models import BURST, FOLLOWED, Allowance, Issue, Tracker
from plans.models import Plan
from plans.troubles import reports
from tasks.models import CLOSED, Task
from tendril import wording
from tendril.core.db import leases
from tendril.core.db.leases import Lease, LeaseLost
from tendril.core.db.sql import Now
from tendril.core.errors import DomainError, Unavailable
from tendril.core.masking import mask
from worktrees.models import Repository

logger = logging.getLogger(__name__)

FORGE, ISSUES = "forge", "intake"  # the topics of troubles
REST = timedelta(seconds=10)
AFTER_TROUBLE = timedelta(seconds=30)
CHECK_EVERY = timedelta(minutes=10)
REVISIT_AFTER = timedelta(minutes=10)  # in case a change has left an issue's time as it was
PATIENCE = {Outage: timedelta(minutes=5), RateLimited: timedelta(hours=1)}
STUCK_AFTER = timedelta(minutes=3)  # an issue may only have waited for another to be closed
MOST_SPENT = 20  # in one poll, so that the other repositories get their turn
AT_ONCE = 500
FIRST = datetime(2000, 1, 1, tzinfo=UTC)  # a `visit_at`, so that a cancellation or an answer waits behind no backlog
BACKLOG = 10  # with more issues than this still to take, comments that can wait do


def waiting() -> int:
    return Tracker.objects.due().count()


def work_next() -> bool:
    if not (lease := leases.take(Tracker.objects.due())):
        return False
    with lease:
        lease.write(not_before=_attempt(lease))
    return True


def track_repositories() -> None:
    """Those that use a forge have a tracker. So has any other, for as long as it has an issue to follow."""
    configs = Repository.objects.exclude(base_branch="").values_list("pk", "config")
    wanted = {pk for pk, config in configs if access.is_needed_by(config)}
    followed = Issue.objects.filter(state__in=FOLLOWED, repository__removed_at=None)
    wanted |= set(followed.values_list("repository", flat=True).distinct())
    tracked = set(Tracker.objects.values_list("pk", flat=True))
    Tracker.objects.bulk_create([Tracker(repository_id=pk) for pk in wanted - tracked], ignore_conflicts=True)
    for repository in Repository.with_removed.filter(pk__in=tracked - wanted):
        if Tracker.objects.filter(leases.FREE, pk=repository.pk).delete()[0]:
            reports.clear(repository, FORGE)
            reports.clear(repository, ISSUES)


def _attempt(lease: Lease[Tracker]) -> datetime:
    repository = lease.row.repository
    try:
        _poll(lease, repository)
    except (LeaseLost, DatabaseError, InterfaceError):
        raise
    except Exception as caught:
        error = _as_domain_error(caught)
        title, patience = f"Tendril cannot use the forge of {repository.name}", PATIENCE.get(type(error), timedelta(0))
        reports.report(repository, FORGE, title, error, patience)
        lease.write(checked_at=None)
        return error.until if isinstance(error, RateLimited) else timezone.now() + AFTER_TROUBLE
    reports.clear(repository, FORGE)
    if stuck := _issues(lease).exclude(problem="").order_by("number").first():
        error = Unavailable("ISSUE_IS_STUCK", f"{stuck}: {stuck.problem}", "Tendril keeps trying.")
        reports.report(repository, ISSUES, f"An issue of {repository.name} is stuck", error, STUCK_AFTER)
    else:
        reports.clear(repository, ISSUES)
    return timezone.now() + (timedelta(0) if _due(lease).exists() else REST)


def _poll(lease: Lease[Tracker], repository: Repository) -> None:
    tracker, label, now = lease.row, access.intake_label(repository.config), timezone.now()
    is_checked = tracker.checked_at and tracker.checked_at > now - CHECK_EVERY and tracker.label == label
    if is_checked and not label and not _issues(lease).filter(state__in=FOLLOWED).exists():
        return
    with connecting.connect(repository, tracker.pages) as forge:
        try:
            if not is_checked or tracker.api != forge.site.api:
                lease.write(api=forge.site.api)
                access.require_all(forge, repository.base_branch, label)
                lease.write(checked_at=now, label=label)
            listed = forge.labelled(label) if label else {}
            pages = tracker.pages | forge.api.pages if is_checked else forge.api.pages  # the next check wants its ETags
            if pages != tracker.pages:
                lease.write(pages=pages)
            if label and not forge.RECORDS_EDITS:
                sightings.watch(lease, forge)
            _note_news_from_the_forge(lease, listed)
            has_backlog = _due(lease).filter(state=Issue.State.NEW).count() > BACKLOG
            _note_news_from_tasks(lease, has_backlog)
            for row in _to_visit(lease, however_busy=not is_checked):
                _visit(lease, forge, row, label, has_backlog)
                if forge.api.spent > MOST_SPENT:
                    break
        finally:
            spend(forge)


def spend(forge: Forge) -> None:
    Allowance.objects.get_or_create(api=forge.site.api)
    spent_until = Greatest(F("spent_until"), Now()) + timedelta(seconds=forge.api.spent)
    Allowance.objects.filter(api=forge.site.api).update(spent_until=spent_until)


def _note_news_from_the_forge(lease: Lease[Tracker], listed: dict[int, datetime]) -> None:
    known, now = dict(_issues(lease).values_list("number", "listed_at")), timezone.now()
    changed = [number for number, listed_at in known.items() if listed_at != listed.get(number)]
    new = [
        Issue(repository_id=lease.row.pk, number=n, listed_at=listed[n], visit_at=now) for n in listed.keys() - known
    ]
    if changed or new:
        with lease.guard():
            Issue.objects.bulk_create(new, batch_size=AT_ONCE)
            for number in changed:
                _issues(lease).filter(number=number).update(listed_at=listed.get(number), visit_at=FIRST)


def _note_news_from_tasks(lease: Lease[Tracker], has_backlog: bool) -> None:
    """An issue has news if its comment would now read differently."""
    followed = _issues(lease).filter(state__in=FOLLOWED, problem="")
    ids = followed.values("task")
    tasks = {task.pk: task for task in Task.objects.filter(pk__in=ids).only("status", "hitl", "pr_url", "merge_commit")}
    plans = Plan.objects.filter(task__in=ids).only("task", "slug", "standing", "waiting", "detail", "verification")
    plan_of = {plan.task: plan for plan in plans}
    for row in followed.exclude(visit_at__lte=FIRST).defer("pages"):
        task = tasks.get(row.task)
        if has_backlog and status_comment.can_wait(row, task):
            continue
        has_ended = not task or task.status in CLOSED
        if has_ended or row.said != status_comment.text(row, task, plan_of.get(row.task)):
            turn = timezone.now() if status_comment.can_wait(row, task) else FIRST
            Issue.objects.filter(pk=row.pk).update(visit_at=turn)


def _to_visit(lease: Lease[Tracker], *, however_busy: bool) -> list[Issue]:
    """Those with news or, if there is allowance to spare, the one that has gone longest without a visit."""
    now = timezone.now()
    if due := list(_due(lease)[: 5 * MOST_SPENT]):
        return due
    if not however_busy and Allowance.objects.filter(api=lease.row.api, spent_until__gt=Now() + BURST / 2).exists():
        return []
    return list(
        _issues(lease).filter(state__in=FOLLOWED, visited_at__lt=now - REVISIT_AFTER).order_by("visited_at")[:1]
    )


def _visit(lease: Lease[Tracker], forge: Forge, row: Issue, label: str, has_backlog: bool) -> None:
    """An issue that fails goes to the back of the line, so that it holds up no other."""
    row.visited_at = timezone.now()
    row.visit_at = row.visited_at + visiting.AGAIN
    with lease.guard():
        row.save(update_fields=("visited_at", "visit_at"))
    try:
        visiting.visit(lease, forge, row, label, has_backlog=has_backlog)
    except (LeaseLost, DatabaseError, InterfaceError, Outage, RateLimited):
        raise
    except Exception as error:
        with lease.guard():
            Issue.objects.filter(pk=row.pk).update(problem=mask(str(_as_domain_error(error))))


def _as_domain_error(error: Exception) -> DomainError:
    if isinstance(error, DomainError):
        return error
    logger.error("Polling a forge crashed", exc_info=error)
    return Unavailable("INTAKE_FAILED", wording.crash(error))


def _issues(lease: Lease[Tracker]) -> QuerySet[Issue]:
    return Issue.objects.filter(repository=lease.row.pk)


def _due(lease: Lease[Tracker]) -> QuerySet[Issue]:
    return _issues(lease).filter(visit_at__lte=timezone.now()).order_by("visit_at", "number")
