"""What one run of one gate found, before any of it is stored."""

from collections import Counter
from dataclasses import dataclass, field

from verification.models import Status

PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"
MESSAGES_KEPT = 50


@dataclass
class TestResults:
    outcomes: dict[str, str] = field(default_factory=dict)
    messages: dict[str, str] = field(default_factory=dict)  # of the first failures
    totals: Counter[str] = field(default_factory=Counter)  # by outcome, from a runner that names no tests
    _seen: Counter[str] = field(default_factory=Counter)

    def add(self, test: str, outcome: str, message: str = "") -> None:
        # Tests may share a name. Numbering them keeps one from standing in for another that has gone.
        self._seen[test] += 1
        if self._seen[test] > 1:
            test = f"{test} #{self._seen[test]}"
        self.outcomes[test] = outcome
        if self.keeps_message(outcome):
            self.messages[test] = message

    def keeps_message(self, outcome: str) -> bool:
        return outcome == FAILED and len(self.messages) < MESSAGES_KEPT

    @property
    def counts(self) -> Counter[str]:
        return Counter(self.outcomes.values()) or +self.totals

    @property
    def failed(self) -> list[str]:
        return [test for test, outcome in self.outcomes.items() if outcome == FAILED]


@dataclass
class Shot:
    page: str
    viewport: str
    after: bytes
    before: bytes | None = None
    difference: bytes | None = None
    changed_pixels: int = 0
    fingerprint: str = ""
    accepted_by: str = ""


@dataclass
class GateRun:
    status: Status
    reason: str = ""
    exit_code: int | None = None
    output: str = ""
    seconds: float = 0
    tests: TestResults = field(default_factory=TestResults)
    shots: list[Shot] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.status == Status.PASSED

    @property
    def failed(self) -> bool:
        return self.status in (Status.FAILED, Status.DIFFERS)
