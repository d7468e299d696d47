"""The lanes that carry a task to the base, what wakes each, and the sweeps that cover for a lost wake-up."""

from datetime import timedelta

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from plans import manual_checks, previews, take_over  # noqa: F401  # two of them only register remote calls
from plans.dispatch import holds, removing, renaming, starting
from plans.merge_queue import admission, already_landed, queue, reverts
from plans.merge_queue.models import MergeQueue
from plans.models import LogLine, Phase, Plan, Preview, Run
from plans.pull_requests import following, opening
from plans.pull_requests.models import Pull
from plans.running import previewing
from plans.running.execute import execute_next
from plans.standing import Waiting
from tasks.models import TENDRIL
from tendril.core import events
from tendril.core.db.leases import FREE
from tendril.core.jobs import sweeps
from tendril.core.jobs.lanes import Lane
from tendril.core.models import Event

QUEUES_AT_ONCE = 4

dispatch = Lane(
    "dispatch",
    slots=1,
    work_one=starting.work_once,
    waiting=starting.has_work,
    every=min(settings.TENDRIL_CLAIM_TTL_SECONDS / 8, 2),
    spread=False,
)
runs = Lane(
    "runs",
    slots=settings.TENDRIL_WORKERS and settings.TENDRIL_WORKERS + settings.TENDRIL_GATE_SLOTS,
    work_one=lambda: execute_next(wake_after_turn),
    waiting=lambda: Run.objects.due().count(),
)
# Apart from the merges, whose slots may all be busy with gates for an hour.
admissions = Lane(
    "admissions", slots=1, work_one=admission.decide_all, waiting=admission.has_work, every=2, spread=False
)
merges = Lane(
    "merges",
    slots=QUEUES_AT_ONCE,
    work_one=lambda: queue.work_next(opening.land),
    waiting=lambda: MergeQueue.objects.due().count(),
    spread=False,
)
# One slot, since GitHub asks for requests one after the other.
pulls = Lane("pulls", slots=1, work_one=following.work_next, waiting=following.waiting)
previewers = Lane(
    "previews",
    slots=previews.AT_ONCE,
    work_one=previewing.serve_next,
    waiting=lambda: Preview.objects.wanted().filter(FREE).count(),
    every=2,
)

sweeps.every(3)(following.find_outside_pulls)
sweeps.every(sweeps.HOUSEKEEPING_SECONDS)(already_landed.settle_resting_plans)
sweeps.every(sweeps.HOUSEKEEPING_SECONDS)(reverts.notice_everywhere)


def wake_after_turn(plan: Plan) -> None:
    _end_wait(Run.objects.live().filter(after=plan.pk, plan__waiting=Waiting.CONFLICT))
    runs.wake()
    dispatch.wake()


def _end_wait(waiting: QuerySet[Run]) -> None:
    waiting = waiting.filter(not_before__isnull=False)
    if waiting.exists() and waiting.update(not_before=None):
        runs.wake()


@events.subscribe("plan")
def wake_for_new_work(event: Event) -> None:
    if event.action == "started":
        runs.wake()
    elif event.action == "preview_started":
        previewers.wake()


@events.subscribe("plan")
def wake_runs_that_wait_for_another_plan(event: Event) -> None:
    if event.action in ("completed", "merged", "failed"):
        in_line = Q(plan__waiting=Waiting.CONFLICT, after=event.subject_id)
        _end_wait(Run.objects.live().filter(Q(plan__waiting=Waiting.PARENT) | in_line))


@events.subscribe("pause")
def end_waits(event: Event) -> None:
    if event.action == "resumed":
        waiting = Run.objects.live().filter(plan__phase=Phase.WAITING)
        for _ in range(min(waiting.update(not_before=None), runs.slots)):
            runs.wake()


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
    if event.action not in ("created", "approved", "started", "commented", "stuck", "sent_back"):
        admissions.wake()
    on_its_own_way = event.action in ("approved", "started") and "task" not in event.detail  # it frees no slot
    if event.action not in ("created", "commented", "stuck") and not on_its_own_way:
        dispatch.wake()


@events.subscribe("pause", "repository", "verification")
def wake_for_new_conditions(event: Event) -> None:
    if event.subject_type == "pause":
        MergeQueue.objects.open_missing()
        MergeQueue.objects.update(nudged=True)
        merges.wake()
    if event.subject_type == "verification":  # a flake may have been accepted
        admissions.wake()
    dispatch.wake()


@events.subscribe("plan")
def wake_its_pull_request(event: Event) -> None:
    if event.action in ("commented", "turned_down"):
        Pull.objects.followed().filter(submissions__plan=event.subject_id).look_now()
        pulls.wake()


@events.subscribe("repository", in_transaction=True)
def follow_rename(event: Event) -> None:
    if event.action == "renamed":
        renaming.follow(event.detail["was"], event.detail["name"])


@events.subscribe("repository", in_transaction=True)
def follow_move_or_removal(event: Event) -> None:
    if event.action == "moved":
        removing.require_movable(int(event.subject_id), event.detail)
        removing.end_waits(int(event.subject_id))
    elif event.action == "removed":
        removing.put_work_away(int(event.subject_id), event.actor)


@sweeps.every(5)
def explain_waits() -> None:
    MergeQueue.objects.open_missing()
    admission.settle_flakes()
    holds.explain_all()


@sweeps.every(3600)
def forget_old_logs() -> None:
    if settings.TENDRIL_RETENTION_DAYS:
        old = LogLine.objects.filter(run__ended_at__lt=timezone.now() - timedelta(days=settings.TENDRIL_RETENTION_DAYS))
        # In small steps, since each holds SQLite's one write lock.
        while ids := list(old.values_list("id", flat=True)[:500]):
            LogLine.objects.filter(pk__in=ids).delete()
