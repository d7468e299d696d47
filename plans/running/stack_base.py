"""The commit that a stacked plan is built on: the base, with the own change of each unlanded plan below it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from plans.models import ParentLink, Plan
from plans.stacks import Stacks
from plans.standing import Standing
from tasks.models import Dependency
from worktrees.git import signing
from worktrees.git.merging import with_plain_markers
from worktrees.repositories.clones import Clone


class StackBase(NamedTuple):
    commit: str
    parents: Sequence[Plan] | None = None  # as they are in `commit`; None if the plan stays where it was
    conflicts: Sequence[str] = ()  # among them, or with the base. `commit` has the markers


def build(clone: Clone, base: str, graph: Stacks, plan: Plan) -> StackBase:
    """Lay them on the base just as the merge queue will, so that the plan is judged on what it will land on."""
    parents, tree, conflicts = graph.parents(plan), clone.tree(base), set[str]()
    if not parents:
        return StackBase(base, [])
    for ancestor in graph.ancestors(plan):
        merged = clone.apply(ancestor.base_commit, ancestor.commit, onto=tree)
        tree = with_plain_markers(clone, merged, "below", ancestor.slug)
        if conflicts:
            conflicts -= _resolved_by(clone, ancestor, tree, conflicts)
        conflicts.update(merged.conflicts)
    only = parents[0].commit if len(parents) == 1 else ""
    # A conflict of one parent's is its own agent's to resolve. Every descendant would otherwise do so too.
    if only and (tree == clone.tree(only) or (conflicts and _needs_only_its_parent(plan))):
        return StackBase(only, parents)
    if is_built_on(clone, plan, tree):
        return StackBase(plan.base_commit, parents)
    message = f"Combine {', '.join(parent.slug for parent in parents)} with the base"
    below = [base, *(parent.commit for parent in parents)]
    commit = signing.for_plan_branch(clone, clone.commit_tree(tree, below, message), *below)
    return StackBase(commit, parents, sorted(conflicts))


def is_built_on(clone: Clone, plan: Plan, tree: str) -> bool:
    return bool(plan.base_commit and clone.git.commit_id(plan.base_commit)) and tree == clone.tree(plan.base_commit)


def _resolved_by(clone: Clone, ancestor: Plan, tree: str, conflicts: set[str]) -> set[str]:
    """Those that it has edited, and that `tree` has just as it was verified with them."""
    edited = conflicts & {change.path for change in clone.changes(ancestor.base_commit, ancestor.commit)}
    return edited.difference(clone.git.fields("diff-tree", "-r", "-z", "--name-only", ancestor.commit, tree))


def note_move(plan: Plan, parents: Sequence[Plan]) -> None:
    """The plan now rests on these commits of its parents, and on the base for those that have landed."""
    ParentLink.objects.filter(child=plan).exclude(parent__in=parents).delete()
    for parent in parents:
        # Not if it has landed meanwhile in another form, which is what a link without a commit then says.
        links = ParentLink.objects.filter(child=plan, parent=parent).exclude(parent__standing=Standing.MERGED)
        links.update(commit=parent.commit)


def consent_survives(clone: Clone, consent: dict[str, Any], plan: Plan, outcome: dict[str, Any]) -> bool:
    """Whether a plan that was moved is still just what the person saw. `outcome` has its new findings."""
    # The inverse of a change takes its tests away again, and whoever asks for a revert means that too.
    is_all_seen = consent.get("covers_findings") or _warnings(outcome) <= _warnings(consent)
    before = clone.lines_digest(consent["fork"], consent["commit"])
    return is_all_seen and before == clone.lines_digest(plan.base_commit, plan.commit)


def _warnings(outcome: dict[str, Any]) -> set[object]:
    found = ((finding["path"], finding["kind"]) for finding in outcome["findings"])
    return {*outcome["protected_changes"], *outcome["doubts"], *found}


def _needs_only_its_parent(plan: Plan) -> bool:
    """Otherwise it needs the present base, for a dependency that has landed."""
    return Dependency.objects.filter(task=plan.task).count() <= 1
