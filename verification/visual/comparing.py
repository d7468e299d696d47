"""Comparing a change's pages with the base's, and a person's acceptance of what differs."""

from django.db import transaction

from tendril.core import events
from tendril.core.errors import Invalid
from tendril.plain import some_of
from verification.gates.runs import GateRun
from verification.models import Report, Screenshot, Status, Trigger


@transaction.atomic
def accept(report: Report, actor: str) -> None:
    """Let these differences pass from now on, for this commit and its way through the merge queue. The report stays."""
    differing = report.gates.filter(status=Status.DIFFERS)
    if not (names := [gate.name for gate in differing]):
        raise Invalid(
            "NO_VISUAL_DIFFERENCE",
            "This report has no visual difference to accept.",
            "A page error or a server that does not answer cannot be accepted; it must be mended.",
        )
    Screenshot.objects.filter(gate__in=differing).exclude(fingerprint="").update(accepted_by=actor)
    events.record("verification", report.pk, "difference_accepted", actor, gates=names, plan=report.subject)


def compare(report: Report, name: str, run: GateRun, on_base: GateRun) -> None:
    """Complete the run with the same pages built from the base."""
    from verification.visual import images  # Pillow is slow to load

    before = {(shot.page, shot.viewport): shot.after for shot in on_base.shots}
    for shot in run.shots:
        shot.before = before.get((shot.page, shot.viewport))
        if difference := images.compare(shot.before, shot.after):
            shot.difference, shot.changed_pixels, shot.fingerprint = difference
            shot.accepted_by = _accepted_by(report, name, shot.page, shot.fingerprint)
    if waiting := [shot for shot in run.shots if shot.fingerprint and not shot.accepted_by]:
        where = some_of([f"{shot.page} ({shot.viewport}, {shot.changed_pixels} pixels)" for shot in waiting])
        run.status = Status.DIFFERS
        run.reason = f"looks different from the base: {where}"
        if not on_base.passed:
            run.reason += f"; on the base it {on_base.reason}"


def _accepted_by(report: Report, gate: str, page: str, fingerprint: str) -> str:
    same = Screenshot.objects.exclude(accepted_by="").filter(
        fingerprint=fingerprint, page=page, gate__name=gate, gate__report__repository=report.repository
    )
    if report.trigger in (
        Trigger.MERGE,
        Trigger.RESTACK,
    ):  # the commit is new, but the difference is the one that was seen
        same = same.filter(gate__report__subject__in=report.carries)
    else:
        same = same.filter(gate__report__commit=report.commit)
    return same.values_list("accepted_by", flat=True).first() or ""
