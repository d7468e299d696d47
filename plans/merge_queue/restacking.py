"""Keeping each plan of a stack on top of its parents: moved when they change, and stopped while one is given up."""

from contextlib import suppress
from functools import cache

from plans import runs, stacks
from plans.dispatch import faults
from plans.lifecycle import allows, announce, changing, move, wait
from plans.merge_queue.models import Entry
from plans.models import Plan, RunKind
from plans.stacks import Stacks
from plans.standing import Standing, Waiting
from tendril.core.db.sql import Query
from tendril.core.errors import Invalid, NotFound
from tendril.core.events import SYSTEM

_STOPPED = Query(Plan.objects.filter(standing__in=(Standing.HELD, Standing.FAILED), waiting=Waiting.PARENT_REJECTED))


def has_work() -> bool:
    return bool(stacks.repositories_in_flux() or _STOPPED.first())


def tend_all() -> None:
    graph_of = cache(Stacks)
    for plan in _STOPPED.all():
        with faults.of_plan(plan), suppress(NotFound):
            if not graph_of(plan.repository_id).abandoned_below(plan):
                _resume(plan)
    for graph in map(graph_of, stacks.repositories_in_flux()):
        for plan in graph.in_order():
            with faults.of_plan(plan), suppress(NotFound):
                if abandoned := graph.abandoned_below(plan):
                    _stop(plan, abandoned)
                elif graph.is_outdated(plan) and _is_wanted(plan) and not graph.unsettled_in(graph.ancestors(plan)):
                    _move(plan)


def _is_wanted(plan: Plan) -> bool:
    """Red gates may have been the parents' doing. Any other failed plan is moved by its next run.

    One whose task was taken back gets no run unless it is merged.
    """
    is_at_rest = stacks.can_be_built_on(plan) and plan.standing != Standing.VERIFIED
    is_red = plan.standing == Standing.FAILED and plan.failure_code == "GATES_FAILED"
    return (is_at_rest or is_red) and (_has_task(plan) or plan.standing == Standing.QUEUED)


def _has_task(plan: Plan) -> bool:
    return hasattr(plan, "assignment") and not plan.assignment.withdrawn


def _move(plan: Plan) -> None:
    seen = plan.moved_at
    with changing(plan):
        if plan.moved_at != seen:
            return
        consent = None
        if plan.standing in (Standing.QUEUED, Standing.PR_OPEN) and plan.landing_by not in ("", SYSTEM):
            accepted = Entry.objects.filter(plan=plan).values("last_comment", "lost_tests").get()
            change = {"fork": plan.base_commit, "commit": plan.commit}
            shown = {"protected_changes": plan.protected_changes, "doubts": plan.doubts, "findings": plan.findings}
            consent = {"by": plan.landing_by, "accepted": accepted, **change, **shown}
        if plan.standing in (Standing.QUEUED, Standing.PR_OPEN):
            announce(plan, "sent_back", SYSTEM, "What it is built on has changed.")
        runs.start(
            plan, SYSTEM, "restack", kind=RunKind.RESTACK, attempt=plan.attempts, needs_turn=False, consent=consent
        )


def _stop(plan: Plan, abandoned: Plan) -> None:
    """One that had failed by itself keeps its own reason."""
    if plan.standing == Standing.RUNNING:
        with suppress(Invalid):  # it ended by itself just now
            runs.cancel(plan, SYSTEM)
    if not (allows(plan, "stop") or _was_stopped(plan)) or plan.waiting == Waiting.PARENT_REJECTED:
        return
    detail = f"It is built on the plan {abandoned.slug}, which has been given up. Redo it without that, or cancel it."
    with changing(plan):
        if allows(plan, "stop"):
            move(plan, "stop", SYSTEM, abandoned.slug, waiting=Waiting.PARENT_REJECTED, detail=detail)
        elif _was_stopped(plan):
            wait(plan, Waiting.PARENT_REJECTED, detail)


def _was_stopped(plan: Plan) -> bool:
    is_ours = plan.waiting == Waiting.CANCELLED and plan.runs.latest("id").cancelled_by == SYSTEM
    return is_ours and _has_task(plan)


def _resume(plan: Plan) -> None:
    with changing(plan):
        if plan.waiting != Waiting.PARENT_REJECTED:
            return
        if plan.standing == Standing.HELD:
            move(plan, "resume", SYSTEM)
            return
        if not _has_task(plan):
            wait(plan, Waiting.CANCELLED, "Its task was taken back. Run it again to continue from the work so far.")
            return
        stopped = plan.runs.latest("id")
        if stopped.kind == RunKind.RESTACK:  # nobody has asked for a turn, or taken back a withdrawal
            progress = {name: getattr(stopped, name) for name in ("attempt", "needs_turn", "feedback")}
            runs.start(plan, SYSTEM, "restack", kind=RunKind.RESTACK, **progress)
        else:
            runs.go_on(plan, SYSTEM)
