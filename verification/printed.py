"""What test runners with no JUnit report say about their tests in their output."""

import re

from verification.feedback import COLOUR
from verification.runs import FAILED, PASSED, SKIPPED, TestResults

MAX_TESTS = 500_000
GO_TEST = re.compile(r"\s*--- (?P<outcome>PASS|FAIL|SKIP): (?P<test>\S{1,500}) \(")
RUST_TEST = re.compile(
    r"test (?P<test>.{1,500}?)(?: \(line \d+\))?(?: - [a-z ]+)? \.\.\. (?P<outcome>ok|FAILED|ignored)\b"
)
OUTCOMES = {"PASS": PASSED, "ok": PASSED, "FAIL": FAILED, "FAILED": FAILED, "SKIP": SKIPPED, "ignored": SKIPPED}

# unittest, pytest, cargo, go, node, mocha, jest and vitest: each can exit 0 after running nothing.
NONE_RAN = re.compile(
    r"^Ran 0 tests|^[= ]*(no tests ran|\d+ skipped(, \d+ warnings?)?) in |^test result: ok\. 0 passed"
    r"|\[no test files\]$|\[no tests to run\]$|^\W+ pass 0$|^\s+0 passing|^No test(s| files) found"
)
SOME_RAN = re.compile(r"^Ran [1-9]|\b[1-9]\d* pass(ed|ing)|^ok\s+\S+\s+[^\[]*$|^\W+ pass [1-9]")


class Reader:
    """Reads a gate's output line by line, since what is kept of it afterwards has its middle cut out."""

    def __init__(self) -> None:
        self.tests = TestResults()
        self._none_ran = self._some_ran = False

    @property
    def ran_nothing(self) -> bool:
        return self._none_ran and not self._some_ran

    def __call__(self, _stream: str, line: str) -> None:
        line = COLOUR.sub("", line[:1000]).rstrip()
        if (found := GO_TEST.match(line) or RUST_TEST.match(line)) and len(self.tests.outcomes) < MAX_TESTS:
            self.tests.add(found["test"], OUTCOMES[found["outcome"]])
        elif not self._some_ran:
            self._none_ran |= bool(NONE_RAN.search(line))
            self._some_ran = bool(SOME_RAN.search(line))
