"""Starting Tendril's ready tasks in claim-next's order, each only when a worker has a slot for it."""

from django.db import transaction
from django.db.models import Exists, OuterRef

from plans import pauses
from plans.dispatch import faults, holds, stacking, task_plans, task_sync
from plans.dispatch.holds import Kind, Outlook
from plans.models import Plan, Run
from tasks import claims
from tasks.models import Task, TaskQuerySet, claim_cutoff
from tendril.core.db import transactions
from tendril.core.db.sql import Param, Query


def work_once() -> bool:
    """Catch up with what has changed, and fill the free slots. Return whether a task was started."""
    task_sync.follow_each(task_sync.stale())
    task_sync.follow_each(task_sync.blocked_by_a_pause())
    task_sync.release_unattended()
    return _may_start_any() and _fill_slots()


def has_work() -> bool:
    return bool(task_sync.stale() or task_sync.unattended() or _may_start_any())


def _candidates(cutoff: Param | None = None) -> TaskQuerySet:
    stopping = Run.objects.live().filter(plan__task=OuterRef("pk")).exclude(cancelled_by="")
    tasks = holds.ready_tasks(cutoff).exclude(Exists(stopping))
    for _, _, applies in holds.OWN_HOLDS:
        tasks = tasks.exclude(applies)
    return tasks


_ANY_CANDIDATE = Query(_candidates(Param("cutoff")).values_list("pk"))
_CANDIDATE = Query(_candidates(Param("cutoff")).filter(pk=Param("id")))


def _may_start_any() -> bool:
    return holds.has_free_slot() and _ANY_CANDIDATE.first(cutoff=claim_cutoff()) is not None


def _fill_slots() -> bool:
    started = False
    candidates = _candidates().only("branch", *Kind.__annotations__)  # a row that cannot be loaded fails alone
    passed_over: list[str] = []
    while holds.has_free_slot() and (task := candidates.exclude(pk__in=passed_over).first()):
        kind = Kind.of(task)
        outlook = holds.outlook(kind)
        if not outlook.reason:
            started |= _try_to_start(task, outlook)
            passed_over.append(task.pk)
            continue
        if outlook.probes and all(map(pauses.take_probe, outlook.probes)):
            started |= _try_to_start(_best_probe(candidates.filter(kind.tasks), outlook) or task, outlook)
        holds.explain(kind, outlook)
        candidates = candidates.exclude(kind.tasks)
    return started


def _best_probe(tasks: TaskQuerySet, outlook: Outlook) -> Task | None:
    """One that has not failed yet, since those that have may be to blame themselves."""
    return tasks.exclude(pk__in=Plan.objects.filter(pk__in=outlook.failed_plans).values("task")).first()


def _try_to_start(task: Task, outlook: Outlook) -> bool:
    assert outlook.repository and outlook.config
    with faults.of_task(task.pk):
        # Asked before the transaction too, since a task may wait for a landing all night.
        return stacking.parents_for(task, outlook.repository, outlook.config) is not None and _start(task, outlook)
    return False


@transaction.atomic
def _start(seen: Task, outlook: Outlook) -> bool:
    assert outlook.repository and outlook.config
    transactions.one_at_a_time("dispatch")  # or two workers could fill one slot
    task_sync.follow(seen.pk)  # it locks the task, too
    claims.hold_branch(seen.branch)
    task = _CANDIDATE.first(id=seen.pk, cutoff=claim_cutoff())
    if not task or (Kind.of(task), task.branch) != (Kind.of(seen), seen.branch) or not holds.has_free_slot():
        return False
    parents = stacking.parents_for(task, outlook.repository, outlook.config)
    if parents is None:
        return False
    task_plans.start(task, outlook.repository, parents)
    return True
