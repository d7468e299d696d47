"""Moving the base to a verified commit, and making the rows agree with it wherever a worker may die."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cache
from typing import Any

from django.utils import timezone

from plans.landing import assignments, consent, faults, lookups, outcomes, recognising, trailers
from plans.landing.models import Assignment, Entry
from plans.landing.shift import Shift
from plans.models import Landing, State
from plans.states import announce, changing
from tendril.core.errors import DomainError, NotFound
from tendril.core.events import SYSTEM
from verification.models import Report
from worktrees.errors import BranchMoved, EditsInTheWay

logger = logging.getLogger(__name__)

AFTER_EDITS = timedelta(seconds=5)
MOST_DELETIONS = 100  # tries, in about 17 hours; some remotes never allow one


def advance(shift: Shift, entries: Sequence[Entry], commits: Sequence[str], report: Report) -> bool:
    """Land `commits`, one for each entry. Return False if something that the verdict rests on has changed."""
    clone, base, tip = shift.clone, shift.base, commits[-1]
    assert report.success and report.commit == tip
    shift.progressed = True
    if not (_branches_stand(shift, entries) and _tasks_follow(shift, entries) and consent.still_holds(entries)):
        return False
    shift.lease.write(in_flight=[entry.pk for entry in entries])  # also the last proof that the queue is ours
    try:
        if base.remote:
            clone.push(base.remote, base.branch, tip, base.commit)
        else:
            clone.move_branch(base.branch, tip, base.commit)
    except BranchMoved:
        return False  # somebody got there first; their commit is kept, and the gates run again on top of it
    except EditsInTheWay as error:
        blocked = [entry for entry in entries if _touches(shift, entry, error.paths)] or entries
        shift.wait(blocked, str(error), stuck=True, not_before=timezone.now() + AFTER_EDITS)
        return False
    shift.base = base._replace(commit=tip)
    with shift.lease.guard():
        for entry, commit in zip(entries, commits, strict=True):
            _record(entry, commit, report)
        shift.lease.write(in_flight=[])
    _bring_local_base_along(shift)
    return True


def recognise_landed(shift: Shift) -> None:
    """Find plans that are in the base although their rows do not say so, so that none lands twice."""

    @cache
    def landings_since(fork: str) -> dict[str, str]:
        return lookups.trailers(shift.clone, fork, shift.base.commit, trailers.SOURCE)

    in_flight = shift.lease.row.in_flight
    for entry in {*shift.queued(), *Entry.objects.filter(pk__in=in_flight).select_related("plan")}:
        if entry.fork != shift.base.commit and (commit := landings_since(entry.fork).get(entry.commit)):
            with shift.lease.guard():
                _record(entry, commit, Report.objects.filter(repository=shift.repository, commit=commit).first())
            _bring_local_base_along(shift)
        elif landed := recognising.find(shift.clone, shift.base, entry.plan):  # at a later commit, or as another plan
            shift.decide(entry, recognising.mark_merged, shift.base, landed)
    if in_flight:
        shift.lease.write(in_flight=[])


def clean_up(shift: Shift) -> None:
    """Delete the branches of merged plans. One that has gained commits since, or is checked out, stays."""
    for entry in Entry.objects.to_clean_up(shift.repository).select_related("plan"):
        shift.lease.write()
        facts: dict[str, Any] = {"branch_remains": False}
        try:
            with suppress(BranchMoved):
                shift.clone.delete_branch(entry.plan.branch, entry.commit)
        except DomainError as error:
            logger.warning("The merged branch %s cannot be deleted for now: %s", entry.plan.branch, error.detail)
            if entry.mishaps < MOST_DELETIONS:
                facts = entry.after_a_mishap()
        Entry.objects.filter(pk=entry.pk).update(**facts)


def _branches_stand(shift: Shift, entries: Sequence[Entry]) -> bool:
    if shift.clone.base().branch != shift.base.branch:  # for a URL, this fetches the plans' branches too
        return False
    tips = lookups.plan_tips(shift.clone)
    return all(tips.get(entry.plan.branch) == entry.commit for entry in entries)


def _tasks_follow(shift: Shift, entries: Sequence[Entry]) -> bool:
    """A plan whose task cannot be checked steps aside, so that the next batch can do without it."""
    by_id = {entry.pk: entry for entry in entries}
    for task_id, plan_id in list(Assignment.objects.stale().filter(plan__in=by_id).values_list("pk", "plan")):
        entry = by_id[plan_id]
        try:
            assignments.follow(task_id)
        except Exception as error:
            logger.exception("The task of plan %s cannot be checked", entry.pk)
            reason = f"Its task cannot be checked, and Tendril keeps trying. {faults.describe(error)}"
            shift.wait([entry], reason, stuck=True, **entry.after_a_mishap())
            return False
    return True


def _record(entry: Entry, commit: str, report: Report | None) -> None:
    """Also for a plan that was withdrawn an instant too late: the base is the truth."""
    plan = entry.plan
    with suppress(NotFound), changing(plan):
        if plan.landing == Landing.MERGED:
            return
        if plan.commit == entry.commit and plan.state != State.RUNNING:
            outcomes.merged(plan, commit, report=report)
        else:
            announce(plan, recognising.LANDED_IN_PART, SYSTEM, commit)


def _touches(shift: Shift, entry: Entry, paths: Sequence[str]) -> bool:
    folders = tuple(f"{path.rstrip('/')}/" for path in paths)
    return any(f"{change.path}/".startswith(folders) for change in shift.clone.changes(entry.fork, entry.commit))


def _bring_local_base_along(shift: Shift) -> None:
    """With `remote`, the user's own copy of the base follows if it can. Their commits and edits never hold a push."""
    clone, base = shift.clone, shift.base
    if base.remote and not shift.repository.is_url:
        with suppress(DomainError):
            if (local := clone.tip(base.branch)) and local != base.commit and clone.is_ancestor(local, base.commit):
                clone.move_branch(base.branch, base.commit, local)
