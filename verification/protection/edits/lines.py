"""Test data, and code in a language that Tendril does not parse, compared line by line."""

import re
from collections import Counter
from collections.abc import Iterable
from posixpath import splitext

from verification.gates.selection import matching
from verification.protection.edits.tokens import LEXERS
from verification.protection.names import DATA_FILES

OTHER_CODE = ".py .sh .bash .bats .rb .php .pl .t .lua .ex .exs .erl .c .cc .cpp .h .hpp .swift .scala .dart .hs .zig"
CODE = {*LEXERS, *OTHER_CODE.split(), ".clj", ".r", ".jl", ".groovy", ".feature", ".vue", ".ps1", ""}
STEERING = re.compile(
    rb"\b(return|exit|exec|next|break|continue|skip\w*|pending|xit|todo|rescue|catch|except|trap|set|alias|if|unless)\b"
    rb"|\|\||<<|/\*|^=begin|__END__|[\"']{3}",
    re.IGNORECASE,
)


def is_code(path: str) -> bool:
    return splitext(path)[1].lower() in CODE and not matching(DATA_FILES, [path])


def is_harmless(path: str, before: bytes, after: bytes) -> bool:
    """Whether every line survives, and no added line of code could steer a test past its assertions."""
    if b"\0" in before + after:
        return before == after
    old, new = _lines(before), _lines(after)
    added = Counter(new) - Counter(old)
    return only_adds(old, new) and not (is_code(path) and any(map(STEERING.search, added)))


def only_adds(before: Iterable[object], after: Iterable[object]) -> bool:
    remaining = iter(after)
    return all(line in remaining for line in before)


def differences(before: bytes, after: bytes) -> tuple[str, str]:
    """The lines that only the first has, and those that only the second has."""
    if b"\0" in before + after:
        return "", ""
    old, new = (Counter(content.decode(errors="replace").splitlines()) for content in (before, after))
    return "\n".join((old - new).elements()), "\n".join((new - old).elements())


def _lines(content: bytes) -> list[bytes]:
    """A list gains a comma when it gains an entry."""
    return [line.rstrip().removesuffix(b",") for line in content.splitlines() if line.strip()]
