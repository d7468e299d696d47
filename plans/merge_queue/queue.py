"""Take a merge queue that has work, look at it once, and say when to look again."""

import logging
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial

from django.db import DatabaseError, InterfaceError
from django.db.models import Q
from django.utils import timezone

from plans import pauses
from plans.dispatch import faults
from plans.merge_queue import advancing, batches, judging, lookups, outcomes, red_base, reverts
from plans.merge_queue.models import Entry, MergeQueue
from plans.merge_queue.tick import Tick
from plans.merge_queue.trials import Trials
from plans.models import Plan
from plans.stacks import Stacks
from plans.standing import Standing, Waiting
from tendril.core.db import leases
from tendril.core.db.leases import Lease, LeaseLost
from tendril.core.errors import DomainError
from tendril.core.events import SYSTEM
from worktrees.errors import BranchMoved, Stopped

logger = logging.getLogger(__name__)

SHORTEST_REST, LONGEST_REST = 2, 15  # seconds
REST_PER_WORK = 20  # so that plans which wait all night keep a worker busy for a twentieth of it
QUIET_SECONDS, LONGEST_GATHERING = 0.2, 2

# What becomes of the plans that have consent, and whose branches are as they were verified.
Lander = Callable[[Tick, Sequence[Entry]], None]


def work_next(open_pull_requests: Lander) -> bool:
    lease = leases.take(MergeQueue.objects.due())
    if not lease:
        return False
    with lease:
        lease.write(nudged=False)
        if rest := min(_work_on(lease, base, open_pull_requests) for base in (*_other_bases(lease.row), "")):
            lease.write(not_before=timezone.now() + timedelta(seconds=rest))
        else:
            lease.write(nudged=True, not_before=timezone.now())
    return True


def _other_bases(queue: MergeQueue) -> list[str]:
    plans = Plan.objects.filter(Q(standing=Standing.QUEUED) | Q(pk__in=queue.in_flight), repository=queue.repository)
    return sorted(set(plans.values_list("base", flat=True)) - {"", queue.repository.base_branch})


def _work_on(lease: Lease[MergeQueue], base: str, open_pull_requests: Lander) -> float:
    """Look at one base's plans until no gates run for them. Return the seconds to rest."""
    with Trials() as trials:
        while True:
            tick = Tick(lease, base)
            rest = _attempt(tick, trials, open_pull_requests)
            if not tick.looks_again:
                return rest
            lease.write(nudged=False)


def _attempt(tick: Tick, trials: Trials, open_pull_requests: Lander) -> float:
    """Return the seconds to rest. Trouble that is not a plan's own makes plans wait, and never rejects one."""
    try:
        _look(tick, trials, open_pull_requests)
    except (LeaseLost, DatabaseError, InterfaceError):
        raise
    except (Stopped, BranchMoved):
        return 0
    except (DomainError, OSError) as error:
        tick.wait(tick.queued(), Waiting.ERROR, f"The merge queue cannot go on, and keeps trying. {error}")
    except Exception as error:
        logger.exception("The merge queue of %s crashed", tick.repository.name)
        tick.wait(tick.queued(), Waiting.ERROR, faults.describe(error))
    else:
        if tick.progressed:
            return 0
    return min(max((time.monotonic() - tick.began) * REST_PER_WORK, SHORTEST_REST), LONGEST_REST)


def _look(tick: Tick, trials: Trials, open_pull_requests: Lander) -> None:
    if pause := pauses.factory():
        if tick.lease.row.in_flight:  # until that is settled, nobody can withdraw those plans
            advancing.recognise_landed(tick)
        tick.wait(tick.queued(), Waiting.PAUSED, pauses.explain(pause))
        return
    # Read before the base and the branches are, so that none of these plans is newer than what was fetched.
    gathered = {(entry.pk, entry.commit) for entry in (tick.queued() if trials.all() else _gather(tick))}
    advancing.recognise_landed(tick)
    reverts.notice(tick.clone, tick.base)  # a queued plan may depend on what is gone
    if entries := _fit_to_land(tick, [entry for entry in tick.queued() if (entry.pk, entry.commit) in gathered]):
        land = open_pull_requests if tick.base.config.land == "pr" else partial(batches.land, trials)
        land(tick, entries)
        reverts.notice(tick.clone, tick.base)
    if not tick.other_base:
        advancing.clean_up(tick)
        red_base.check_again(tick)


def _gather(tick: Tick) -> list[Entry]:
    """Let a burst of merges arrive: it costs a moment, and a second batch would cost a run of the gates."""
    deadline, queued = time.monotonic() + LONGEST_GATHERING, tick.queued()
    while len(queued) > 1 and time.monotonic() < deadline:
        newest = queued[-1].plan.queued_at or timezone.now()
        if (quiet := (timezone.now() - newest).total_seconds()) >= QUIET_SECONDS:
            break
        time.sleep(min(QUIET_SECONDS - quiet, QUIET_SECONDS))
        queued = tick.queued()
    return queued


def _fit_to_land(tick: Tick, entries: Sequence[Entry]) -> list[Entry]:
    if not entries:
        return []
    land = tick.base.config.land  # for a URL, reading the base fetches the plans' branches too
    fit, tips = [], lookups.plan_tips(tick.clone)
    commented = set(Entry.objects.queued().commented().values_list("pk", flat=True))
    for entry in entries:
        plan = entry.plan
        if plan.branch not in tips:
            restore = f"To land it, restore the branch at {entry.commit} and merge it again."
            tick.decide(entry, outcomes.reject, f"Its branch {plan.branch} has been deleted. {restore}")
        elif entry.pk in commented:
            tick.decide(entry, outcomes.pass_on_comments)
        elif tips[plan.branch] != entry.commit:
            tick.decide(entry, outcomes.verify_again)
        elif plan.landing_by == SYSTEM and land == "review":
            tick.decide(entry, outcomes.hold_for_review)
        elif not entry.not_before or entry.not_before <= timezone.now():
            fit.append(entry)
    return _after_their_parents(tick, judging.under_present_config(tick, red_base.hopeful(tick, fit)))


def _after_their_parents(tick: Tick, entries: Sequence[Entry]) -> list[Entry]:
    """Put each behind its parents, and leave out those whose parents cannot go with them."""
    graph, by_id = Stacks(tick.repository.pk), {entry.pk: entry for entry in entries}
    # A pull request can be opened on top of a parent's.
    gone_ahead = (Standing.PR_OPEN,) if tick.base.config.land == "pr" else ()
    ordered: dict[str, Entry] = {}
    for plan in (plan for entry in entries for plan in (*graph.ancestors(entry.plan), entry.plan)):
        if not (entry := by_id.pop(plan.pk, None)):
            continue
        missing = [
            parent for parent in graph.parents(plan) if parent.pk not in ordered and parent.standing not in gone_ahead
        ]
        if missing:
            tick.wait([entry], Waiting.PARENT, outcomes.after_parent(missing[0]))
        elif graph.is_outdated(plan):
            tick.wait([entry], Waiting.PARENT, "A plan below it has changed, so it is moved and verified again.")
        else:
            ordered[plan.pk] = entry
    return list(ordered.values())
