"""Take a pull request that is due, look at it once, and say when to look again."""

import logging
from datetime import datetime, timedelta

from django.db import DatabaseError, InterfaceError
from django.utils import timezone

from plans.forges import connecting
from plans.forges.errors import Outage, RateLimited
from plans.pull_requests import closing, endings, feedback, records
from plans.pull_requests.models import Pull, Submission
from plans.standing import Standing
from tasks.models import IN_REVIEW, Task
from tendril.core.db import leases
from tendril.core.db.leases import Lease, LeaseLost
from tendril.core.errors import DomainError
from tendril.core.masking import mask
from tendril.wording import crash
from worktrees.git import forge_sites
from worktrees.models import Repository

logger = logging.getLogger(__name__)

SHORTEST_REST, LONGEST_REST = 2, 60  # seconds
QUIET_PER_REST = 20  # the longer nothing has happened, the longer the rest
REST_PER_PULL = 0.75  # a look is four to six requests, and GitHub allows 900 a minute, unchanged or not
FOUND_AT_ONCE = 500
AFTER_TROUBLE = timedelta(seconds=30)
AFTER_A_REFUSAL = timedelta(minutes=5)
WATCH_CLOSED_FOR = timedelta(days=30)  # it may be reopened


def waiting() -> int:
    return Pull.objects.due().count()


def work_next() -> bool:
    if not (lease := leases.take(Pull.objects.due())):
        return False
    with lease:
        due_at = lease.row.not_before
        next_look = _attempt(lease)
        with lease.guard():  # unless a push has asked for another look meanwhile
            Pull.objects.filter(pk=lease.row.pk, not_before=due_at).update(not_before=next_look)
            if not next_look:
                lease.write(pages={})
    return True


def find_outside_pulls() -> None:
    """Follow the pull requests that outside agents' tasks name."""
    if not any(site.token for site in forge_sites.configured()):
        return
    if not Task.objects.filter(status__in=IN_REVIEW, pr__gt=0).exists():
        return
    for repository in Repository.objects.all():
        pulls = Pull.objects.filter(repository=repository)
        tasks = records.outside_tasks(repository).exclude(pr__in=pulls.followed().values("number"))
        if numbers := set(filter(None, tasks.values_list("pr", flat=True)[:FOUND_AT_ONCE])):
            Pull.objects.bulk_create([Pull(repository=repository, number=n) for n in numbers], ignore_conflicts=True)
            pulls.filter(number__in=numbers).look_now()


def _attempt(lease: Lease[Pull]) -> datetime | None:
    try:
        next_look = _look(lease)
        records.explain_outside(lease.row, "")
        return next_look
    except (LeaseLost, DatabaseError, InterfaceError):
        raise
    except RateLimited as error:
        problem, next_look = str(error), error.until
    except (Outage, OSError) as error:
        problem, next_look = str(error), timezone.now() + AFTER_TROUBLE
    except DomainError as error:
        problem, next_look = str(error), timezone.now() + AFTER_A_REFUSAL
    except Exception as error:
        logger.exception("Following the pull request %s crashed", lease.row)
        problem, next_look = crash(error), timezone.now() + AFTER_A_REFUSAL
    logger.warning("Cannot follow the pull request %s of %s: %s", lease.row, lease.row.repository.name, mask(problem))
    reason = mask(f"Its pull request {lease.row} cannot be followed for now. {problem}")
    feedback.explain(lease, reason)
    records.explain_outside(lease.row, reason)
    return next_look


def _look(lease: Lease[Pull]) -> datetime | None:
    pull = lease.row
    submissions = _unmerged(pull)
    if not submissions and not _has_outside_tasks(pull):
        return None
    with connecting.connect(pull.repository, pull.pages) as forge:
        pr = forge.pull(pull.number)
        if pr.is_open:
            pr = closing.close_if_unfit(lease, forge, pr, submissions)
        if pr.merged_at:
            endings.follow_merged(lease, forge, pr, submissions)
        elif pr.is_open:
            feedback.follow_open(lease, forge, pr, submissions)
        else:
            endings.follow_closed(lease, forge, pr, submissions)
    if forge.api.pages != pull.pages:
        lease.write(
            pages=forge.api.pages, url=pr.url, active_at=timezone.now() if forge.api.has_news else pull.active_at
        )

    quiet = timezone.now() - pull.active_at
    if not pr.is_open and not _has_outside_tasks(pull) and (not _unmerged(pull) or quiet > WATCH_CLOSED_FOR):
        return None
    rest = min(max(quiet.total_seconds() / QUIET_PER_REST, SHORTEST_REST), LONGEST_REST)
    return timezone.now() + timedelta(seconds=max(rest, Pull.objects.followed().count() * REST_PER_PULL))


def _unmerged(pull: Pull) -> list[Submission]:
    submissions = pull.submissions.exclude(plan__standing=Standing.MERGED).select_related("plan")
    return list(submissions.order_by("submitted_at", "pk"))


def _has_outside_tasks(pull: Pull) -> bool:
    return records.outside_tasks(pull.repository).filter(pr=pull.number).exists()
