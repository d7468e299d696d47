"""Running a gate that is a shell command, and judging what came of it."""

from collections.abc import Callable

from tendril.core.masking import Masker
from tendril.core.processes import Ending, Outcome
from verification.gates import junit, printed
from verification.gates.runs import PASSED, GateRun, TestResults
from verification.models import Status
from worktrees.config import Gate
from worktrees.pool.checkouts import Checkout


def run(checkout: Checkout, gate: Gate, should_stop: Callable[[], bool]) -> GateRun:
    try:
        if gate.junit:
            junit.clear(checkout.path, gate.dir, gate.junit)
    except (junit.BadReport, OSError) as problem:
        return GateRun(Status.FAILED, f"could not clear its old JUnit report: {problem}")

    reader = printed.Reader()
    outcome = checkout.run(
        gate.run,
        dir=gate.dir,
        timeout=gate.timeout,
        on_line=reader if gate.suite == "unit" and not gate.junit else None,
        should_stop=should_stop,
    )
    tests, reason = reader.tests, _why_failed(outcome, gate)
    if gate.junit:
        try:
            tests = junit.read(checkout.path, gate.dir, gate.junit, Masker(checkout.secrets))
        except (junit.BadReport, OSError) as problem:
            reason = reason or str(problem)
        else:
            reason = reason or _why_tests_failed(tests, gate)
    elif reader.ran_nothing:
        reason = reason or "ran no tests"
    status = Status.FAILED if reason else Status.PASSED
    return GateRun(status, reason, outcome.exit_code, outcome.output, outcome.seconds, tests)


def _why_failed(outcome: Outcome, gate: Gate) -> str:
    if outcome.ok:
        return ""
    if outcome.excess:
        return f"was stopped because it {outcome.excess.what}"
    if outcome.ending == Ending.TIMED_OUT:
        return f"timed out after {gate.timeout:g} s"
    return f"failed with exit code {outcome.exit_code}" if outcome.ending == Ending.EXITED else "could not be run"


def _why_tests_failed(tests: TestResults, gate: Gate) -> str:
    if tests.failed:
        return f"exited 0, but its report lists {len(tests.failed)} failed"
    if gate.suite == "unit" and PASSED not in tests.outcomes.values():  # a linter's report is empty when all is well
        return "ran no tests"
    return ""
