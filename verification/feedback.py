"""Turning gate results into text: short enough for a prompt, and still holding the cause."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from verification.models import GateResult

EXCERPT_CHARS = 6000
FEEDBACK_CHARS = 24_000
LINE_CHARS = 400
TESTS_SHOWN = 10
COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
TROUBLE = re.compile(r"error|fail|panic|assert|exception|traceback|not ok|denied|^E  |[✕✖✗●]", re.IGNORECASE)
FINE = re.compile(r"PASS|\.\.\. ok$|^ok |^=== RUN|[✓✔]")  # a passing test may well have "error" in its name


def some_of(names: Sequence[str], shown: int = 5) -> str:
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more


def printable(path: str) -> str:
    """Git allows file names that are not UTF-8; databases and JSON do not."""
    return path.encode(errors="backslashreplace").decode()


def excerpt(output: str, limit: int = EXCERPT_CHARS) -> str:
    """The end of the output, where runners sum up, and before it the first errors, which tend to cause the rest."""
    lines = [line[:LINE_CHARS] for line in COLOUR.sub("", output).strip().splitlines()]
    if sum(len(line) + 1 for line in lines) <= limit:
        return "\n".join(lines)
    troubled = (number for number, line in enumerate(lines) if TROUBLE.search(line) and not FINE.search(line))
    around = (near for number in troubled for near in range(max(number - 2, 0), min(number + 6, len(lines))))
    kept: set[int] = set()
    room = limit
    for numbers, spare in ((around, limit // 2), (reversed(range(len(lines))), 0)):
        for number in numbers:
            if number not in kept:
                if room - len(lines[number]) - 1 < spare:
                    break
                room -= len(lines[number]) + 1
                kept.add(number)
    return "\n".join(lines[n] if n == 0 or n - 1 in kept else f"[...]\n{lines[n]}" for n in sorted(kept))


def for_agent(failures: Sequence["GateResult"]) -> str:
    share = FEEDBACK_CHARS // max(len(failures), 1)
    return "\n\n".join(_describe(gate, share) for gate in failures)


def summary(gates: Sequence["GateResult"]) -> str:
    verdicts = "\n".join(map(str, gates))
    details = [gate.excerpt for gate in gates if gate.excerpt and not gate.success]
    return "\n\n".join([verdicts, *details])[:FEEDBACK_CHARS]


def _describe(gate: "GateResult", limit: int) -> str:
    parts = [f"## Gate {gate}", f"Command: {gate.command}"]
    if tests := gate.failed_tests[:TESTS_SHOWN]:
        each = limit // 2 // len(tests)
        parts += [f"Failed test: {test['id']}\n{excerpt(test['message'], each)}" for test in tests]
    if gate.excerpt:
        parts.append(f"Output:\n{excerpt(gate.excerpt, limit // 2)}")
    return "\n\n".join(parts)
