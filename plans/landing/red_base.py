"""A base that fails its own gates: nothing is blamed for that, and work goes on once it is green."""

from collections.abc import Sequence
from datetime import timedelta

from django.utils import timezone

from plans import pauses
from plans.landing.models import Entry
from plans.landing.shift import Shift
from plans.models import Pause, PauseKind
from tendril.core.events import SYSTEM
from verification import verify
from verification.models import Report, Trigger
from worktrees.errors import SetupFailed

RECHECK = timedelta(minutes=5)  # the cause may lie outside the repository


def explains(shift: Shift, entries: Sequence[Entry], report: Report) -> bool:
    """Tell whether the batch's failure is the base's own. If so, set aside the plans that do not mend it."""
    base = shift.base
    try:
        failing = verify.failing_on_base(shift.clone, base, report, should_stop=shift.should_stop)
    except SetupFailed:
        return False
    if not failing:
        return False
    _pause(shift, failing)
    # A plan that passed on this very base may be the fix, so it gets a try without the others.
    unproven = [entry for entry in entries if entry.fork != base.commit]
    set_aside = entries[:1] if len(entries) == 1 or not unproven else unproven
    reason = f"{base.branch} itself fails {', '.join(failing)} at {base.commit[:10]}. It lands once that is mended."
    shift.wait(set_aside, reason, red_base=base.commit)
    shift.progressed = True
    return True


def hopeful(shift: Shift, entries: Sequence[Entry]) -> list[Entry]:
    """Leave out those that are known to fail for as long as the base stays as it is."""
    return [entry for entry in entries if entry.red_base != shift.base.commit] if _red(shift) else list(entries)


def check_again(shift: Shift) -> None:
    """Run a red base's failing gates when it has moved, and now and then."""
    if not (pause := _red(shift)) or not pause.since:
        return
    base = shift.base = shift.clone.base()  # read after the pause, or an older and green commit could lift it
    last_checked = max(pause.since, shift.lease.row.base_checked_at or pause.since)
    if pause.red_commit == base.commit and timezone.now() < last_checked + RECHECK:
        return
    if failing := _still_failing(shift, [name for name in pause.red_gates if name in base.config.gates]):
        _pause(shift, failing)
        return
    with shift.lease.guard():
        pauses.resume(PauseKind.BASE, shift.repository.name, SYSTEM)
    shift.progressed = True


def _still_failing(shift: Shift, gates: list[str]) -> list[str]:
    if not gates:
        return []
    try:
        report = verify.verify(
            shift.clone,
            shift.base.commit,
            shift.base,
            profiles=("strict",),
            only=gates,
            trigger=Trigger.BASE,
            should_stop=shift.should_stop,
        )
    except SetupFailed:
        return gates
    return [gate.name for gate in report.failures]


def _red(shift: Shift) -> Pause | None:
    return pauses.red_base(shift.repository.name)


def _pause(shift: Shift, failing: list[str]) -> None:
    known = _red(shift)
    with shift.lease.guard():
        if not known or (known.red_commit, known.red_gates) != (shift.base.commit, failing):
            pauses.pause_for_red_base(shift.repository.name, shift.base.branch, shift.base.commit, failing)
        shift.lease.write(base_checked_at=timezone.now())
