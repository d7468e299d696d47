"""Who lets a completed plan into the merge queue: a person, or the repository's `land` setting."""

from collections.abc import Sequence
from contextlib import suppress

from plans import comments, pauses
from plans.dispatch import faults, task_sync
from plans.dispatch.models import Assignment
from plans.lifecycle import changing, move
from plans.merge_queue import outcomes
from plans.merge_queue.models import UNDECIDED, Entry
from plans.models import Landing, Plan, State
from tendril.core.errors import Invalid, NotFound
from tendril.core.events import SYSTEM
from verification.gates import flakes


def merge(plan: Plan, actor: str, commit: str | None = None, *, despite_comments: bool = True) -> Plan:
    """A person's consent, for the plan's present commit, doubts and comments. `commit` is the one that they saw."""
    with changing(plan, "merge"):
        if commit and commit != plan.commit:
            detail = f"The plan's commit is {plan.commit}, not {commit}."
            raise Invalid("COMMIT_CHANGED", detail, "Look at its diff again, and merge that.")
        if plan.landing == Landing.PR_OPEN:
            raise Invalid("PR_ALREADY_OPEN", "The plan has an open pull request.", "Merge the pull request.")
        passed_over = [comment.pk for comment in comments.open_on(plan)]
        if passed_over and not despite_comments:
            hint = f"Send them to the agent: POST /api/v1/plans/{plan.slug}/revise."
            raise Invalid("OPEN_COMMENTS", comments.notice(plan), hint)
        entry = Entry.objects.filter(plan=plan, commit=plan.commit).first()
        for report in filter(None, (plan.report, entry.report if entry else None)):
            flakes.accept(report, actor)
        shown = entry.lost_tests if entry and plan.doubts else []  # a run since then has cleared the doubt from view
        outcomes.enqueue(plan, actor, last_comment=max(passed_over, default=0), lost_tests=shown)
    return plan


def still_holds(entries: Sequence[Entry]) -> bool:
    """The gates took a while. Meanwhile a person may have commented, taken a plan or task back, or paused all."""
    ids = [entry.pk for entry in entries]
    task_sync.follow_all(Assignment.objects.stale().filter(plan__in=ids))
    queued = Entry.objects.free_to_land().filter(pk__in=ids).values_list("pk", "plan__commit")
    return set(queued) == {(entry.pk, entry.commit) for entry in entries} and not pauses.factory()


def decide_completed() -> None:
    """Queue each newly completed plan, give its comments to the agent, or say why it waits for a person."""
    for plan in Plan.objects.filter(UNDECIDED).order_by("moved_at"):
        with faults.of_plan(plan), suppress(NotFound), changing(plan):
            if Plan.objects.filter(UNDECIDED, pk=plan.pk).exists():
                _decide(plan)


def settle_flakes() -> None:
    """Reconsider plans that were held for a flake which has since shown up in other work, or been accepted."""
    held = Entry.objects.filter(awaits_flake=True, plan__state=State.COMPLETED, plan__landing="")
    for entry in held.select_related("plan", "report"):
        with faults.of_plan(entry.plan):
            if not entry.report or entry.report.flake_doubts:
                continue
            with suppress(NotFound), changing(entry.plan):
                if held.filter(pk=entry.pk, commit=entry.plan.commit, report=entry.report).update(awaits_flake=False):
                    move(entry.plan, "flake_settled", SYSTEM, doubts=[], landing_detail="")


def _decide(plan: Plan) -> None:
    by_itself = plan.repository.config.get("land", "review") != "review"
    if by_itself and comments.open_on(plan):
        outcomes.pass_on_comments(plan)
    elif plan.protected_changes:
        outcomes.hold_for_review(plan, plan.doubts)
    elif plan.doubts:
        only_flakes = plan.report and plan.report.flakes_explain(plan.doubts)
        outcomes.hold_for_review(plan, plan.doubts, flaky=plan.report if only_flakes else None)
    elif by_itself:
        outcomes.enqueue(plan, SYSTEM)
    else:
        outcomes.hold_for_review(plan)
