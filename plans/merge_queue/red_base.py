"""A base that fails its own gates: nothing is blamed for that, and work goes on once it is green."""

from collections.abc import Sequence
from datetime import timedelta

from django.utils import timezone

from plans import pauses
from plans.merge_queue.models import Entry
from plans.merge_queue.tick import Tick
from plans.models import Pause, PauseKind
from plans.standing import Waiting
from tendril.core.events import SYSTEM
from verification import verify
from verification.models import Report, Trigger
from worktrees.errors import SetupFailed

RECHECK = timedelta(minutes=5)  # the cause may lie outside the repository


def explains(tick: Tick, entries: Sequence[Entry], report: Report) -> bool:
    """Tell whether the batch's failure is the base's own. If so, set aside the plans that do not mend it."""
    base = tick.base
    if not (failing := verify.failing_on_base(tick.clone, base, report, should_stop=tick.should_stop)):
        return False
    _pause(tick, failing)
    # A plan that passed on this very base may be the fix, so it gets a try without the others.
    unproven = [entry for entry in entries if entry.fork != base.commit]
    set_aside = entries[:1] if len(entries) == 1 or not unproven else unproven
    reason = f"{base.branch} itself fails {', '.join(failing)} at {base.commit[:10]}. It lands once that is mended."
    tick.wait(set_aside, Waiting.RED_BASE, reason, red_base=base.commit)
    tick.progressed = True
    return True


def hopeful(tick: Tick, entries: Sequence[Entry]) -> list[Entry]:
    """Leave out those that are known to fail for as long as the base stays as it is."""
    if not (tick.other_base or _red(tick)):
        return list(entries)
    return [entry for entry in entries if entry.red_base != tick.base.commit]


def check_again(tick: Tick) -> None:
    """Run a red base's failing gates when it has moved, and now and then."""
    if not (pause := _red(tick)) or not pause.since:
        return
    base = tick.base = tick.clone.base()  # read after the pause, or an older and green commit could lift it
    last_checked = max(pause.since, tick.lease.row.base_checked_at or pause.since)
    if pause.red_commit == base.commit and timezone.now() < last_checked + RECHECK:
        return
    if failing := _still_failing(tick, [name for name in pause.red_gates if name in base.config.gates]):
        _pause(tick, failing)
        return
    with tick.lease.guard():
        pauses.resume(PauseKind.BASE, tick.repository.name, SYSTEM)
    tick.progressed = True


def _still_failing(tick: Tick, gates: list[str]) -> list[str]:
    if not gates:
        return []
    try:
        report = verify.verify(
            tick.clone,
            tick.base.commit,
            tick.base,
            profiles=("strict",),
            only=gates,
            trigger=Trigger.BASE,
            should_stop=tick.should_stop,
        )
    except SetupFailed:
        return gates
    return [gate.name for gate in report.failures]


def _red(tick: Tick) -> Pause | None:
    return None if tick.other_base else pauses.red_base(tick.repository.name)


def _pause(tick: Tick, failing: list[str]) -> None:
    if tick.other_base:  # a red release branch says nothing of the work for the repository's own base
        return
    known = _red(tick)
    with tick.lease.guard():
        if not known or (known.red_commit, known.red_gates) != (tick.base.commit, failing):
            pauses.pause_for_red_base(tick.repository.name, tick.base.branch, tick.base.commit, failing)
        tick.lease.write(base_checked_at=timezone.now())
