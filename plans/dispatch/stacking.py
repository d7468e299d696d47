"""Starting a task on top of dependencies that are verified, but have not landed."""

from django.db.models import Exists, OuterRef, Q

from plans import stacks
from plans.dispatch.models import Assignment
from plans.models import Plan
from plans.standing import Waiting
from tasks.models import TENDRIL, Dependency, Task, TaskQuerySet
from tendril.core.db.sql import Param, Query
from worktrees.config import Config
from worktrees.models import Repository

_UNMET = Query(Dependency.objects.unmet().filter(task=Param("task")).values_list("needs_id"))


def startable(cutoff: Param | None = None) -> TaskQuerySet:
    """Tendril's tasks that are ready, or whose unmet dependencies all seem fit to build on; in claim-next's order."""
    passed = Q(plan__standing__in=stacks.PASSED) | Q(plan__waiting=Waiting.VISUAL)
    verified = Assignment.objects.filter(passed, pk=OuterRef("needs_id"), withdrawn=False)
    unmet = Dependency.objects.unmet().exclude(Exists(verified))
    return Task.objects.filter(assignee=TENDRIL).next_up(cutoff, unmet)


def parents_for(task: Task, repository: Repository, config: Config) -> list[Plan] | None:
    """The plans that the task would be built on, or None if it has to wait for a landing."""
    needed = _unmet(task)
    if not needed:
        return []
    if task.branch and Task.objects.filter(pk__in=needed, branch=task.branch).exists():
        return None  # it is to join that task's pull request
    parents = list(Plan.objects.filter(assignment__in=needed, assignment__withdrawn=False, repository=repository))
    base = task.base or repository.base_branch
    if any((parent.base or repository.base_branch) != base for parent in parents):
        return None
    graph = stacks.Stacks(repository.pk)
    below = {plan.pk: plan for parent in parents for plan in (*graph.ancestors(parent), parent)}
    is_its_own_ancestor = any(plan.task == task.pk for plan in below.values())  # its dependencies were turned round
    if len(parents) < len(needed) or len(below) > config.stack or is_its_own_ancestor:
        return None
    return None if graph.unsettled_in(below.values()) else parents


def awaits_more_than_its_parents(task: Task, plan: Plan) -> bool:
    needed = _unmet(task)
    return bool(needed and needed.difference(plan.parent_links.values_list("parent__task", flat=True)))


def _unmet(task: Task) -> set[str]:
    return {needed for (needed,) in _UNMET.all(task=task.pk)}
