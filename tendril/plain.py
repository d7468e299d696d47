"""Text from agents and users, made harmless for a terminal or a message."""

import re

# Control characters but tab and newline, the marks that reorder text, and halves of surrogate pairs.
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SEQUENCES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-Z])")


def text(value: object) -> str:
    """Drop colours and control codes. A carriage return, which would overwrite its line, starts a new one."""
    lines = str(value).replace("\r\n", "\n").replace("\r", "\n")
    return CONTROLS.sub("", _SEQUENCES.sub("", lines))


def line(value: object, most: int = 500) -> str:
    return shorten(" ".join(text(value).split()), most)


def spelt_out(value: str) -> str:
    """Write control codes as JSON escapes, for a diff, whose reader must see that they are there."""
    return CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", value)


def shorten(value: str, most: int) -> str:
    return value if len(value) <= most else value[: most - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
