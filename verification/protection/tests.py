"""Judging a change's edits to tests by what they do, and by how the base's tests fare against its code."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from tendril.plain import counted, some_of
from verification.protection.edits import lines
from verification.protection.edits.comparing import Comparison, Edit
from verification.protection.edits.outline import Part
from verification.protection.findings import Failure, Finding, GateFailure, Kind
from verification.protection.lost_tests import Evidence
from verification.protection.old_tests import OldTests
from verification.protection.runner_ids import RunnerIds
from verification.protection.touched import TouchedTests

Named = TypeVar("Named")


class Judgement(NamedTuple):
    findings: list[Finding]
    summary: str = ""  # what the old tests showed, and what was found free


def judge(touched: TouchedTests, old: OldTests, evidence: Evidence | None) -> Judgement:
    findings = _edits(touched, old, evidence) if touched.paths else []
    weakened = {finding.path for finding in findings if finding.kind == Kind.LOST}
    if evidence:
        # When all the old tests still run, fallen totals only repeat what the edit shows.
        is_shown = bool(weakened and old.passed) and not evidence.shortfall(old.passed)
        findings += [finding for finding in evidence.lost(with_totals=not is_shown) if finding.path not in weakened]
    for path in touched.unclear:
        findings.append(Finding(path, Kind.LOST, f"Tendril cannot tell what the edit to {path} does to its tests."))
    return Judgement(findings, _summary(touched, old, findings) if touched.paths else "")


def _edits(touched: TouchedTests, old: OldTests, evidence: Evidence | None) -> list[Finding]:
    comparison = touched.comparison
    findings = _behaviour(touched, old.failures, evidence)
    failing = {finding.path for finding in findings}
    problem = old.problem or (evidence.shortfall(old.passed) if evidence else "")
    passed = RunnerIds(old.ids)
    for path in touched.paths:
        change = comparison.files.get(path)
        if change and change.losses:
            clauses, edits = zip(*change.losses, strict=True)
            findings.append(Finding(path, Kind.LOST, f"In {path}, {some_of(clauses, 3)}.", edits=edits))
        elif doubt := problem or ("" if path in failing else _doubt(path, comparison, old, passed, evidence)):
            reason = f"Nothing shows that {'the edit to' if change else 'the new'} {path} is safe: {doubt}."
            findings.append(Finding(path, Kind.LOST, reason, edits=change.assertions if change else ()))
            continue
        if change and change.assertions:
            findings += _assertions(path, change.assertions, old, findings if path in failing else [])
    return findings


def _doubt(path: str, comparison: Comparison, old: OldTests, passed: RunnerIds, evidence: Evidence | None) -> str:
    """Why the run of the old tests does not speak for this file."""
    if path not in comparison.files:
        return ""
    tests = comparison.old[path].tests if path in comparison.old else []
    has_run = path in old.opened or (evidence and evidence.has_tests_in(path))
    # Ids such as Go's and Rust's name no file.
    if not has_run and not (path.endswith((".go", ".rs")) and any(passed.named(test.name) for test in tests)):
        return "no gate was seen to run that file"
    if comparison.files[path].needs_results and not (evidence and evidence.accounts_for_all()):
        return "no gate's results show that its tests all still run"
    return ""


def _assertions(path: str, edits: list[Edit], old: OldTests, earlier: list[Finding]) -> list[Finding]:
    """Those that are not shown beside a failing test already."""
    shown = [edit for finding in earlier if finding.path == path for edit in finding.edits]
    if not all(edit.test for edit in shown):  # the file's whole edit is shown
        return []
    shown_tests = {edit.test for edit in shown}
    if not (edits := [edit for edit in edits if edit.test not in shown_tests]):
        return []
    names = some_of([edit.test for edit in edits if edit.test])
    what = f"what is asserted in {names}" if names else "data that tests use"
    reason = f"{path} changes {what}." if old.failures else f"The old tests still pass, but {path} changes {what}."
    return [Finding(path, Kind.ASSERTION, reason, edits=edits)]


def _behaviour(touched: TouchedTests, failures: list[Failure], evidence: Evidence | None) -> list[Finding]:
    """Put each failing test beside the edit that makes it pass again."""
    comparison = touched.comparison
    by_file: defaultdict[str, dict[Failure, list[Edit]]] = defaultdict(dict)
    unexplained, same_expectation = [], []
    suspects = _Suspects(comparison, failures)
    for failure in failures:
        if not (causes := suspects.behind(failure)):
            unexplained.append(failure)
        elif not any(comparison.files[path].assertions or comparison.files[path].losses for path in causes):
            same_expectation.append(failure)
        for path, edits in causes.items():
            by_file[path][failure] = edits
    findings = []
    for path, explained in by_file.items():
        failed = list(explained)
        edits = list(dict.fromkeys(edit for edits in explained.values() for edit in edits))
        were_red = evidence and all(evidence.failed_on_base(failure.id) for failure in failed)
        verdict = "As on the base," if were_red else "Behaviour has changed:"
        reason = f"{verdict} the old tests fail against the new code ({_ids(failed)}), and {path} is edited."
        findings.append(Finding(path, Kind.BEHAVIOUR, reason, failed, edits))
    # No expectation has changed, so something that was added makes them pass.
    ids = _ids(unexplained or same_expectation)
    for path in touched.paths if unexplained else ():
        how = "the edit to" if path in comparison.files else "the new"
        files = f"{how} {path}" if len(touched.paths) == 1 else f"the changed test files, among them {path}"
        reason = f"The old tests fail against the new code ({ids}). They pass only with {files}."
        findings.append(Finding(path, Kind.LOST, reason, unexplained, [comparison.whole_edit(path)]))
    # An idle edit to a failing test must not hide a new file that patches the code.
    added = [path for path in touched.paths if path not in comparison.files and lines.is_code(path)]
    for path in added if same_expectation and not unexplained else ():
        reason = f"What is asserted in {ids} is unchanged, and may hold only with the new {path}."
        findings.append(Finding(path, Kind.LOST, reason, same_expectation, [comparison.whole_edit(path)]))
    return findings


class _Suspects:
    """The edits that may have made failing tests pass again."""

    def __init__(self, comparison: Comparison, failures: list[Failure]) -> None:
        self._comparison = comparison
        ids = RunnerIds(failure.id for failure in failures)
        by_name: defaultdict[str, list[Part]] = defaultdict(list)
        for outline in comparison.old.values():
            for test in outline.tests:
                by_name[test.name].append(test)
        self._tests = _by_id(ids, by_name)
        by_stem: defaultdict[str, list[str]] = defaultdict(list)
        for path in comparison.files:
            by_stem[_stem(path)].append(path)
        self._files = _by_id(ids, by_stem)
        with_tests = {path for path, outline in comparison.old.items() if outline.tests}
        self._shared = [path for path in comparison.files if path not in with_tests]

    def behind(self, failure: Failure) -> dict[str, list[Edit]]:
        """By file, the edits to the test itself or else to the helpers and data that tests share."""
        comparison, named, files = self._comparison, self._tests[failure.id], self._files[failure.id]
        in_file = [test for test in named if test.path in files]
        own = {test.path: edits for test in in_file or named if (edits := comparison.edits_behind(test))}
        if own:
            return own
        if named:
            suspects = self._shared
        else:  # a whole file or gate has failed, or a test of another file
            suspects = self._rewritten(files) or self._shared
            suspects = suspects or (self._rewritten(comparison.files) if isinstance(failure, GateFailure) else [])
        return {path: [comparison.whole_edit(path)] for path in suspects}

    def _rewritten(self, paths: Iterable[str]) -> list[str]:
        return [path for path in paths if self._comparison.whole_edit(path).before]


def _by_id(ids: RunnerIds, by_name: dict[str, list[Named]]) -> defaultdict[str, list[Named]]:
    """For each id, all that it names."""
    found: defaultdict[str, list[Named]] = defaultdict(list)
    for name, bearers in by_name.items():
        for test_id in ids.named(name):
            found[test_id] += bearers
    return found


def _stem(path: str) -> str:
    return path.rpartition("/")[2].partition(".")[0]


def _ids(failures: list[Failure]) -> str:
    return some_of([failure.id for failure in failures], 3)


def _summary(touched: TouchedTests, old: OldTests, findings: list[Finding]) -> str:
    if old.problem:
        return f"The base's tests show nothing about the new code: {old.problem}."
    if old.failures:
        return f"The base's tests fail against the new code: {_ids(old.failures)}."
    if not old.passed:
        return "No unit gate runs for this change, so the base's tests were not run."
    total = sum(old.passed.values())
    how_many = f" ({counted(total, 'test')})" if total else ""
    sentence = f"The base's tests pass against the new code{how_many}."
    held = {finding.path for finding in findings}
    if edited := [path for path in touched.edited if path not in held]:
        sentence += f" Every old assertion survives in {some_of(edited)}, so that needs no person."
    if added := [path for path in touched.paths if path not in held and path not in touched.edited]:
        sentence += f" They do not rest on the new tests in {some_of(added)}."
    return sentence
