"""Text from agents and users, shortened, and made harmless for a terminal, a message or a database."""

import re
from collections.abc import Sequence

# Control characters but tab and newline, the marks that reorder text, and halves of surrogate pairs.
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_SEQUENCES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-Z])")


def text(value: object) -> str:
    """Drop colours and control codes. A carriage return, which would overwrite its line, starts a new one."""
    lines = str(value).replace("\r\n", "\n").replace("\r", "\n")
    return CONTROLS.sub("", _SEQUENCES.sub("", lines))


def without_colours(value: str) -> str:
    """For output that is searched line by line, and so must keep its other characters."""
    return _COLOUR.sub("", value)


def line(value: object, most: int = 500) -> str:
    return shorten(" ".join(text(value).split()), most)


def spelt_out(value: str) -> str:
    """Write control codes as JSON escapes, for a diff, whose reader must see that they are there."""
    return CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", value)


def shorten(value: str, most: int) -> str:
    return value if len(value) <= most else value[: most - 1].rstrip() + "…"


def shorten_middle(value: str, most: int) -> str:
    """For output, whose end tends to matter most."""
    if len(value) <= most:
        return value
    start = most // 4
    return f"{value[:start]}\n[{len(value) - most} characters left out]\n{value[start - most :]}"


def fenced(value: str, language: str, shortest: int) -> str:
    """A Markdown block that nothing in the text can close."""
    fence = "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", value))])
    return f"{fence}{language}\n{value}\n{fence}"


def storable(value: str) -> str:
    """PostgreSQL refuses NUL, and no database takes half of a surrogate pair."""
    return value.replace("\0", "").encode(errors="replace").decode()


def some_of(names: Sequence[str], shown: int = 5) -> str:
    """The names may be paths as git gives them."""
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return printable(", ".join(names[:shown])) + more


def printable(path: str) -> str:
    """Git allows file names that are not UTF-8; databases and JSON do not."""
    return path.encode(errors="backslashreplace").decode()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
