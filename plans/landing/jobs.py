from django.conf import settings

from plans.landing import consent, holds, queue, recognising, renaming
from plans.landing import dispatch as dispatching
from plans.landing.models import MergeQueue
from plans.models import Plan
from plans.running import work
from tasks.models import TENDRIL
from tendril.core import events, sweeps
from tendril.core.lanes import Lane
from tendril.core.models import Event
from worktrees.renaming import followers

QUEUES_AT_ONCE = 4

followers.append(renaming.follow)
work.shortcuts.append(recognising.end_needless_run)
sweeps.every(sweeps.HOUSEKEEPING_SECONDS)(recognising.settle_resting_plans)

dispatch = Lane(
    "dispatch",
    slots=1,
    work_one=dispatching.work_once,
    waiting=dispatching.has_work,
    every=min(settings.TENDRIL_CLAIM_TTL_SECONDS / 8, 2),
)
merges = Lane(
    "merges", slots=QUEUES_AT_ONCE, work_one=queue.work_next, waiting=lambda: MergeQueue.objects.due().count()
)


@events.subscribe("task")
def wake_for_task(event: Event) -> None:
    """Outside agents' own tasks are most of the traffic, and wake nobody."""
    detail = event.detail
    if detail.get("assignee") == TENDRIL or detail.get("awaited") or "assignee" in detail.get("fields", ()):
        dispatch.wake()


@events.subscribe("plan")
def wake_for_plan(event: Event) -> None:
    if event.action in ("queued", "merged", "failed", "commented"):
        repository = Plan.objects.filter(pk=event.subject_id).values("repository")
        MergeQueue.objects.filter(repository__in=repository, nudged=False).update(nudged=True)
        merges.wake()
    on_its_own_way = event.action in ("approved", "started") and "task" not in event.detail  # it frees no slot
    if event.action not in ("created", "commented", "stuck") and not on_its_own_way:
        dispatch.wake()


@events.subscribe("pause", "repository", "verification")
def wake_for_new_conditions(event: Event) -> None:
    if event.subject_type == "pause":
        MergeQueue.objects.open_missing()
        MergeQueue.objects.update(nudged=True)
        merges.wake()
    dispatch.wake()


@sweeps.every(5)
def explain_waits() -> None:
    MergeQueue.objects.open_missing()
    consent.settle_flakes()
    holds.explain_all()
