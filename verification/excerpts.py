"""The part of a gate's output that fits a prompt, and still holds the cause."""

import re

from tendril.plain import without_colours

EXCERPT_CHARS = 6000
LINE_CHARS = 400
TROUBLE = re.compile(r"error|fail|panic|assert|exception|traceback|not ok|denied|^E  |[✕✖✗●]", re.IGNORECASE)
FINE = re.compile(r"PASS|\.\.\. ok$|^ok |^=== RUN|[✓✔]")  # a passing test may well have "error" in its name


def excerpt(output: str, limit: int = EXCERPT_CHARS) -> str:
    """The end of the output, where runners sum up, and before it the first errors, which tend to cause the rest."""
    lines = [line[:LINE_CHARS] for line in without_colours(output).strip().splitlines()]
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
