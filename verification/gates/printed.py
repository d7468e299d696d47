"""What test runners with no JUnit report say about their tests in their output."""

import re

from verification.excerpts import COLOUR
from verification.gates.runs import FAILED, PASSED, SKIPPED, TestResults

MAX_TESTS = 500_000
GO_TEST = re.compile(r"\s*--- (?P<outcome>PASS|FAIL|SKIP): (?P<test>\S{1,500}) \(")
RUST_TEST = re.compile(
    r"test (?P<test>.{1,500}?)(?: \(line \d+\))?(?: - [a-z ]+)? \.\.\. (?P<outcome>ok|FAILED|ignored)\b"
)
OUTCOMES = {"PASS": PASSED, "ok": PASSED, "FAIL": FAILED, "FAILED": FAILED, "SKIP": SKIPPED, "ignored": SKIPPED}

# pytest, cargo, go, node, mocha, jest and vitest: each can exit 0 after running nothing.
NONE_RAN = re.compile(
    r"^[= ]*(no tests ran|\d+ skipped(, \d+ warnings?)?) in |^test result: ok\. 0 passed"
    r"|\[no test files\]$|\[no tests to run\]$|^\W+ pass 0$|^\s+0 passing|^No test(s| files) found"
)
UNITTEST_RAN = re.compile(r"Ran (\d{1,9}) tests? in ")  # which counts the skipped ones too
UNITTEST_SKIPPED = re.compile(r"OK \(skipped=(\d{1,9})")
SOME_RAN = re.compile(r"\b[1-9]\d* pass(ed|ing)|^ok\s+\S+\s+[^\[]*$|^\W+ pass [1-9]")


class Reader:
    """Reads a gate's output line by line, since what is kept of it afterwards has its middle cut out."""

    def __init__(self) -> None:
        self.tests = TestResults()
        self._none_ran = self._some_ran = False
        self._unittests = 0

    @property
    def ran_nothing(self) -> bool:
        return self._none_ran and not self._some_ran and not self._unittests

    def __call__(self, _stream: str, line: str) -> None:
        line = COLOUR.sub("", line[:1000]).rstrip()
        if (found := GO_TEST.match(line) or RUST_TEST.match(line)) and len(self.tests.outcomes) < MAX_TESTS:
            self.tests.add(found["test"], OUTCOMES[found["outcome"]])
        elif found := UNITTEST_RAN.match(line):
            self._none_ran, self._unittests = True, self._unittests + int(found[1])
        elif (found := UNITTEST_SKIPPED.match(line)) and int(found[1]) == self._unittests:
            self._unittests = 0  # a skipped class or subtest is counted only here, so more means that some ran
        elif not self._some_ran:
            self._none_ran |= bool(NONE_RAN.search(line))
            self._some_ran = bool(SOME_RAN.search(line))
