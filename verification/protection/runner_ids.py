"""Finding a test of the source among the ids that its runner reports."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

WORD = re.compile(r"\w+")


def is_named(test_id: str, name: str) -> bool:
    """Whether the id has this name in it, and not as part of a longer word."""
    start = test_id.find(name)
    while start >= 0:
        is_inside_a_word = (start and WORD.match(test_id, start - 1)) or WORD.match(test_id, start + len(name))
        if not is_inside_a_word:
            return True
        start = test_id.find(name, start + 1)
    return False


class RunnerIds:
    """Ids by their words, so that looking up each test of a large suite does not read all of them each time."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = list(ids)

    @cached_property
    def _by_word(self) -> dict[str, list[str]]:
        by_word = defaultdict(list)
        for test_id in self._ids:
            for word in set(WORD.findall(test_id)):
                by_word[word].append(test_id)
        return by_word

    def named(self, name: str) -> list[str]:
        fewest = min((self._by_word.get(word, []) for word in WORD.findall(name)), key=len, default=self._ids)
        return [test_id for test_id in fewest if is_named(test_id, name)]
