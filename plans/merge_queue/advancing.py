"""Moving the base to a verified commit, and making the rows agree with it wherever a worker may die."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cache

from django.utils import timezone

from plans.dispatch import faults, task_sync
from plans.lifecycle import announce, changing, lock_all
from plans.merge_queue import already_landed, consent, lookups, outcomes, trailers
from plans.merge_queue.models import Entry
from plans.merge_queue.tick import Tick
from plans.stacks import Stacks
from plans.standing import Standing, Waiting
from tendril.core.errors import DomainError, NotFound
from tendril.core.events import SYSTEM
from verification.models import Report, Trigger
from worktrees.errors import BranchMoved, EditsInTheWay, GitError

logger = logging.getLogger(__name__)

AFTER_EDITS = timedelta(seconds=5)
MOST_DELETIONS = 100  # tries, in about 17 hours; some remotes never allow one


def advance(tick: Tick, entries: Sequence[Entry], commits: Sequence[str], report: Report) -> bool:
    """Land `commits`, one for each entry. Return False if something that the verdict rests on has changed."""
    clone, base, tip = tick.clone, tick.base, commits[-1]
    assert report.success and report.tree == clone.tree(tip)
    tick.progressed = True
    stands = _branches_stand(tick, entries) and _tasks_follow(tick, entries) and _parents_go_first(tick, entries)
    if not stands:
        return False
    # Before the last look, so that a rejection is either seen by that or refused.
    tick.lease.write(in_flight=[entry.pk for entry in entries])
    if not consent.still_holds(entries):
        tick.lease.write(in_flight=[])
        return False
    tick.lease.write()  # the last proof that the queue is ours
    try:
        if base.remote:
            clone.push(base.remote, base.branch, tip, base.commit)
        else:
            clone.move_branch(base.branch, tip, base.commit)
    except BranchMoved:
        tick.lease.write(in_flight=[])
        return False  # somebody got there first; their commit is kept, and the gates run again on top of it
    except EditsInTheWay as error:
        tick.lease.write(in_flight=[])
        blocked = [entry for entry in entries if _touches(tick, entry, error.paths)] or entries
        tick.wait(blocked, Waiting.LOCAL_EDITS, str(error), not_before=timezone.now() + AFTER_EDITS)
        return False
    except GitError as error:
        if error.is_refusal or not _may_have_arrived(tick, tip):
            tick.lease.write(in_flight=[])
        raise
    tick.base = base._replace(commit=tip)
    with tick.lease.guard():
        lock_all(entry.plan for entry in entries)
        for entry, commit in zip(entries, commits, strict=True):
            _record(entry, commit, report)
        tick.lease.write(in_flight=[])
    _bring_local_base_along(tick)
    return True


def recognise_landed(tick: Tick) -> None:
    """Find plans that are in the base although their rows do not say so, so that none lands twice."""

    @cache
    def landings_since(fork: str) -> dict[str, str]:
        return lookups.trailers(tick.clone, fork, tick.base.commit, trailers.SOURCE)

    in_flight = tick.lease.row.in_flight
    for entry in {*tick.queued(), *tick.entries().filter(pk__in=in_flight)}:
        if entry.fork != tick.base.commit and (commit := landings_since(entry.fork).get(entry.commit)):
            with tick.lease.guard():
                _record(entry, commit, _pass_of(tick, commit))
            _bring_local_base_along(tick)
        elif landed := already_landed.find(tick.clone, tick.base, entry.plan):  # at a later commit, or as another plan
            tick.decide(entry, already_landed.mark_merged, tick.base, landed)
    if in_flight:
        of_other_bases = Entry.objects.filter(pk__in=in_flight).exclude(pk__in=tick.entries().values("pk"))
        tick.lease.write(in_flight=list(of_other_bases.values_list("pk", flat=True)))


def clean_up(tick: Tick) -> None:
    """Delete the branches of merged plans. One that has gained commits since, or is checked out, stays."""
    done = []
    for entry in Entry.objects.to_clean_up(tick.repository).select_related("plan"):
        try:
            with suppress(BranchMoved):
                tick.clone.delete_branch(entry.plan.branch, entry.commit)
        except DomainError as error:
            logger.warning("The merged branch %s cannot be deleted for now: %s", entry.plan.branch, error.detail)
            if entry.retries < MOST_DELETIONS:
                with tick.lease.guard():
                    Entry.objects.filter(pk=entry.pk).update(**entry.next_retry())
                continue
        done.append(entry.pk)
    if done:
        with tick.lease.guard():
            Entry.objects.filter(pk__in=done).update(branch_remains=False)


def _may_have_arrived(tick: Tick, tip: str) -> bool:
    """After a push that broke off."""
    with suppress(DomainError):
        return tick.clone.is_ancestor(tip, tick.read_base().commit)
    return True


def _pass_of(tick: Tick, commit: str) -> Report | None:
    passes = Report.objects.filter(repository=tick.repository, trigger=Trigger.MERGE, success=True)
    return passes.filter(tree=tick.clone.tree(commit)).last()


def _branches_stand(tick: Tick, entries: Sequence[Entry]) -> bool:
    if tick.read_base().branch != tick.base.branch:  # for a URL, this fetches the plans' branches too
        return False
    tips = lookups.plan_tips(tick.clone)
    return all(tips.get(entry.plan.branch) == entry.commit for entry in entries)


def _parents_go_first(tick: Tick, entries: Sequence[Entry]) -> bool:
    graph, ahead = Stacks(tick.repository.pk), set[str]()
    for entry in entries:
        if graph.is_outdated(entry.plan) or any(parent.pk not in ahead for parent in graph.parents(entry.plan)):
            return False
        ahead.add(entry.pk)
    return True


def _tasks_follow(tick: Tick, entries: Sequence[Entry]) -> bool:
    """A plan whose task cannot be checked steps aside, so that the next batch can do without it."""
    by_id = {entry.pk: entry for entry in entries}
    for task_id, plan_id in task_sync.stale_of(by_id).items():
        entry = by_id[plan_id]
        try:
            task_sync.follow(task_id)
        except Exception as error:
            logger.exception("The task of plan %s cannot be checked", entry.pk)
            reason = f"Its task cannot be checked, and Tendril keeps trying. {faults.describe(error)}"
            tick.wait([entry], Waiting.ERROR, reason, **entry.next_retry())
            return False
    return True


def _record(entry: Entry, commit: str, report: Report | None) -> None:
    """Also for a plan that was withdrawn an instant too late: the base is the truth."""
    plan = entry.plan
    with suppress(NotFound), changing(plan):
        if plan.standing == Standing.MERGED:
            return
        if plan.commit == entry.commit and plan.standing != Standing.RUNNING:
            outcomes.merged(plan, commit, report=report)
        else:
            announce(plan, already_landed.LANDED_IN_PART, SYSTEM, commit)


def _touches(tick: Tick, entry: Entry, paths: Sequence[str]) -> bool:
    folders = tuple(f"{path.rstrip('/')}/" for path in paths)
    return any(f"{change.path}/".startswith(folders) for change in tick.clone.changes(entry.fork, entry.commit))


def _bring_local_base_along(tick: Tick) -> None:
    """With `remote`, the user's own copy of the base follows if it can. Their commits and edits never hold a push."""
    clone, base = tick.clone, tick.base
    if base.remote and not tick.repository.is_url:
        with suppress(DomainError):
            if (local := clone.tip(base.branch)) and local != base.commit and clone.is_ancestor(local, base.commit):
                clone.move_branch(base.branch, base.commit, local)
