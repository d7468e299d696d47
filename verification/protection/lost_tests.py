"""Tests that passed on the base, and that are missing or skipped with a change."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from django.utils.functional import cached_property

from tendril.plain import counted, some_of
from verification.gates import printed
from verification.gates.runs import FAILED, PASSED, SKIPPED
from verification.gates.selection import covers, matching
from verification.models import GateResult, Report
from verification.protection.findings import Finding, Kind
from verification.protection.names import TEST_FILES
from verification.protection.runner_ids import RunnerIds
from verification.protection.touched import TouchedTests
from verification.rounds import Job
from verification.verify import results_on_base
from worktrees.errors import SetupFailed

PARAMETERS = re.compile(r"\[.*\]|\(.*\)|\d{6,}", re.DOTALL)  # of a test's id; a long number is a time or a seed
MAX_LOST = 100
ALL_TESTS = "(the tests of the base)"


class Test(NamedTuple):
    gate: str
    id: str


class Evidence:
    """A report's results beside those of its base: test by test where the gates name them, and else by their totals."""

    def __init__(self, job: Job, report: Report, touched: TouchedTests | None = None) -> None:
        self._job, self._report, self._known_touched = job, report, touched
        results = [result for result in report.gates.all() if result.name in job.config.gates]
        self._gates = {result.name: job.config.gates[result.name] for result in results}
        self._results = {result.name: result for result in results if self._is_comparable(result)}
        self._now = {name: result for name, result in self._results.items() if result.tests_id}
        self._is_unknown = False
        try:
            on_base = results_on_base(job, report, self._results) if self._results else {}
        except SetupFailed:  # the change may be what mends it
            on_base, self._is_unknown = {}, True
        self._on_base = {name: one for name, one in on_base.items() if name in self._results and one.test_counts}
        self._before = {name: one for name, one in self._on_base.items() if name in self._now and one.tests_id}

    def _is_comparable(self, result: GateResult) -> bool:
        """A unit gate that says nothing of any test may have been ended before its runner could."""
        if result.test_counts or result.suite != "unit":
            return bool(result.test_counts) and result.suite != "lint"
        files = (path for path in self._test_files if path.endswith(printed.LANGUAGES))
        return any(covers(self._gates[result.name], path) for path in files)

    @cached_property
    def _touched(self) -> TouchedTests:
        return self._known_touched or TouchedTests(self._job.clone, self._report.base_commit, self._report.commit)

    @cached_property
    def _test_files(self) -> list[str]:
        return sorted(matching(TEST_FILES, self._job.clone.files(self._report.base_commit)))

    def lost(self, *, with_totals: bool = True) -> list[Finding]:
        """By file, where that can be told."""
        by_file = defaultdict(list)
        for test in self._not_run[:MAX_LOST]:
            by_file[self._file_of(*test) or test.id].append(test.id)
        reasons = {
            path: f"Tests that passed on the base are now missing or skipped: {some_of(tests)}."
            for path, tests in by_file.items()
        }
        if with_totals:
            reasons |= {_all_of(gate): sentence for gate, sentence in self._fewer.items()}
        if self._is_unknown:
            reasons[ALL_TESTS] = "Set-up fails on the base, so nothing shows that its tests all still run."
        return [Finding(path, Kind.LOST, reason) for path, reason in reasons.items()]

    def lost_tests(self) -> set[Test]:
        """As `lost`, but each one of them."""
        lost = {*self._not_run, *(Test(gate, _all_of(gate)) for gate in self._fewer)}
        return lost | {Test("", ALL_TESTS)} if self._is_unknown else lost

    def lost_additions(self, part: Report) -> set[Test]:
        """Tests that one of the changes in this tree added, that passed in its own report, and did not run now."""
        gone = set()
        for own in part.gates.all():
            if own.name in self._now and own.tests_id != self._now[own.name].tests_id:
                dropped = _dropped(own, self._now[own.name])
                gone |= {Test(own.name, test) for test, outcome in dropped.items() if outcome == PASSED}
        if not gone:
            return gone
        # Those that it did not add, the base has either dropped itself or answers for in `lost_tests`.
        alone = Evidence(self._job, part)
        added = {gate: _dropped(alone._now[gate], before) for gate, before in alone._before.items()}
        gone = {test for test in gone if test.gate not in added or test.id in added[test.gate]}
        # A plan that is built on this one may have renamed them.
        since = Evidence(self._job, self._report, TouchedTests(self._job.clone, part.commit, self._report.commit))
        earlier = (own for own in part.gates.all() if own.name in self._now)
        return gone & {test for own in earlier for test in since._lost(own.name, own, self._now[own.name])}

    def shown_with(self, part: Report | None, protected: Collection[str], lost: set[Test]) -> set[Test]:
        """Those of `lost` that one change in this tree, whose report is `part`, was queued with."""
        if not lost:
            return set()
        own = Evidence(self._job, part) if part else None
        # Where it had no results of its own, all that a person could see was the edit to the test's file.
        untried = [test for test in lost if test.gate and not (own and test.gate in own._now)]
        by_file = {test for test in untried if self._file_of(*test) in protected}
        return by_file | (own.lost_tests() if own else set())

    def has_tests_in(self, path: str) -> bool:
        return path in self._tested_files

    def failed_on_base(self, test: str) -> bool:
        return test in self._failed_on_base

    @cached_property
    def _failed_on_base(self) -> set[str]:
        return {test for result in self._before.values() for test, how in result.outcomes().items() if how == FAILED}

    def accounts_for_all(self) -> bool:
        """Whether the results would show any test that has stopped running, even beside new ones."""
        for name, before in self._on_base.items():
            now, expected = self._results[name], _passes(before) + self._touched.comparison.added_cases
            if name not in self._before and (_passes(now) < expected or _skips(now) > _skips(before)):
                return False
        return bool(self._on_base)

    def shortfall(self, passed: dict[str, int]) -> str:
        """A clause, if fewer of the base's tests passed against the new code than on the base."""
        for name, before in self._on_base.items():
            if passed.get(name, _passes(before)) < _passes(before):
                return f"only {passed[name]} of the base's {_passes(before)} tests in {name} run against the new code"
        return ""

    @cached_property
    def _not_run(self) -> list[Test]:
        return [test for name, before in self._before.items() for test in self._lost(name, before, self._now[name])]

    def _lost(self, gate: str, earlier: GateResult, later: GateResult) -> list[Test]:
        """The tests that passed in `earlier`, and that ran in `later` neither under their own name nor a new one."""
        dropped = [test for test, outcome in _dropped(earlier, later).items() if outcome == PASSED]
        if not dropped or not self._touched.paths:
            return [Test(gate, test) for test in dropped]
        before, now = earlier.outcomes(), later.outcomes()
        appeared = RunnerIds(test for test, outcome in now.items() if outcome == PASSED and test not in before)
        vanished = RunnerIds(test for test in dropped if test not in now)
        heirs = self._touched.comparison.heirs
        runs_anew = cache(lambda name: bool(appeared.named(name)))  # many files may have a test of one name
        old_names = {old.name for old in heirs if any(runs_anew(heir.name) for heir in heirs[old])}
        renamed = {test for name in old_names for test in vanished.named(name)}
        return [Test(gate, test) for test in dropped if test not in renamed]

    @cached_property
    def _fewer(self) -> dict[str, str]:
        """For each gate that names no tests and whose totals have fallen, a sentence that says so."""
        found = {}
        for name, before in self._on_base.items():
            if name in self._before:
                continue
            now = self._results[name]
            added = self._touched.comparison.added_cases if self._touched.paths else 0
            on_base = f"{counted(_passes(before), 'test')} passed on the base"
            if not now.test_counts and _passes(before):
                found[name] = f"The gate {name} ended without reporting any test, though {on_base}."
            elif _passes(now) < _passes(before) + min(added, 0) or (_skips(now) > _skips(before) and added <= 0):
                found[name] = f"In the gate {name}, {on_base}. Now it has {_passes(now)} passed, {_skips(now)} skipped."
        return found

    @cached_property
    def _tested_files(self) -> set[str | None]:
        groups = {(name, _group_of(test)) for name, before in self._before.items() for test in before.outcomes()}
        return {self._file_of(name, group) for name, group in groups}

    @cached_property
    def _files_by_ending(self) -> dict[str, list[str]]:
        """tests/test_cart.py is known to runners as that, as tests.test_cart, or as test_cart."""
        files = defaultdict(list)
        for path in self._test_files:
            *folders, name = path.split("/")
            for start in range(len(folders) + 1):
                files["/".join([*folders[start:], name])].append(path)
                files[".".join([*folders[start:], name.rpartition(".")[0]])].append(path)
        return files

    def _file_of(self, gate: str, test: str) -> str | None:
        name = _group_of(test)
        while name:
            if paths := [path for path in self._files_by_ending.get(name, ()) if covers(self._gates[gate], path)]:
                return paths[0]
            name = name.rpartition(".")[0]
        return None


def _group_of(test: str) -> str:
    """Its file, module or class."""
    return test.partition("::")[0]


def _all_of(gate: str) -> str:
    """What stands for a test where a gate names none."""
    return f"(the tests of the gate {gate})"


def _passes(result: GateResult) -> int:
    return result.test_counts.get(PASSED, 0)


def _skips(result: GateResult) -> int:
    return result.test_counts.get(SKIPPED, 0)


def _dropped(earlier: GateResult, later: GateResult) -> dict[str, str]:
    """The outcomes of the tests that ran in `earlier` and not in `later`.

    Parameters may differ from run to run, as a timestamp does. Such a test is whole if it has no fewer cases.
    """
    if earlier.tests_id == later.tests_id:
        return {}
    before, now = earlier.outcomes(), later.outcomes()
    dropped = {test: how for test, how in before.items() if how != SKIPPED and now.get(test, SKIPPED) == SKIPPED}
    vanished = {test: PARAMETERS.sub("", test) for test in dropped if test not in now}
    appeared = (PARAMETERS.sub("", test) for test, how in now.items() if how != SKIPPED and test not in before)
    shrunk = Counter(vanished.values()) - Counter(appeared)
    return {test: how for test, how in dropped.items() if test in now or vanished[test] in shrunk}
