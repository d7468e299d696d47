"""A test file as its parts, with formatting left out. `python.py` and `braces.py` make these."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

TOP = "(top of the file)"
MAX_WORDS = 500  # of a part, by which it is found to be like another


class Unreadable(Exception):
    """The file cannot be parsed."""


class Escape(StrEnum):
    """A way for a test to pass without checking. Each value ends the sentence "It gains ..."."""

    RETURN = "an early return"
    SKIP = "a skip"
    SWALLOW = "a swallowed error"
    EXIT = "a call that ends the process"
    UNAWAITED = "an `async` that awaits nothing, so that its body may never run"
    CONDITION = "a condition around an assertion"
    TWIN = "a second definition, which replaces the first"
    STAND_IN = "a stand-in for something that it checks or checks with"


class Check(NamedTuple):
    """An assertion, or a value that one rests on."""

    text: str  # as it is written
    form: str  # the same, however it is formatted
    resolved: str = ""  # with its variables written out, if that says what it checks wherever it stands
    guards: tuple[str, ...] = ()  # the conditions, loops and inner functions around it


@dataclass(eq=False)
class Part:
    """A test, a helper, a constant, or the loose statements of a file or class."""

    name: str
    text: str
    form: str
    scope: tuple[str, ...] = ()  # the classes or groups around it
    is_test: bool = False
    is_implicit: bool = False  # it applies to every test of its scope, as `setUp` does
    cases: int = 1
    uses: set[str] = field(default_factory=set)
    literals: set[str] = field(default_factory=set)
    escapes: Counter[Escape] = field(default_factory=Counter)
    skip_forms: set[str] = field(default_factory=set)
    skips_by_case: dict[str, int] = field(default_factory=dict)  # each row of its tables, with the skips on that row
    collected_by: str = ""  # what a runner knows its class by
    find_checks: Callable[[], list[Check]] = list  # put off, since most parts of a file are unchanged
    find_calls: Callable[[], list[Check]] = list  # what a test checks without an assertion: that these do not raise
    path: str = ""

    @cached_property
    def checks(self) -> list[Check]:
        return self.find_checks()

    @cached_property
    def body(self) -> str:
        """Its form, whatever it is called."""
        return self.form.replace(self.name, "")

    @cached_property
    def words(self) -> list[str]:
        return re.findall(r"\w+", self.body)[:MAX_WORDS]

    @cached_property
    def numbered_words(self) -> set[str]:
        """Each as often as it has it, in a form that is quick to intersect."""
        return {f"{word} {number}" for word, count in Counter(self.words).items() for number in range(count)}

    @property
    def title(self) -> str:
        return ".".join([*self.scope, self.name])


class Outline:
    def __init__(self, path: str, parts: list[Part]) -> None:
        self.parts = {part.title: part for part in parts}
        self.tests = [part for part in parts if part.is_test]
        self._implicit = [part for part in parts if part.is_implicit]
        self._helpers: dict[str, list[Part]] = {}
        for part in parts:
            part.path = path
            if not part.is_test:
                self._helpers.setdefault(part.name, []).append(part)

    def behind(self, part: Part) -> list[Part]:
        """The helpers, constants and set-up of this file that `part` rests on."""
        found = [part, *(other for other in self._implicit if other is not part and _encloses(other, part))]
        seen = set(found)
        for user in found:  # it grows as helpers are found
            for name in sorted(user.uses & self._helpers.keys()):
                fresh = [helper for helper in self._helpers[name] if helper not in seen]
                seen.update(fresh)
                found += fresh
        return found[1:]


def _encloses(outer: Part, inner: Part) -> bool:
    return inner.scope[: len(outer.scope)] == outer.scope
