"""Rust keeps tests in its source files, in items marked `#[cfg(test)]` or `#[test]`."""

import re
from typing import NamedTuple

from verification.protection.edits import tokens
from verification.protection.edits.tokens import Token

MAY_HAVE_TESTS = re.compile(rb"#\[[^\]\n]*\btest\b")
MARK = re.compile(r"\[(cfg \((all \()?test\b.*|(\w+ :: )*test( \(.*)?)\]")


class Halves(NamedTuple):
    code: str
    tests: str  # the items at the top level, which can be put at the end of another version of the file
    nested: str  # those inside other items, which cannot


def from_first_test(content: bytes) -> bytes:
    """Tests are at the end by custom, so this is usually all that need be compared."""
    found = MAY_HAVE_TESTS.search(content)
    return content[found.start() :] if found else b""


def split(source: str) -> Halves:
    row = tokens.read("lib.rs", source)
    top = _test_items(row)
    code, position = [], 0
    for item in top:
        code.append(source[position : item[0].start])
        position = item[-1].end
    marked = {id(token) for item in top for token in item}
    others = tokens.walk([token for token in row if id(token) not in marked])
    nested = [tokens.form(item) for token in others for item in _test_items(token.inside)]
    tests = "".join(f"{source[item[0].start : item[-1].end]}\n" for item in top)
    return Halves("".join([*code, source[position:]]), tests, "\n".join(nested))


def _test_items(row: list[Token]) -> list[list[Token]]:
    items: list[list[Token]] = []
    item: list[Token] = []
    for token in row:
        item.append(token)
        is_inner_attribute = [part.text for part in item] == ["#", "!", "["]
        if token.text in ("{", ";") or is_inner_attribute:
            if items and items[-1][-1].end == token.start and token.text == ";":  # as after `use a::{b, c}`
                items[-1].append(token)
            elif not is_inner_attribute and any(MARK.fullmatch(tokens.form([part])) for part in item[:-1]):
                items.append(item)
            item = []
    return items
