"""Source in a language with braces, as tokens nested by their brackets. Comments and formatting are left out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from posixpath import splitext

from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Number, String

from verification.protection.edits.outline import Unreadable

LEXERS = {
    **dict.fromkeys([".js", ".mjs", ".cjs"], "javascript"),
    **dict.fromkeys([".ts", ".mts", ".cts"], "typescript"),
    ".jsx": "jsx",
    ".tsx": "tsx",
    ".go": "go",
    ".rs": "rust",
    ".java": "java",
    ".kt": "kotlin",
    ".cs": "csharp",
}
CLOSERS = {"(": ")", "[": "]", "{": "}"}
PIECES = re.compile(r"[\w$]+|=>|&&|\|\||::|\S")
MAX_DEPTH = 100


@dataclass
class Token:
    """For an opening bracket, `inside` has what it encloses, and `end` lies after the closing one."""

    text: str
    start: int
    end: int
    is_literal: bool = False
    inside: list["Token"] = field(default_factory=list)


def read(path: str, source: str) -> list[Token]:
    nest = [Token("", 0, 0)]
    for token in _flat(path, source):
        siblings = nest[-1].inside
        if token.text in CLOSERS.values():
            if CLOSERS.get(nest[-1].text) != token.text:
                raise Unreadable
            nest.pop().end = token.end
        elif token.text == "=>" and siblings and siblings[-1].text == "(" and len(siblings[-1].inside) == 1:
            siblings[-1:] = [*siblings[-1].inside, token]  # (x) => is x =>
        else:
            siblings.append(token)
            nest += [token] if token.text in CLOSERS else []
        if len(nest) > MAX_DEPTH:
            raise Unreadable
    if len(nest) > 1:
        raise Unreadable
    return nest[0].inside


def walk(tokens: Sequence[Token]) -> Iterator[Token]:
    for token in tokens:
        yield token
        yield from walk(token.inside)


def form(tokens: Sequence[Token]) -> str:
    words = [token.text + form(token.inside) + CLOSERS.get(token.text, "") for token in tokens if token.text != ";"]
    return " ".join(words[:-1] if words[-1:] == [","] else words)


def _flat(path: str, source: str) -> list[Token]:
    tokens: list[Token] = []
    lexer = get_lexer_by_name(LEXERS[splitext(path)[1]])
    for start, kind, text in lexer.get_tokens_unprocessed(source + "\n"):
        end = start + len(text)
        if kind in String and kind not in String.Doc and tokens and tokens[-1].is_literal and tokens[-1].end == start:
            tokens[-1].text, tokens[-1].end = tokens[-1].text + text, end
        elif kind in Number or (kind in String and kind not in String.Doc):
            tokens.append(Token(text, start, end, is_literal=True))
        elif text.startswith(("//go:build", "// +build")):
            tokens += [Token(word, start, end) for word in ("@", "ignore", text.strip())]  # it can leave the file out
        elif kind in Comment.Preproc or not (kind in Comment or kind in String.Doc):
            tokens += [Token(piece[0], start + piece.start(), start + piece.end()) for piece in PIECES.finditer(text)]
    for token in tokens:
        if token.is_literal and token.text[:1] in ("'", '"', "`"):
            token.text = '"' + re.sub(r"""\\(['"`])""", r"\1", token.text[1:-1]) + '"'
    return tokens
