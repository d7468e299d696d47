"""Take a merge queue that has work, look at it once, and say when to look again."""

import logging
import time
from collections.abc import Callable, Sequence
from datetime import timedelta

from django.db import DatabaseError, InterfaceError
from django.utils import timezone

from plans import pauses
from plans.landing import advancing, batches, judging, lookups, outcomes, red_base
from plans.landing.models import Entry, MergeQueue
from plans.landing.shift import Shift
from tendril.core import leases
from tendril.core.errors import DomainError
from tendril.core.events import SYSTEM
from tendril.core.leases import LeaseLost
from worktrees.errors import BranchMoved, Stopped

logger = logging.getLogger(__name__)

SHORTEST_REST, LONGEST_REST = 2, 15  # seconds
REST_PER_WORK = 20  # so that plans which wait all night keep a worker busy for a twentieth of it
QUIET_SECONDS, LONGEST_GATHERING = 0.2, 2

# By `land`: what becomes of the plans that have consent, and whose branches are as they were verified.
landers: dict[str, Callable[[Shift, Sequence[Entry]], None]] = {"review": batches.land, "merge": batches.land}


def work_next() -> bool:
    lease = leases.take(MergeQueue.objects.due())
    if not lease:
        return False
    with lease:
        lease.write(nudged=False)
        if rest := _attempt(Shift(lease)):
            lease.write(not_before=timezone.now() + timedelta(seconds=rest))
        else:
            lease.write(nudged=True, not_before=timezone.now())
    return True


def _attempt(shift: Shift) -> float:
    """Return the seconds to rest. Trouble that is not a plan's own makes plans wait, and never rejects one."""
    started = time.monotonic()
    try:
        _look(shift)
    except (LeaseLost, DatabaseError, InterfaceError):
        raise
    except (Stopped, BranchMoved):
        return 0
    except (DomainError, OSError) as error:
        shift.wait(shift.queued(), f"The merge queue cannot go on, and keeps trying. {error}", stuck=True)
    except Exception as error:
        logger.exception("The merge queue of %s crashed", shift.repository.name)
        shift.wait(shift.queued(), f"Tendril itself failed: {error!r}. The worker's log has the trace.", stuck=True)
    else:
        if shift.progressed:
            return 0
    return min(max((time.monotonic() - started) * REST_PER_WORK, SHORTEST_REST), LONGEST_REST)


def _look(shift: Shift) -> None:
    if pause := pauses.factory():
        shift.wait(shift.queued(), pauses.explain(pause))
        return
    # Read before the base and the branches are, so that none of these plans is newer than what was fetched.
    gathered = _gather(shift)
    advancing.recognise_landed(shift)
    if entries := _fit_to_land(shift, [entry for entry in shift.queued() if (entry.pk, entry.commit) in gathered]):
        landers[shift.base.config.land](shift, entries)
    advancing.clean_up(shift)
    red_base.check_again(shift)


def _gather(shift: Shift) -> set[tuple[str, str]]:
    """Let a burst of merges arrive: it costs a moment, and a second batch would cost a run of the gates."""
    deadline, queued = time.monotonic() + LONGEST_GATHERING, shift.queued()
    while len(queued) > 1 and time.monotonic() < deadline:
        newest = queued[-1].plan.queued_at or timezone.now()
        if (quiet := (timezone.now() - newest).total_seconds()) >= QUIET_SECONDS:
            break
        time.sleep(min(QUIET_SECONDS - quiet, QUIET_SECONDS))
        queued = shift.queued()
    return {(entry.pk, entry.commit) for entry in queued}


def _fit_to_land(shift: Shift, entries: Sequence[Entry]) -> list[Entry]:
    if not entries:
        return []
    land = shift.base.config.land  # for a URL, reading the base fetches the plans' branches too
    fit, tips = [], lookups.plan_tips(shift.clone)
    commented = set(Entry.objects.queued().commented().values_list("pk", flat=True))
    for entry in entries:
        plan = entry.plan
        if plan.branch not in tips:
            restore = f"To land it, restore the branch at {entry.commit} and press Merge again."
            shift.decide(entry, outcomes.reject, f"Its branch {plan.branch} has been deleted. {restore}")
        elif entry.pk in commented:
            shift.decide(entry, outcomes.pass_on_comments)
        elif tips[plan.branch] != entry.commit:
            shift.decide(entry, outcomes.verify_again)
        elif plan.landing_by == SYSTEM and land == "review":
            shift.decide(entry, outcomes.hold_for_review)
        elif not entry.not_before or entry.not_before <= timezone.now():
            fit.append(entry)
    return judging.under_present_config(shift, red_base.hopeful(shift, fit))
