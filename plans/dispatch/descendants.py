"""What a person does with all the work that was built on a plan which they have given up."""

from contextlib import suppress

from django.db import transaction
from django.db.models import Q

from plans import editing, runs, stacks
from plans.dispatch.models import Assignment
from plans.lifecycle import announce, changing
from plans.models import ParentLink, Plan
from tasks import access, dependencies, wire
from tasks import editing as task_editing
from tasks.models import CLOSED, TENDRIL, Dependency, Status, Task, TaskQuerySet
from tendril.core.errors import Invalid, NotFound


def redo(plan: Plan, actor: str) -> Plan:
    """Start their tasks afresh, depending on what the plan's task depended on. Their branches stay."""
    caller, stopped = access.admin(actor), _stopped(plan, actor)
    descendants = _stopped_by_it_alone(plan, stopped)
    with transaction.atomic():
        dependencies.hold_graph()
        inherited = Task.objects.filter(pk=plan.task).values_list("dependencies", flat=True).first() or []
        for task in _open_dependents([plan.task]):
            others = [need for need in task.dependencies if need != plan.task]
            task_editing.update(task.pk, wire.body(dependencies=list(dict.fromkeys([*others, *inherited]))), caller)
        # Those that stay stopped are released, so that they go on only after the dependencies that are being redone.
        for task in _open_tasks([one.task for one in stopped if not (one in descendants or stacks.is_abandoned(one))]):
            task_editing.update(task.pk, wire.body(status=Status.PENDING, blocked_reason=None), caller)
        for descendant in descendants:
            for task in _open_tasks([descendant.task]):
                afresh = {"status": Status.PENDING, "blocked_reason": None, "pr": None, "pr_url": None}
                task_editing.update(task.pk, wire.body(branch=None, **afresh), caller)
            Assignment.objects.filter(plan=descendant).delete()
            editing.detach_from_task(descendant)
        _give_up(plan, descendants, actor, f"It is being redone without {plan.slug}.", "descendants_redone")
    return plan


def cancel(plan: Plan, actor: str) -> Plan:
    """Cancel their tasks, and those of Tendril's that were still to start on top of them. Their branches stay."""
    caller, descendants = access.admin(actor), _stopped(plan, actor)
    with transaction.atomic():
        dependencies.hold_graph()
        started = [descendant.task for descendant in descendants]
        tasks = {*_open_tasks(started), *_open_dependents([plan.task, *started])}
        while tasks:
            for task in tasks:
                task_editing.update(task.pk, wire.body(status=Status.CANCELLED), caller)
            tasks = set(_open_dependents([task.pk for task in tasks]))
        _give_up(plan, descendants, actor, f"It was cancelled along with {plan.slug}.", "descendants_cancelled")
    return plan


def _stopped(plan: Plan, actor: str) -> list[Plan]:
    descendants = stacks.Stacks(plan.repository_id).descendants(plan)
    if not descendants:
        raise Invalid("NO_DESCENDANTS", "No work is built on this plan.", "It may have been decided on already.")
    if not stacks.is_abandoned(plan):
        raise Invalid("PLAN_NOT_REJECTED", "The plan may still land.", "Reject it first.")
    for descendant in descendants:
        with suppress(Invalid, NotFound):  # it is at rest
            runs.cancel(descendant, actor)
    return descendants


def _stopped_by_it_alone(plan: Plan, descendants: list[Plan]) -> list[Plan]:
    """One that was given up itself stays so, and the inbox asks separately about what rests on another such plan."""
    graph = stacks.Stacks(plan.repository_id)
    decided = {plan, *graph.ancestors(plan)}
    return [one for one in descendants if not any(map(stacks.is_abandoned, {one, *graph.ancestors(one)} - decided))]


def _give_up(plan: Plan, descendants: list[Plan], actor: str, reason: str, event: str) -> None:
    links = ParentLink.objects.filter(Q(child__in=descendants) | Q(parent__in=[plan, *descendants]))
    ParentLink.objects.filter(child__in=links.values("child")).update(commit="")  # those that stay must be moved
    if not links.delete()[0]:
        raise Invalid("NO_DESCENDANTS", "Somebody else has just decided on that work.", "Look at the inbox again.")
    for descendant in descendants:
        with suppress(Invalid), changing(descendant):  # one whose run is still stopping ends as cancelled
            editing.reject(descendant, actor, reason)
    announce(plan, event, actor, ", ".join(descendant.slug for descendant in descendants))


def _open_tasks(ids: list[str]) -> TaskQuerySet:
    return Task.objects.filter(pk__in=ids, assignee=TENDRIL).exclude(status__in=CLOSED)


def _open_dependents(ids: list[str]) -> TaskQuerySet:
    return _open_tasks(list(Dependency.objects.filter(needs_id__in=ids).values_list("task", flat=True)))
