"""The branch that a plan's pull request asks to be merged into: the base, or the branch of the plan below it."""

from typing import NamedTuple

from plans.merge_queue.models import Entry
from plans.models import Plan
from plans.pull_requests.models import Submission
from plans.stacks import Stacks
from plans.standing import Standing
from tasks.models import CLOSED, Dependency, Task
from tendril.plain import some_of
from worktrees.repositories.bases import Base
from worktrees.repositories.clones import Clone


class Target(NamedTuple):
    branch: str
    fork: str  # its commit that the plan's goes on top of, and from which the forge therefore shows the difference


class NotYet(Exception):
    """No branch would show the plan's own change alone. The message says what it waits for."""


def choose(clone: Clone, base: Base, entry: Entry, head: str) -> Target:
    plan, graph = entry.plan, Stacks(clone.repository.pk)
    if not (parents := _nearest_parents(graph, plan)):
        sharing = Submission.objects.unlanded(plan.repository).stacked().filter(head=head).exclude(plan=plan)
        if other := sharing.values_list("plan__slug", flat=True).first():
            raise NotYet(f"It shares {head} with the plan {other}, and goes on once the work below that has landed.")
        return Target(base.branch, clone.fork_point(entry.commit, base.commit))
    names, parent = some_of([parent.slug for parent in parents]), parents[0]
    if len(parents) > 1:
        raise NotYet(f"It is built on {names}. A pull request has one base, so it waits until all but one have landed.")
    if Task.objects.filter(branch=head).exclude(pk=plan.task).exclude(status__in=CLOSED).exists():
        raise NotYet(f"Other tasks share its branch {head}, so it waits until the plan {names} has landed.")
    if parent.standing != Standing.PR_OPEN or graph.is_outdated(plan):
        raise NotYet(f"Its pull request follows that of the plan {names}, on which it is built.")
    assert base.remote
    branch = _branch_holding(parent.submission)
    if not (tip := clone.fetch_branch(base.remote, branch)):
        raise NotYet(f"{branch}, the branch of the plan {names} below it, has been deleted. It waits for that plan.")
    if not (fork := _newest_with_tree(clone, base, tip, clone.tree(entry.fork))):
        raise NotYet(f"It builds on commits that {branch} lacks, so it waits until the plan {names} has landed.")
    return Target(branch, fork)


def parent_to_build_on(clone: Clone, graph: Stacks, plan: Plan) -> Plan | None:
    """The one whose commit has all that the plan needs. A newer base would show in the plan's pull request."""
    parents = _nearest_parents(graph, plan)
    if len(parents) != 1:
        return None
    needs = Dependency.objects.filter(task=plan.task).values("needs_id")
    landed = Task.objects.filter(pk__in=needs).exclude(pk__in=[below.task for below in graph.ancestors(plan)])
    for revision in landed.values_list("merge_commit", flat=True):
        commit = revision and clone.git.commit_id(revision)
        if not commit or not clone.is_ancestor(commit, parents[0].commit):
            return None
    return parents[0]


def _nearest_parents(graph: Stacks, plan: Plan) -> list[Plan]:
    """Without those that another of its parents is built on."""
    parents = graph.parents(plan)
    further_down = {ancestor.pk for parent in parents for ancestor in graph.ancestors(parent)}
    return [parent for parent in parents if parent.pk not in further_down]


def _branch_holding(submission: Submission) -> str:
    """Its own, unless its pull request has been merged into one further down."""
    if not submission.is_carried:
        return submission.head
    carrier = submission.carrier()
    return _branch_holding(carrier) if carrier else submission.target


def _newest_with_tree(clone: Clone, base: Base, tip: str, tree: str) -> str | None:
    rows = clone.git.text("log", "--no-show-signature", "--topo-order", "--format=%H %T", tip, f"^{base.commit}", "--")
    return next((commit for commit, its_tree in map(str.split, rows.splitlines()) if its_tree == tree), None)
