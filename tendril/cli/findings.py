"""What `tendril doctor` finds, and how it is shown."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum

from tendril.cli import output
from tendril.core.errors import DomainError


class Verdict(StrEnum):
    OK = "ok"
    ABSENT = "absent"  # and not needed
    WARN = "warn"
    FAIL = "fail"


@dataclass(frozen=True)
class Finding:
    check: str
    status: Verdict
    detail: str
    fix: str = ""
    output: str = ""  # of a command that failed


def guarded(check: str, examine: Callable[[], Iterable[Finding]]) -> list[Finding]:
    """A refusal is one more finding, so that the other checks still run."""
    found: list[Finding] = []
    try:
        found.extend(examine())
    except DomainError as error:
        found.append(Finding(check, Verdict.FAIL, error.detail, error.hint))
    return found


def show(findings: list[Finding]) -> None:
    rows: list[tuple[str, str, str]] = []
    for finding in findings:
        if finding.output:
            output.section(f"What {finding.check} printed", finding.output)
            output.say()
        rows.append((finding.status, finding.check, finding.detail))
        if finding.fix:
            rows.append(("", "", f"Fix: {finding.fix}"))
    output.table((), rows, cut=False)
