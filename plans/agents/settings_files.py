"""Reading a CLI's own settings, from the user's HOME or from the base branch."""

import re
import tomllib
from collections.abc import Collection, Iterator

from plans.agents.fields import Fields
from tendril.core.processes.user_files import locate

# Most of the CLIs allow comments and trailing commas in their JSON. Strings are matched so that they are kept whole.
STRING = r'("(?:[^"\\]++|\\.)*+"?)'
COMMENT = re.compile(rf"{STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
TRAILING_COMMA = re.compile(rf"{STRING}|,(?=\s*+[\]}}])")
DEEPEST = 6


def parse(content: bytes, name: str = "") -> Fields:
    """A file that cannot be parsed reads as empty. It is for the CLI to complain of it."""
    text = content.decode("utf-8-sig", "replace")
    if not name.endswith(".toml"):
        return Fields.parse(TRAILING_COMMA.sub(r"\1", COMMENT.sub(r"\1", text)))
    try:
        return Fields(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError):
        return Fields()


def of_user(name: str) -> Fields:
    try:
        return parse(locate(name).read_bytes(), name)
    except OSError:
        return Fields()


def named_texts(settings: Fields, without: Collection[str] = (), depth: int = DEEPEST) -> Iterator[tuple[str, str]]:
    """Each key that has a text as its value, in nested tables too."""
    for key, value in settings.table.items():
        if value.text:
            yield key, value.text
        elif depth and key not in without:
            yield from named_texts(value, without, depth - 1)
