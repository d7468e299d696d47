"""Whether a change leaves every existing test as strong as it was."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from verification.gates.runs import PASSED, SKIPPED
from verification.gates.selection import matching
from verification.models import GateResult, Report
from verification.protection.names import TEST_FILES
from verification.rounds import Job
from verification.verify import results_on_base
from worktrees.config import Gate
from worktrees.errors import SetupFailed

RUST_TESTS = re.compile(rb"#\[cfg\(test\)\]\s*(?:pub\S* )?mod \w+ \{.*", re.DOTALL)  # by custom, at the file's end
PARAMETERS = re.compile(r"\[.*\]|\(.*\)|\d{6,}", re.DOTALL)  # of a test's id; a long number is a time or a seed
MAX_LOST = 100
ALL_TESTS = "(the tests of the base)"


class Test(NamedTuple):
    gate: str
    id: str


class Evidence:
    """Per-test results with the change, beside those of the base. With none of the former, the base is not run."""

    def __init__(self, job: Job, report: Report) -> None:
        self._job, self._report = job, report
        results = [result for result in report.gates.all() if result.name in job.config.gates]
        self._gates = {result.name: job.config.gates[result.name] for result in results}
        self._now = {result.name: result for result in results if result.tests_id and result.suite != "lint"}
        self._unknown: dict[str, str] = {}
        try:
            on_base = results_on_base(job, report, self._now) if self._now else {}
        except SetupFailed:  # the change may be what mends it
            on_base, self._unknown = {}, {ALL_TESTS: "cannot be compared, because set-up fails on the base"}
        self._before = {name: result for name, result in on_base.items() if name in self._now and result.tests_id}

    def lost(self) -> dict[str, str]:
        """Tests that passed on the base and did not run now, by file where it can be told."""
        passed = [(gate, test) for gate, test, outcome in self._not_run if outcome == PASSED][:MAX_LOST]
        lost = {self._file_of(gate, test) or test: f"no longer runs {test}" for gate, test in reversed(passed)}
        return lost | self._unknown

    def lost_tests(self) -> set[Test]:
        """As `lost`, but each one of them."""
        lost = {Test(gate, test) for gate, test, outcome in self._not_run if outcome == PASSED}
        return lost | {Test("", name) for name in self._unknown}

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
        return {test for test in gone if test.gate not in added or test.id in added[test.gate]}

    def shown_with(self, part: Report | None, protected: Collection[str], lost: set[Test]) -> set[Test]:
        """Those of `lost` that were among the protected changes of one change in this tree, whose report is `part`."""
        if not lost or not protected:
            return set()
        own = Evidence(self._job, part) if part else None
        # Where it had no results of its own, all that a person could see was the edit to the test's file.
        untried = [test for test in lost if test.gate and not (own and test.gate in own._now)]
        by_file = {test for test in untried if self._file_of(*test) in protected}
        return by_file | (own.lost_tests() if own else set())

    def all_still_ran(self, path: str) -> bool:
        """Whether the results speak for this file, and show that no test of the base was dropped."""
        covering = {name for name, gate in self._gates.items() if gate.suite == "unit" and _covers(gate, path)}
        spoken_for = (covering and covering <= self._before.keys()) or path in self._tested_files
        return bool(spoken_for) and not self._not_run

    @cached_property
    def _not_run(self) -> list[tuple[str, str, str]]:
        return [
            (name, test, outcome)
            for name, before in self._before.items()
            for test, outcome in _dropped(before, self._now[name]).items()
        ]

    @cached_property
    def _tested_files(self) -> set[str | None]:
        return {self._file_of(name, test) for name, before in self._before.items() for test in before.outcomes()}

    @cached_property
    def _files_by_ending(self) -> dict[str, list[str]]:
        """tests/test_cart.py is known to runners as that, as tests.test_cart, or as test_cart."""
        files = defaultdict(list)
        for path in sorted(matching(TEST_FILES, self._job.clone.files(self._report.base_commit))):
            *folders, name = path.split("/")
            for start in range(len(folders) + 1):
                files["/".join([*folders[start:], name])].append(path)
                files[".".join([*folders[start:], name.rpartition(".")[0]])].append(path)
        return files

    def _file_of(self, gate: str, test: str) -> str | None:
        name = test.partition("::")[0]
        while name:
            if paths := [path for path in self._files_by_ending.get(name, ()) if _covers(self._gates[gate], path)]:
                return paths[0]
            name = name.rpartition(".")[0]
        return None


def weakened(
    existing: Sequence[str], versions: Callable[[str], tuple[bytes, bytes]], evidence: Evidence | None
) -> dict[str, str]:
    """Why each needs a person, among the changed files that the base had, and the tests that went missing."""
    reasons = evidence.lost() if evidence else {}
    # Empty ones count too: without its __init__.py, unittest passes a folder by.
    test_files = matching([*TEST_FILES, "!.gitkeep", "!.keep"], existing)
    for path in existing:
        if path in test_files:
            before, after = versions(path)
        elif path.endswith(".rs"):
            before, after = (b"".join(RUST_TESTS.findall(content)) for content in versions(path))
            if before in (b"", after):
                continue
        else:
            continue
        if not after or not only_adds_lines(before.splitlines(), after.splitlines()):
            reasons.setdefault(path, "changes or deletes an existing test")
        elif not (evidence and evidence.all_still_ran(path)):
            reasons.setdefault(path, "adds to a test file, and no per-test results show that its tests all still ran")
    return reasons


def only_adds_lines(before: Iterable[bytes], after: Iterable[bytes]) -> bool:
    remaining = iter(after)
    return all(line in remaining for line in before)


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


def _covers(gate: Gate, path: str) -> bool:
    return bool(matching(gate.paths, [path])) if gate.paths else PurePosixPath(path).is_relative_to(gate.dir)
