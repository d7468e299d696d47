"""Take a waiting run, do it, and record how it ended, whatever happens on the way."""

import logging
from collections.abc import Callable
from datetime import timedelta

from django.db import DatabaseError, InterfaceError, OperationalError, connection
from django.utils import timezone

from plans import pauses, runs
from plans.models import PauseKind, Phase, Plan, Run, RunKind
from plans.running import conflict_base, drafting, starting_points, work
from plans.running.active import ActiveRun, AgentSlot, Ended, Wait
from plans.runs import Ending
from plans.standing import Waiting
from plans.troubles import signing_key
from tendril import wording
from tendril.core import disk_space
from tendril.core.db import leases
from tendril.core.db.leases import LeaseLost
from tendril.core.errors import DomainError
from tendril.core.masking import mask
from tendril.core.network.hosts import observed_by
from tendril.plain import shorten_middle, storable
from worktrees.errors import GitError, SetupFailed, Stopped, Temporary
from worktrees.git.signing import SigningFailed

logger = logging.getLogger(__name__)

MOST_WORKERS_LOST = 20  # beyond that, the run itself is probably what kills them
DETAIL_CHARS = 4000
MAY_BE_THE_DISK = (
    "DISK_FULL",
    "SYSTEM_ERROR",
    "GIT_FAILED",
    "SETUP_FAILED",
    "AGENT_FAILED",
    "NO_CHANGES",
    "INTERNAL_ERROR",
)
READING = {RunKind.DRAFT: drafting.draft, RunKind.SPLIT: drafting.split}


def execute_next(after_turn: Callable[[Plan], object] = lambda plan: None) -> bool:
    """`after_turn` is called when a run has gone on to its gates, which leaves room for another agent."""
    slot = AgentSlot()
    try:
        due = Run.objects.due()
        if not (lease := leases.take(due if slot.take() else due.filter(needs_turn=False))):
            return False
        _execute(ActiveRun(lease, slot, after_turn))
        return True
    finally:
        slot.give_back()


def _execute(active: ActiveRun) -> None:
    with active.lease, active, observed_by(active.log.network):
        try:
            _finish(active, _attempt_on_this_disk(active))
        except Wait as wait:
            _put_back(active, wait)
        except Stopped:
            if active.cancelled:
                _finish(active, Ending(runs.CANCELLED, "Cancelled."))
            else:
                _put_back(active, Wait(Waiting.WORKER, "Its worker stopped. The next one carries on.", timedelta(0)))


def _attempt_on_this_disk(active: ActiveRun) -> Ending:
    """A full disk makes anything fail, each step in its own words."""
    if active.plan.task and not active.run.in_hand and (full := active.full_disk()):
        raise Wait(Waiting.DISK, str(full))  # or the whole queue would fail, one task after the other
    try:
        ending = _attempt(active)
    except OperationalError as error:
        if connection.vendor != "sqlite" or not disk_space.problem():
            raise
        ending = Ending("SYSTEM_ERROR", str(error))
    if ending.code in MAY_BE_THE_DISK and (full := active.full_disk()):
        disk_space.tend_reserve()
        first_sign = "" if ending.code == full.code else f"\n\n{ending.detail}"
        return Ending(full.code, f"{full} Then run the plan again.{first_sign}")
    return ending


def _attempt(active: ActiveRun) -> Ending:
    try:
        _take_over(active)
        if read := READING.get(RunKind(active.run.kind)):
            return read(active)
        if active.run.after and active.run.needs_turn and (before := conflict_base.at_work_before(active.run)):
            raise Wait(Waiting.CONFLICT, f"Its conflict is resolved after that of {before.slug}, in the same file.")
        starting_points.take_up(active)
        return work.work(active)
    except (Wait, Stopped, LeaseLost, DatabaseError, InterfaceError):
        raise  # none of these is the plan's fault
    except Ended as ended:
        if ended.ending.code == runs.PUSH_REFUSED:  # or a remote that refuses all would fail the whole queue
            _count_failure(active, PauseKind.PUSH, ended.ending.detail)
        return ended.ending
    except SetupFailed as error:
        _count_failure(active, PauseKind.SETUP, error.detail)
        return Ending(error.code, _masked(str(error)))
    except DomainError as error:
        if isinstance(error, SigningFailed):
            signing_key.report(active.plan.repository, error)
        if isinstance(error, Temporary):
            raise Wait(Waiting.REPOSITORY, _masked(str(error), 1000)) from None
        # An outage passes, and must not fail the whole queue.
        unreachable = isinstance(error, GitError) and error.is_outage and not active.full_disk()
        if unreachable or error.code in ("REPOSITORY_MISSING", "REPOSITORY_BUSY"):
            reason = f"The repository cannot be reached, so this waits. {_masked(error.detail, 500)}"
            raise Wait(Waiting.REPOSITORY, reason) from None
        return Ending(error.code, _masked(str(error)))
    except OSError as error:
        return Ending("SYSTEM_ERROR", f"The worker's machine refused: {error}. Mend that, and run the plan again.")
    except Exception as error:
        logger.exception("The run of plan %s crashed", active.plan.pk)
        return Ending("INTERNAL_ERROR", _masked(wording.crash(error)))


def _count_failure(active: ActiveRun, kind: PauseKind, detail: str) -> None:
    pauses.count_failure(kind, active.plan.repository.name, active.plan.pk, _masked(detail, 600))


def _take_over(active: ActiveRun) -> None:
    run = active.run
    if run.in_hand:
        active.log.say("Its last worker was lost. Carrying on from the work so far.")
    active.lease.write(in_hand=True, workers_lost=run.workers_lost + run.in_hand)
    if run.workers_lost > MOST_WORKERS_LOST:
        raise Ended("WORKER_LOST", f"{run.workers_lost} workers died during this run. Check their memory and disk.")
    if active.should_stop():
        raise Stopped


def _finish(active: ActiveRun, ending: Ending) -> None:
    active.log.say(f"{ending.code}: {ending.detail}" if ending.code else ending.detail or "Done.")
    active.log.flush()
    runs.end(active.lease, ending)


def _put_back(active: ActiveRun, wait: Wait) -> None:
    active.enter(Phase.WAITING, wait.reason, wait.code)
    active.log.flush()
    active.lease.write(in_hand=False, not_before=timezone.now() + wait.delay)


def _masked(text: str, limit: int = DETAIL_CHARS) -> str:
    return shorten_middle(storable(mask(text)), limit)
