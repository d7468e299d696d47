"""What `tendril doctor` finds."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum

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


def guarded(check: str, examine: Callable[[], Iterable[Finding]]) -> list[Finding]:
    """A refusal is one more finding, so that the other checks still run."""
    found: list[Finding] = []
    try:
        found.extend(examine())
    except DomainError as error:
        found.append(Finding(check, Verdict.FAIL, error.detail, error.hint))
    return found
