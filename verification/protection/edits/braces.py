"""The outline of a test file in JavaScript, TypeScript, Go, Rust, Java, Kotlin or C#.

Tokens say less than a syntax tree does, so every number and string in a test counts as something that it checks.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from textwrap import dedent

from verification.protection.edits import tokens
from verification.protection.edits.outline import TOP, Check, Escape, Part
from verification.protection.edits.tokens import Token

Guards = tuple[str, ...]

WORD = re.compile(r"[A-Za-z_$][\w$]*")
TEST_CALLS = re.compile(r"[xf]?(it|test|specify)")
GROUP_CALLS = re.compile(r"[xf]?(describe|suite|context)")
TEST_MARKS = re.compile(r"test|\w*Test|rstest|Fact|Theory|TestMethod|TestCase")
CHECKS = re.compile(r"(debug_)?(assert|expect|should|verify|check|must)\w*|fail|panic|unreachable", re.IGNORECASE)
NO_CHECKS = re.compile(
    r"run|test|end|log\w*|parallel|helper|cleanup|tempdir|setenv|teardown|after|comment", re.IGNORECASE
)
SKIPS = re.compile(r"skip(f|now|if)?|todo|fixme|failing|fails|runif|ignore|disabled\w*|assume\w+", re.IGNORECASE)
SKIP_ATTRIBUTES = re.compile(r"(ignore|should_panic|cfg_attr|cfg(?! \(test\)$))\b.*|.*\bSkip =.*", re.IGNORECASE)
SKIPPED_CALLS = ("xit", "xtest", "xdescribe", "xcontext")
SWALLOWS = ("catch", "recover", "catch_unwind", "runCatching")
EXITS = ("exit", "Exit", "Goexit", "exitProcess")
COUNTS_ASSERTIONS = ("t . plan", "expect . assertions")  # which changes whenever one is added
# These skip every other test.
ONLY = re.compile(r"\b(?:(?:it|test|describe|suite|context) \. only|only : true|(?<!\. )fit \(|fdescribe \()")
CONTROLS = ("if", "else", "for", "foreach", "while", "loop", "switch", "match", "when", "catch")
FUNCTIONS = ("func", "fn", "fun", "function")
LINKS = (".", "::", "!")


def parts_of(path: str, source: str) -> list[Part]:
    every = tokens.read(path, source)
    parts = _Reader(source).parts(every, (), [])
    parts[0].escapes[Escape.SKIP] += len(ONLY.findall(tokens.form(every)))
    seen = Counter[str]()
    for part in parts:  # here a second test of one name runs as well as the first
        seen[part.title] += 1
        part.name += f" #{seen[part.title]}" if seen[part.title] > 1 else ""
    return parts


def _chain_end(row: list[Token], start: int) -> int:
    """Where `a.b(c).d` ends."""
    end = start + 1
    while end < len(row):
        if row[end].text in ("(", "["):
            end += 1
        elif row[end].text in LINKS and end + 1 < len(row):
            end += 2
        else:
            break
    return end


def _marks_start(row: list[Token], end: int) -> int:
    """Where a definition starts, with its attributes and modifiers."""
    start = end
    while start and row[start - 1].text not in ("{", ";") and not row[start - 1].is_literal:
        is_mark = any(token.text in ("#", "@") for token in row[max(start - 3, 0) : start])
        if row[start - 1].text == "(" and not is_mark and start < end - 2:
            break
        start -= 1
    return start


class _Reader:
    def __init__(self, source: str) -> None:
        self._source = source

    def parts(self, row: list[Token], scope: tuple[str, ...], header: list[Token]) -> list[Part]:
        found: list[Part] = []
        loose: list[Token] = []
        at = 0
        while at < len(row):
            end, inner = self._titled_call(row, at, scope)
            if not inner:
                end, inner = self._definition(row, at, scope, loose)
            found += inner
            loose += [] if inner else row[at:end]
            at = end
        rest = self._part(TOP, scope, [*header, *loose])
        rest.is_implicit = True
        return [rest, *found]

    def _titled_call(self, row: list[Token], at: int, scope: tuple[str, ...]) -> tuple[int, list[Part]]:
        """As in `it("adds", () => {})` and `describe.each(table)("a cart", () => {})`."""
        if not (TEST_CALLS.fullmatch(row[at].text) or GROUP_CALLS.fullmatch(row[at].text)):
            return at + 1, []
        end = _chain_end(row, at)
        *head, call = row[at:end]
        if (at and row[at - 1].text == ".") or not call.inside or not call.inside[0].text.startswith('"'):
            return at + 1, []
        title, arguments = call.inside[0].text[1:-1], call.inside[1:]
        bodies = [token for token in arguments if token.text == "{"]
        if bodies and any(GROUP_CALLS.fullmatch(token.text) for token in head):
            header = [*head, *(token for token in arguments if token is not bodies[-1])]
            return end, self.parts(bodies[-1].inside, (*scope, title), header)
        part = self._part(title, scope, [*head, Token("(", call.start, call.end, inside=arguments)])
        part.is_test = True
        return end, [part]

    def _definition(
        self, row: list[Token], at: int, scope: tuple[str, ...], loose: list[Token]
    ) -> tuple[int, list[Part]]:
        """The function, class or module whose body is `row[at]`. Its header is taken back from `loose`."""
        if row[at].text != "{":
            return at + 1, []
        start = _marks_start(row, at)
        header = row[max(start, at - len(loose)) : at]
        words = [token.text for token in header]
        pairs = list(pairwise(words))
        groups = [name for word, name in pairs if word in ("class", "mod", "namespace")]
        names = [name for name, after in pairs if after in ("(", "<") and WORD.fullmatch(name)]
        names = [name for word, name in pairs if word in FUNCTIONS and WORD.fullmatch(name)] or names[-1:]
        is_function = bool(names) and not {*words} & {"=", "=>", *CONTROLS} and names[-1] not in FUNCTIONS
        if not (groups or is_function) or loose[len(loose) - len(header) :] != header:
            return at + 1, []
        del loose[len(loose) - len(header) :]
        if groups:
            return at + 1, self.parts(row[at].inside, (*scope, groups[-1]), header)
        part = self._part(names[-1], scope, [*header, row[at]])
        is_marked = any(TEST_MARKS.fullmatch(token.text) for token in tokens.walk(header[: words.index(part.name)]))
        part.is_test = is_marked or (bool(re.match(r"[Tt]est|Fuzz|Example", part.name)) and part.name != "TestMain")
        part.is_implicit = part.name in ("TestMain", "init") or any(word.startswith("Before") for word in words)
        part.checks.extend(self._printed_output(row[at]))
        return at + 1, [part]

    def _printed_output(self, body: Token) -> list[Check]:
        """A Go example has its expectation in a comment."""
        found = re.findall(r"(?si)// (?:unordered )?output:.*", self._source[body.start : body.end - 1])
        return [Check(text.strip(), " ".join(text.split())) for text in found]

    def _part(self, name: str, scope: tuple[str, ...], row: list[Token]) -> Part:
        walk = _Walk(self._source)
        checks = list(walk.row(row, (), [0]))
        every = list(tokens.walk(row))
        words = [token.text for token in every if not token.is_literal]
        text = self._text(row) if name != TOP else "\n".join(dict.fromkeys(walk.line(token) for token in every))
        part = Part(name, text, tokens.form(row), scope, uses={*words}, find_checks=lambda: checks)
        part.literals = {token.text for token in every if token.is_literal}
        part.escapes = Counter(_escapes(row))
        part.escapes[Escape.RETURN] = walk.early_returns
        if part.escapes[Escape.SKIP]:
            part.skip_forms.add(part.form)
        return part

    def _text(self, row: list[Token]) -> str:
        return dedent(self._source[self._source.rfind("\n", 0, row[0].start) + 1 : row[-1].end])


class _Walk:
    def __init__(self, source: str) -> None:
        self._source = source
        self.early_returns = 0

    def line(self, token: Token) -> str:
        end = self._source.find("\n", token.start)
        return self._source[self._source.rfind("\n", 0, token.start) + 1 : end if end >= 0 else None][:500].strip()

    def row(self, row: list[Token], guards: Guards, returns: list[int]) -> Iterator[Check]:
        """`returns` counts those of the enclosing function that no assertion has followed yet."""
        opener = -1  # of the `if` or function whose body is still to come
        at = 0
        while at < len(row):
            token, end = row[at], at + 1
            before = row[at - 1].text if at else ""
            if token.text in (*CONTROLS, *FUNCTIONS, "=>") and before != ".":
                opener = opener if before == "else" else at
            elif token.text in ("return", "break", "continue"):
                returns[0] += 1
            elif " ".join(word.text for word in row[at : at + 3]) in COUNTS_ASSERTIONS:
                end = _chain_end(row, at)
            elif token.is_literal:
                if not re.search(r"\b(import|from|require)\b", self.line(token)):
                    yield Check(self.line(token), token.text)
            elif WORD.fullmatch(token.text) and before not in LINKS[:2] and _is_check(row[at : _chain_end(row, at)]):
                end = _chain_end(row, at)
                self.early_returns, returns[0] = self.early_returns + returns[0], 0
                around = (*guards, *_guard(row, opener, at), *([before] if before in ("&&", "||", "?") else []))
                yield self._check(row[at - (before == "await") : end], around)
            elif token.text == "{" and opener >= 0:
                guard = _guard(row, opener, at)
                yield from self.row(token.inside, (*guards, *guard), [0] if guard == ("function",) else returns)
                opener = -1
            elif token.inside:
                yield from self.row(token.inside, guards, returns)
            elif token.text == ";" and opener >= 0 and row[opener + 1].text == "(":
                opener = -1
            at = end

    def _check(self, chain: list[Token], guards: Guards) -> Check:
        text, form = self._source[chain[0].start : chain[-1].end], tokens.form(chain)
        has_values = any(token.is_literal for token in tokens.walk(chain))
        return Check(text, form, form if has_values else "", guards)


def _guard(row: list[Token], opener: int, at: int) -> Guards:
    if opener < 0:
        return ()
    return ("function",) if row[opener].text in (*FUNCTIONS, "=>") else (tokens.form(row[opener:at]),)


def _is_check(chain: list[Token]) -> bool:
    names = [token.text for token in chain if WORD.fullmatch(token.text)]
    if len(chain) < 2:
        return False
    if names[0] in ("t", "require") and len(names) > 1 and chain[1].text == ".":  # Go's, tape's and AVA's
        return not NO_CHECKS.fullmatch(names[1]) and not SKIPS.fullmatch(names[1])
    # Rust's `.expect("...")` only unwraps.
    return any(CHECKS.fullmatch(name) and (name != "expect" or name == names[0]) for name in names)


def _escapes(row: list[Token]) -> Iterator[Escape]:
    """A variable that is merely called `todo` or `exit` is none."""
    texts = ["", *(token.text for token in row), ""]
    for before, token, after in zip(texts, row, texts[2:], strict=False):
        is_member = before in (".", "@", "::")
        is_option = after == ":" and token.text in ("skip", "todo")
        is_attribute = token.text == "[" and SKIP_ATTRIBUTES.fullmatch(tokens.form(token.inside))
        if is_option or is_attribute or token.text in SKIPPED_CALLS or (is_member and SKIPS.fullmatch(token.text)):
            yield Escape.SKIP
        elif token.text in SWALLOWS:
            yield Escape.SWALLOW
        elif token.text in EXITS and after == "(":
            yield Escape.EXIT
        yield from _escapes(token.inside)
