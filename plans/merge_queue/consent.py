"""A person's Merge, and whether the consent to land still holds."""

from collections.abc import Sequence

from plans import comments, pauses
from plans.dispatch import task_sync
from plans.dispatch.models import Assignment
from plans.lifecycle import changing
from plans.merge_queue import outcomes
from plans.merge_queue.models import Entry
from plans.models import Plan
from tendril.core.errors import Invalid
from verification.gates import flakes


def merge(plan: Plan, actor: str, commit: str | None = None, *, despite_comments: bool = True) -> Plan:
    """A person's consent, for the plan's present commit, doubts and comments. `commit` is the one that they saw."""
    with changing(plan, "merge"):
        if commit and commit != plan.commit:
            detail = f"The plan's commit is {plan.commit}, not {commit}."
            raise Invalid("COMMIT_CHANGED", detail, "Look at its diff again, and merge that.")
        passed_over = [comment.pk for comment in comments.open_on(plan)]
        if passed_over and not despite_comments:
            hint = f"Send them to the agent: POST /api/v1/plans/{plan.slug}/revise."
            raise Invalid("OPEN_COMMENTS", comments.notice(plan), hint)
        entry = Entry.objects.filter(plan=plan, commit=plan.commit).first()
        for report in filter(None, (plan.report, entry.report if entry else None)):
            flakes.accept(report, actor)
        shown = entry.lost_tests if entry and plan.doubts else []  # a run since then has cleared the doubt from view
        outcomes.enqueue(plan, actor, "merge", last_comment=max(passed_over, default=0), lost_tests=shown)
    return plan


def still_holds(entries: Sequence[Entry]) -> bool:
    """The gates took a while. Meanwhile a person may have commented, taken a plan or task back, or paused all."""
    ids = [entry.pk for entry in entries]
    task_sync.follow_all(Assignment.objects.stale().filter(plan__in=ids))
    queued = Entry.objects.free_to_land().filter(pk__in=ids).values_list("pk", "plan__commit")
    return set(queued) == {(entry.pk, entry.commit) for entry in entries} and not pauses.factory()
