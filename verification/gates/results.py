"""Storing a report."""

from collections.abc import Sequence
from copy import copy

from tendril.plain import shorten_middle
from verification.excerpts import excerpt
from verification.gates import flakes
from verification.gates.runs import GateRun, Shot
from verification.models import Artifact, GateResult, Report, Screenshot
from worktrees.config import Gate

OUTPUT_CHARS = 64_000


def store_runs(report: Report, name: str, gate: Gate, key: str, runs: Sequence[GateRun]) -> None:
    """The last run is the verdict."""
    last = runs[-1]
    failure = next((run for run in reversed(runs) if run.failed), None)
    flaky, shown, suspects = last.passed, "", []
    if failure:
        shown, suspects = excerpt(failure.output), flakes.suspects(runs)
    elif earlier := flakes.failure_before_repair(report, key):
        shown, suspects = earlier.excerpt, flakes.suspects_in(earlier)
    else:
        flaky = False
    result = GateResult.objects.create(
        report=report,
        name=name,
        suite=gate.suite,
        command=(f"cd {gate.dir} && " if gate.dir else "") + (gate.serve or gate.run),
        key="" if any(shot.accepted_by for shot in last.shots) else key,  # consent is not a pass to hand on
        status=last.status,
        reason=last.reason,
        exit_code=last.exit_code,
        excerpt=shown,
        output=shorten_middle(last.output, OUTPUT_CHARS),
        seconds=round(last.seconds, 3),
        flaky=flaky,
        flaky_tests=suspects if flaky else [],
        failed_tests=[{"id": test, "message": message} for test, message in last.tests.messages.items()],
        test_counts=last.tests.counts,
        tests=Artifact.objects.store_json(last.tests.outcomes) if last.tests.outcomes else None,
    )
    Screenshot.objects.bulk_create([_screenshot(result, shot) for shot in last.shots])
    if flaky:
        flakes.record(report, result)


def store_reused(report: Report, earlier: GateResult) -> None:
    """The copy stays flaky if the pass was, so that verifying again cannot wash a doubt out."""
    result = copy(earlier)
    result.pk, result.report, result.cached, result.seconds, result.output = None, report, True, 0, ""
    result.save(force_insert=True)


def _screenshot(result: GateResult, shot: Shot) -> Screenshot:
    images = {"before": shot.before, "after": shot.after, "difference": shot.difference}
    return Screenshot(
        gate=result,
        page=shot.page,
        viewport=shot.viewport,
        changed_pixels=shot.changed_pixels,
        fingerprint=shot.fingerprint,
        accepted_by=shot.accepted_by,
        **{side: Artifact.objects.store(png) for side, png in images.items() if png},
    )
