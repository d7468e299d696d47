"""Running the base's tests against a change's code. This is no report: it has no part in flakes, pauses or charts."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from posixpath import dirname

from django.db import connection

from verification import cache, gate_slots
from verification.excerpts import excerpt
from verification.gates import flakes, printed, selection
from verification.gates.runs import FAILED, PASSED, GateRun
from verification.gates.selection import Gates
from verification.models import Artifact, OldTestsPass, Report
from verification.protection.findings import TEXT_CHARS, Failure, GateFailure
from verification.protection.names import TEST_FILES
from verification.protection.touched import TouchedTests
from verification.rounds import Job, Stage
from worktrees.errors import SetupFailed
from worktrees.pool import read_watch


@dataclass
class OldTests:
    problem: str = ""  # why the run shows nothing, as a clause
    failures: list[Failure] = field(default_factory=list)
    passed: dict[str, int] = field(default_factory=dict)  # how many, by gate; 0 for one that does not say
    ids: list[str] = field(default_factory=list)  # of the tests that passed
    opened: list[str] = field(default_factory=list)  # the test files that the gates read


@contextmanager
def beside(job: Job, touched: TouchedTests, profile: str) -> Iterator[Callable[[], OldTests]]:
    """Run them in the background, and yield what waits for the result. Leaving the block stops them."""
    unwanted = threading.Event()

    def in_thread() -> OldTests:
        try:
            return run(replace(job, should_stop=lambda: unwanted.is_set() or job.should_stop()), touched, profile)
        finally:
            connection.close()

    if not touched.paths:
        yield OldTests
        return
    with ThreadPoolExecutor(1, "old-tests") as thread:
        try:
            yield thread.submit(in_thread).result
        finally:
            unwanted.set()


def run(job: Job, touched: TouchedTests, profile: str = "standard") -> OldTests:
    if not touched.paths:
        return OldTests()
    if profile == "none":
        return OldTests("the profile none runs no gate")
    needed, _ = selection.needed_for(selection.choose_gates(job.config, ("standard", profile)), list(touched.statuses))
    gates = selection.with_builds(needed, [name for name, gate in needed.items() if gate.suite == "unit"])
    if not gates:
        return OldTests()
    commit = touched.commit_with_old_tests()
    keys = cache.keys(job, gates, job.clone.tree(commit), "")
    # An ordinary pass on that tree will do, unless it must be known which files it read.
    ordinary = {} if touched.edited else cache.passes(keys)
    if ordinary.keys() == keys.keys() and not any(result.flaky for result in ordinary.values()):
        return OldTests(passed={name: result.test_counts.get(PASSED, 0) for name, result in ordinary.items()})
    key = cache.digest(keys)
    if earlier := OldTestsPass.objects.filter(key=key).select_related("result").first():
        job.log("The base's tests have passed against this code before")
        return OldTests(**earlier.result.json())
    job.log("Running the base's tests against the new code")
    found = _until_settled(replace(job, log=lambda line: job.log(f"Old tests: {line}")), touched, commit, gates)
    if not (found.problem or found.failures or job.should_stop()):
        kept = OldTestsPass(key=key, repository=job.clone.repository, result=Artifact.objects.store_json(found))
        OldTestsPass.objects.bulk_create([kept], ignore_conflicts=True)
    return found


def _until_settled(job: Job, touched: TouchedTests, commit: str, gates: Gates) -> OldTests:
    files = job.clone.files(touched.fork)
    test_files = selection.matching(TEST_FILES, files) | {path for path in files if path.endswith(".rs")}

    def failing(runs: dict[str, GateRun]) -> list[str]:
        # Before a project's first test, its runner fails for having found none.
        has_tests = {name for name in runs if any(selection.covers(gates[name], path) for path in test_files)}
        has_tests |= {name for name, run in runs.items() if run.tests.counts[FAILED] or gates[name].suite == "build"}
        return [name for name, run in runs.items() if run.failed and name in has_tests]

    try:
        first, opened = _round(job, commit, gates, test_files)
        runs = first
        if failing(first):
            job.log("they failed; running them once more on a clean checkout")
            runs, opened = _round(job, commit, gates, test_files)
    except SetupFailed:
        return OldTests("set-up fails when the base's tests are put back")
    if broken := [name for name in failing(runs) if gates[name].suite == "build"]:
        return OldTests(f"the gate {broken[0]} fails when the base's tests are put back")
    ids = [test for run in runs.values() for test, outcome in run.tests.outcomes.items() if outcome == PASSED]
    if failures := [failure for name in failing(runs) for failure in _failures(name, runs[name])]:
        return OldTests(failures=failures, ids=ids, opened=opened)
    unsaved = Report(repository=job.clone.repository, tree=job.clone.tree(commit), carries=[job.env["TENDRIL_PLAN_ID"]])
    if flaky := [name for name in failing(first) if unsaved.new_flakes(name, flakes.suspects([first[name]]))]:
        return OldTests(f"the base's tests failed against the new code in the gate {flaky[0]}, and then passed")
    return OldTests(passed={name: run.tests.counts[PASSED] for name, run in runs.items()}, ids=ids, opened=opened)


def _round(job: Job, commit: str, gates: Gates, test_files: set[str]) -> tuple[dict[str, GateRun], list[str]]:
    """The runs, and the test files that the unit gates opened."""
    builds = selection.builds(gates)
    with gate_slots.here(job), job.borrow_checkout(commit) as checkout:
        runs = Stage(job, checkout).run(builds)
        if any(run.failed for run in runs.values()):
            return runs, []
        folders = {checkout.path / dirname(path) for path in test_files}
        with read_watch.watching(folder for folder in folders if folder.is_dir()) as reads:
            runs |= Stage(job, checkout).run({name: gate for name, gate in gates.items() if name not in builds})
        return runs, sorted(path for path in test_files if f"{checkout.path}/{path}" in reads.files and _is_text(path))


def _is_text(path: str) -> bool:
    """JSON cannot hold a name that is not UTF-8."""
    return path == path.encode(errors="replace").decode()


def _failures(gate: str, run: GateRun) -> list[Failure]:
    messages = {test: run.tests.messages.get(test, "") for test in run.tests.failed} or printed.failures(run.output)
    output = excerpt(run.output, TEXT_CHARS)
    found = [Failure(test, excerpt(message, TEXT_CHARS) or output) for test, message in messages.items()]
    return found or [GateFailure(f"{gate} (the whole gate)", f"It {run.reason}.\n{output}".strip())]
