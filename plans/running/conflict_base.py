"""The commit on which a conflict is resolved: the base, with the plans that are ahead in that conflict's line.

The next agent starts as soon as the one before has finished its turn, and does not wait for that plan's gates.
"""

from plans import stacks
from plans.merge_queue.conflicts import MOVING
from plans.merge_queue.models import Entry
from plans.models import Phase, Plan, Run, RunKind
from plans.running.stack_base import StackBase, is_built_on
from plans.standing import Standing, Waiting
from tendril.core.db.leases import Lease
from worktrees.git import signing
from worktrees.repositories.clones import Clone


def kept(run: Run) -> StackBase | None:
    """Gates that are only repeated judge the plan where it is."""
    plan = run.plan
    if run.needs_turn or run.kind == RunKind.RESTACK or not plan.base_commit:
        return None
    return StackBase(plan.base_commit) if Entry.objects.filter(plan=plan, onto=plan.base_commit).exists() else None


def at_work_before(run: Run) -> Plan | None:
    """The plan whose agent must first finish its turn."""
    at_work = Plan.objects.filter(MOVING, pk=run.after, standing=Standing.RUNNING).exclude(phase=Phase.GATES)
    # If that one has been handed back again since, it may be waiting for this one.
    own = Entry.objects.filter(plan=run.plan).values("handed_back_at")
    return at_work.filter(entry__handed_back_at__lt=own).first()


def plans_ahead(run: Run) -> list[Plan]:
    """Oldest first, without those that have landed or may never."""
    before = Entry.objects.filter(plan=run.after).select_related("plan").first()
    if not before:
        return []
    earlier = [plan_id for plan_id, _ in before.ahead] if before.onto == before.plan.base_commit else []
    found = Plan.objects.defer(*stacks.LARGE_FIELDS).in_bulk([*earlier, before.pk])
    return [
        found[key] for key in (*earlier, before.pk) if key in found and key != run.plan_id and _is_hopeful(found[key])
    ]


def lay(lease: Lease[Run], clone: Clone, base: str, ahead: list[Plan]) -> StackBase:
    tree, laid = clone.tree(base), []
    for plan in ahead:
        if not clone.git.commit_id(plan.commit):
            continue
        merged = clone.apply(plan.base_commit, plan.commit, onto=tree)
        if not merged.conflicts:
            tree = merged.tree
            laid.append([plan.pk, plan.commit])
    if tree == clone.tree(base):
        return StackBase(base)
    own = lease.row.plan
    if is_built_on(clone, own, tree):
        onto = own.base_commit
    else:
        onto = clone.commit_tree(tree, [base], "Add the plans that are ahead in the merge queue")
        onto = signing.for_plan_branch(clone, onto, base)
    with lease.guard():
        Entry.objects.filter(plan=own).update(onto=onto, ahead=laid)
    return StackBase(onto, [])


def unproven_below(run: Run) -> tuple[Plan, bool] | None:
    """A plan that this one rests on and that has not passed as it was then, and whether it still may."""
    entry = Entry.objects.filter(plan=run.plan, onto=run.plan.base_commit).first() if run.after else None
    commits = dict(entry.ahead if entry else ())
    for plan in Plan.objects.filter(pk__in=commits).defer(*stacks.LARGE_FIELDS):
        if plan.commit != commits[plan.pk]:
            return plan, False
        if plan.standing not in (*stacks.PASSED, Standing.MERGED):
            return plan, plan.phase == Phase.GATES
    return None


def _is_hopeful(plan: Plan) -> bool:
    if plan.standing == Standing.RUNNING:
        return plan.phase == Phase.GATES
    is_only_unreviewed = plan.standing == Standing.HELD and plan.waiting == Waiting.REVIEW
    return is_only_unreviewed or (plan.standing in (Standing.VERIFIED, Standing.QUEUED) and not plan.needs_person_since)
