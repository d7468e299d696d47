"""Why a change needs a person, file by file, with each failing old test beside its edit."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from plans.models import Plan

FINDINGS_SHOWN = 30
Json = dict[str, Any]


@dataclass(frozen=True)
class Case:
    """One test: how it failed as the base has it, how the change edits it, or both."""

    failures: list[Json]
    edit: Json | None


def of(plan: Plan) -> dict[str, Any]:
    explained = {finding["path"] for finding in plan.findings}
    bare = [{"path": path, "reason": "It is protected."} for path in plan.protected_changes if path not in explained]
    every = sorted([*plan.findings, *bare], key=lambda finding: bool(finding.get("cleared_by")))
    listed = [finding | {"cases": list(_cases(finding))} for finding in every[:FINDINGS_SHOWN]]
    return {"listed": listed, "left": len(every) - len(listed)}


def _cases(finding: Json) -> Iterator[Case]:
    unmatched = list(finding.get("old_tests") or ())
    # The longest name first, so that `Cart.test_total` gets its failure before a plain `test_total` can.
    edits = sorted(finding.get("edits") or (), key=lambda edit: -len(_names(edit["test"])))
    cases = []
    for edit in edits:
        failures = [test for test in unmatched if _is_the_same_test(test["id"], edit["test"])]
        unmatched = [test for test in unmatched if test not in failures]
        cases.append(Case(failures, edit))
    yield from (case for case in cases if case.failures)
    yield from (Case([test], None) for test in unmatched)
    yield from (case for case in cases if not case.failures)


def _is_the_same_test(reported: str, edited: str) -> bool:
    """A runner adds the file or module before a test's name, and its parameters after it."""
    whole, own = _names(reported), _names(edited)
    return bool(own) and whole[-len(own) :] == own


def _names(test: str) -> list[str]:
    return re.findall(r"\w+", test.partition("[")[0])
