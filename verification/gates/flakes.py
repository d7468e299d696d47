"""Gates that fail and then pass on the same tree. `Report.new_flakes` says when such a pass counts."""

from collections.abc import Sequence

from django.db import transaction

from tendril.core import events
from verification.gates.runs import FAILED, GateRun
from verification.models import Flake, GateResult, Report, Status, Trigger

MAX_TESTS = 100  # when more fail together, it is the gate that is unsteady


def suspects(runs: Sequence[GateRun]) -> list[str]:
    """The tests that failed in these runs; none if a run failed as a whole."""
    failed = [run.tests.failed for run in runs if run.failed]
    tests = sorted(set().union(*failed))
    return tests if all(failed) and len(tests) <= MAX_TESTS else []


def suspects_in(result: GateResult) -> list[str]:
    """As `suspects`, for a stored failure. Its `failed_tests` would not do: those are only the first."""
    tests = sorted(test for test, outcome in result.outcomes().items() if outcome == FAILED)
    return tests if len(tests) <= MAX_TESTS else []


def deserves_another_run(report: Report, gate: str, runs: Sequence[GateRun]) -> bool:
    """One more run after a failure, and a third for a known flake: at 5%, one in 400 strikes twice in a row."""
    failures = sum(run.failed for run in runs)
    return failures == 1 or (failures == 2 and not report.new_flakes(gate, suspects(runs)))


def failure_before_repair(report: Report, key: str) -> GateResult | None:
    """A repair that changed nothing has mended nothing, so a pass after it is as flaky as one on a second run."""
    earlier = {"report__subject": report.subject, "report__attempt": report.attempt - 1, "report__trigger": Trigger.RUN}
    if report.trigger != Trigger.RUN or report.attempt < 2:
        return None
    return GateResult.objects.filter(key=key, status=Status.FAILED, **earlier).last()


def record(report: Report, result: GateResult) -> None:
    Flake.objects.bulk_create(
        Flake(repository=report.repository, gate=result.name, test=test, tree=report.tree, carries=report.carries)
        for test in result.flaky_tests or [""]
    )


@transaction.atomic
def accept(report: Report, actor: str) -> None:
    """A person's word that this report's flakes are not its change's fault. Nobody is asked about them again."""
    for gate in report.gates.filter(flaky=True):
        if tests := report.new_flakes(gate.name, gate.flaky_tests):
            seen = Flake.objects.filter(repository=report.repository, gate=gate.name, test__in=tests, tree=report.tree)
            seen.update(accepted_by=actor)
            events.record("verification", report.pk, "flake_accepted", actor, gate=gate.name, plan=report.subject)
