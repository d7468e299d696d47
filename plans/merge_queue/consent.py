"""A person's Merge, and whether the consent to land still holds."""

from collections.abc import Collection, Sequence

from django.db import transaction
from django.db.models import F

from plans import comments, editing, pauses
from plans.dispatch import task_sync
from plans.lifecycle import changing, lock_all, require
from plans.merge_queue import outcomes
from plans.merge_queue.models import Entry
from plans.models import Diff, Plan
from plans.stacks import Stacks
from plans.standing import MERGEABLE, Standing, Waiting
from tendril.core.errors import Invalid
from verification.gates import flakes


def merge(plan: Plan, actor: str, commit: str | None = None, *, despite_comments: bool = True) -> Plan:
    """A person's consent, for the plan's present commit, doubts and comments. `commit` is the one that they saw."""
    with changing(plan, "merge"):
        editing.require_commit(plan, commit)
        passed_over = [comment.pk for comment in comments.open_on(plan)]
        if passed_over and not despite_comments:
            hint = f"Send them to the agent: POST /api/v1/plans/{plan.slug}/revise."
            raise Invalid("OPEN_COMMENTS", comments.notice(plan), hint)
        entry = Entry.objects.filter(plan=plan, commit=plan.commit).first()
        for report in filter(None, (plan.report, entry.report if entry else None)):
            flakes.accept(report, actor)
        shown = entry.lost_tests if entry and plan.doubts else []  # a run since then has cleared the doubt from view
        Diff.objects.filter(plan=plan).update(merged_text=F("text"), merged_commit=plan.commit)
        outcomes.enqueue(plan, actor, "merge", last_comment=max(passed_over, default=0), lost_tests=shown)
    return plan


def merge_with_ancestors(plan: Plan, actor: str, commits: Collection[str] = ()) -> Plan:
    """Consent for the plan and all that it rests on. `commits` are those that the person saw."""
    require(plan, "merge")
    merge_all([*Stacks(plan.repository_id).ancestors(plan), plan], actor, commits)
    return plan


@transaction.atomic
def merge_all(plans: Sequence[Plan], actor: str, commits: Collection[str] = ()) -> None:
    """Merge those that can be, parents first. One that needs a look counts only if `commits` has its commit."""
    lock_all(plans)
    for plan in plans:
        with changing(plan):
            if plan.waiting in (Waiting.TURNED_DOWN, Waiting.PARENT_REJECTED):
                raise Invalid("PARENT_REJECTED", f"{plan.slug}: {plan.detail}", "Nothing was merged.")
    unknown = set(commits) - {plan.commit for plan in plans}
    if unknown := unknown and unknown - set(_landed(plans[0], unknown)):
        detail = f"No plan of the stack has the commit {min(unknown)} any more."
        raise Invalid("COMMIT_CHANGED", detail, "Look at the stack again. Nothing was merged.")
    for plan in plans:
        if plan.standing in MERGEABLE and (plan.commit in commits or not needs_a_look(plan)):
            merge(plan, actor)


def needs_a_look(plan: Plan) -> bool:
    return bool(plan.protected_changes or plan.doubts or plan.withdrawn or comments.open_on(plan))


def _landed(beside: Plan, commits: Collection[str]) -> list[str]:
    landed = Plan.objects.filter(repository=beside.repository_id, standing=Standing.MERGED, commit__in=commits)
    return list(landed.values_list("commit", flat=True))


def still_holds(entries: Sequence[Entry]) -> bool:
    """The gates took a while. Meanwhile a person may have commented, taken a plan or task back, or paused all."""
    ids = [entry.pk for entry in entries]
    for task_id in task_sync.stale_of(ids):
        task_sync.follow(task_id)
    queued = Entry.objects.free_to_land().filter(pk__in=ids).values_list("pk", "plan__commit")
    with transaction.atomic():
        lock_all(entry.plan for entry in entries)  # so that a decision which is being made is waited for
        return set(queued) == {(entry.pk, entry.commit) for entry in entries} and not pauses.factory()
