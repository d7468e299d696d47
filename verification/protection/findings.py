"""Why a change needs a person. `Plan.findings` keeps these."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from tendril.plain import printable, shorten, storable
from verification.protection.edits.comparing import Edit

MOST_LISTED = 50  # tests, and edits, in one finding
TEXT_CHARS = 2000
DETAIL_CHARS = 60_000  # for all the findings of a plan; later ones keep only their reasons


class Kind(StrEnum):
    SECRET = "secret"
    BEHAVIOUR = "behaviour"  # the old tests fail
    LOST = "lost"  # a test is lost, skipped or weakened, or nothing shows that it is not
    ASSERTION = "assertion"  # the old tests still pass, but an assertion has changed
    CONFIG = "config"
    LISTED = "listed"
    CONFLICT = "conflict"
    JUNK = "junk"


class Failure(NamedTuple):
    id: str
    message: str


class GateFailure(Failure):
    """Of a gate that names no failing test."""


@dataclass(frozen=True)
class Finding:
    path: str
    kind: Kind
    reason: str  # a whole sentence
    old_tests: Sequence[Failure] = ()
    edits: Sequence[Edit] = ()


def stored(findings: Iterable[Finding]) -> list[dict[str, Any]]:
    """As JSON, the gravest first."""
    records, room = [], DETAIL_CHARS
    for finding in sorted(findings, key=lambda finding: (list(Kind).index(finding.kind), finding.path)):
        record: dict[str, Any] = {"path": printable(finding.path), "kind": finding.kind.value}
        record |= {"reason": _bounded(finding.reason), "old_tests": [], "edits": []}
        for place in range(MOST_LISTED):  # in turns, so that long messages leave room for the edits beside them
            for key, items in (("old_tests", finding.old_tests), ("edits", finding.edits)):
                if place < len(items) and room > 0:
                    record[key].append({name: _bounded(text) for name, text in items[place]._asdict().items()})
                    room -= sum(map(len, record[key][-1].values()))
        records.append(record)
    return records


def paths(records: Iterable[dict[str, Any]]) -> list[str]:
    return sorted({record["path"] for record in records})


def _bounded(text: str) -> str:
    return storable(printable(shorten(text, TEXT_CHARS)))
