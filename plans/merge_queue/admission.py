"""Deciding what becomes of a verified plan: into the merge queue, back to its agent, or to a person."""

from contextlib import suppress

from plans import comments
from plans.dispatch import faults, task_sync
from plans.intake import trust
from plans.lifecycle import changing, hold, move
from plans.merge_queue import outcomes, restacking
from plans.merge_queue.models import Entry
from plans.models import Plan, RunKind
from plans.standing import Standing, Waiting
from tendril.core.db.sql import Query
from tendril.core.errors import NotFound
from tendril.core.events import SYSTEM

_UNDECIDED = Query(Plan.objects.filter(standing=Standing.VERIFIED).order_by("moved_at"))
_HELD_FOR_A_FLAKE = Entry.objects.filter(plan__standing=Standing.HELD, plan__waiting=Waiting.FLAKE)
_ANY_HELD_FOR_A_FLAKE = Query(_HELD_FOR_A_FLAKE.values_list("pk"))


def has_work() -> bool:
    return bool(_UNDECIDED.count()) or restacking.has_work()


def decide_all() -> bool:
    """Return whether any plan was decided on, after which its stack may have more to do."""
    restacking.tend_all()
    settle_flakes()
    if not (plans := _UNDECIDED.all()):
        return False
    task_sync.follow_each(task_sync.stale_of({plan.pk for plan in plans}))  # a cancelled task's plan is not queued
    for plan in plans:
        with faults.of_plan(plan), suppress(NotFound), changing(plan):
            if plan.standing == Standing.VERIFIED:
                _decide(plan)
    return any(plan.standing != Standing.VERIFIED for plan in plans)


def settle_flakes() -> None:
    """Reconsider plans that were held for a flake which has since shown up in other work, or been accepted."""
    if not _ANY_HELD_FOR_A_FLAKE.first():
        return
    for entry in _HELD_FOR_A_FLAKE.select_related("plan", "report"):
        with faults.of_plan(entry.plan):
            if not entry.report or entry.report.flake_doubts:
                continue
            with suppress(NotFound), changing(entry.plan):
                if _HELD_FOR_A_FLAKE.filter(pk=entry.pk, commit=entry.plan.commit, report=entry.report).exists():
                    move(entry.plan, "settle_flake", SYSTEM, doubts=[])


def _decide(plan: Plan) -> None:
    by_itself = plan.repository.config.get("land", "review") != "review" and not plan.needs_a_merge
    last_run, doubts = plan.runs.order_by("id").last(), list(dict.fromkeys([*plan.doubts, *trust.doubts(plan)]))
    if last_run and last_run.consent and not plan.withdrawn:  # it has survived a restack
        plan.runs.update(consent=None)
        outcomes.enqueue(plan, last_run.consent["by"], "queue", **last_run.consent["accepted"])
    elif plan.withdrawn:
        hold(plan, SYSTEM, Waiting.WITHDRAWN, "It was taken out of the merge queue. Merge it to queue it again.")
    elif comments.open_on(plan) and last_run and last_run.kind == RunKind.VERIFY:  # they may be dealt with by hand
        outcomes.hold_for_review(plan, doubts)
    elif by_itself and comments.open_on(plan):
        outcomes.pass_on_comments(plan)
    elif plan.protected_changes or doubts:
        only_flakes = plan.report and plan.report.flakes_explain(doubts)
        outcomes.hold_for_review(plan, doubts, flaky=plan.report if only_flakes else None)
    elif by_itself:
        outcomes.enqueue(plan, SYSTEM, "queue")
    else:
        outcomes.hold_for_review(plan)
