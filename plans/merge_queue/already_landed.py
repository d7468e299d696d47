"""Work that is in the base although the database does not know, as after a restore or an import. It lands only once.

A run asks before it starts, the merge queue asks before it lands, and a sweep asks for plans that are at rest.
"""

from contextlib import suppress
from functools import cache
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from plans import stacks
from plans.dispatch import faults
from plans.lifecycle import changing, move
from plans.merge_queue import trailers
from plans.merge_queue.models import MergeQueue
from plans.merge_queue.trailers import Landed
from plans.models import Plan
from plans.standing import AT_REST, Standing
from tasks.models import Task, stamp
from tasks.validation import read_time
from tendril.core.errors import DomainError, Invalid, NotFound
from tendril.core.events import SYSTEM
from tendril.core.models import Event
from worktrees.models import Repository
from worktrees.repositories import clones
from worktrees.repositories.bases import Base
from worktrees.repositories.clones import Clone

LANDED_IN_PART = "landed_in_part"  # the event of a plan that had been sent back to work just as its commit landed


def find(clone: Clone, base: Base, plan: Plan) -> Landed | None:
    """The landing of this plan, or of its task under another plan, that the rows know nothing of."""
    landings = trailers.landings_of(clone, base.commit, plan.pk, plan.task)
    for landed in sorted(landings, key=lambda landed: landed.plan, reverse=True):
        is_news = _is_all_of(clone, plan, landed) if landed.plan == plan.pk else _is_news_to_task(plan.task, landed)
        if is_news:
            return landed
    return None


def mark_merged(plan: Plan, base: Base, landed: Landed) -> None:
    """Call it inside `changing(plan)`. The branch, if there still is one, stays."""
    stacks.note_landing(plan, as_verified=False)
    move(plan, "land", SYSTEM, landed.commit, **merged_fields(base, landed))


def settle_resting_plans() -> None:
    for repository in Repository.objects.filter(Exists(_resting().filter(repository=OuterRef("pk")))):
        with faults.logged(f"The plans of {repository}"), suppress(DomainError):  # its row or its runs report that
            _settle(repository)


def _resting() -> QuerySet[Plan]:
    """The others are seen to by their run, the merge queue or their pull request."""
    return Plan.objects.filter(standing__in=set(AT_REST) - {Standing.QUEUED, Standing.PR_OPEN})


def _settle(repository: Repository) -> None:
    clone = clones.open_clone(repository)

    @cache
    def base_named(branch: str) -> Base:
        # The user's own remotes are fetched only for a run or a landing.
        return clone.base(fetch=repository.is_url, branch=branch)

    base_named("")  # without this one there is no other
    for plan in list(_resting().filter(repository=repository).only("task", "commit", "base")):
        with suppress(Invalid):  # its base is gone
            if landed := find(clone, base_named(plan.base), plan):
                _settle_plan(Plan(pk=plan.pk), base_named(plan.base), landed)


def _settle_plan(plan: Plan, base: Base, landed: Landed) -> None:
    with faults.logged(f"Plan {plan.pk}"), suppress(NotFound), changing(plan):
        queue = MergeQueue.objects.filter(pk=plan.repository_id).first()
        if _resting().filter(pk=plan.pk).exists() and not (queue and plan.pk in queue.in_flight):
            mark_merged(plan, base, landed)


def merged_fields(base: Base, landed: Landed) -> dict[str, Any]:
    note = f"It had landed already, as {landed.commit[:10]} of {base.branch}."
    return {"detail": note, "landed_commit": landed.commit, "landed_at": timezone.now()}


def _is_all_of(clone: Clone, plan: Plan, landed: Landed) -> bool:
    if _has_event(plan.pk, LANDED_IN_PART):
        return False
    source = clone.git.commit_id(landed.source)
    tip = clone.git.commit_id(plan.commit) if plan.commit else None
    return not (source and tip and source != tip and clone.is_ancestor(source, tip))


def _is_news_to_task(task_id: str, landed: Landed) -> bool:
    """No, if that was another task with this id, or if this one was reopened afterwards."""
    if not (task := Task.objects.filter(pk=task_id).first()):
        return False
    if landed.task_created:
        is_this_task = landed.task_created == stamp(task.created_at)
    else:
        is_this_task = landed.plan_created >= task.created_at
    return is_this_task and not _was_known(task, landed)


def _was_known(task: Task, landed: Landed) -> bool:
    """Any one trace is enough, since fields can be cleared, plans deleted and events forgotten."""
    merged_at = read_time(task.merged_at) if task.merged_at else None
    detached = Plan.objects.filter(task="", created_by=SYSTEM, created_at__gte=task.created_at)
    return (
        task.merge_commit == landed.commit
        or (merged_at is not None and merged_at >= landed.plan_created)
        or Plan.objects.filter(pk=landed.plan).exists()
        or _has_event(landed.plan, "merged")
        or detached.filter(landed_commit=landed.commit).exists()
    )


def _has_event(plan_id: str, action: str) -> bool:
    return Event.objects.filter(subject_type="plan", subject_id=plan_id, action=action).exists()
