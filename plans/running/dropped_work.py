"""Work that a plan was built on and that is gone: a rejected plan's, a parent's old version, a rewritten base's.

Git takes it out of the plan, except where that conflicts. There it stands on the plan's side of the markers, and an
agent that keeps both sides would make it the plan's own.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from plans.models import Plan
from tendril.plain import printable, shorten
from worktrees.git.history import History

WORD = re.compile(rb"[\w\x80-\xff]+")
QUOTED_CHARS = 80


class Drop(NamedTuple):
    old_base: str
    tip: str  # the plan, as it was on `old_base`
    new_base: str
    conflicts: list[str]


def drops_of(plan: Plan) -> list[Drop]:
    return [Drop(*drop) for drop in plan.drops]


def kept_by(history: History, plan: Plan) -> dict[str, str]:
    """Each file in which the plan's change now has some of that work, with the rest of a sentence about it."""
    found = {}
    for drop in drops_of(plan):
        for path in _conflicting(history, drop):
            commits = (drop.old_base, drop.tip, drop.new_base, plan.base_commit, plan.commit)
            if kept := next(taken_over(*(history.read(commit, path) or b"" for commit in commits)), None):
                quoted = shorten(printable(kept.decode(errors="replace")), QUOTED_CHARS)
                found[path] = f'keeps "{quoted}" from work that this plan was built on, and that has been dropped'
    return found


def taken_over(old_base: bytes, tip: bytes, new_base: bytes, base: bytes, result: bytes) -> Iterator[bytes]:
    """The lines and words of one file that `result` adds to `base`, and that came from the dropped work alone."""
    dropped, own = _lines(old_base) - _lines(new_base), _lines(tip) - _lines(old_base)
    yield from (_lines(result) - _lines(base) - own) & dropped
    # Both may have added to one line, such as a list.
    own_words = _words(tip) - _words(old_base)
    only_theirs = _words(old_base).keys() - _words(new_base).keys() - own_words.keys()
    yield from sorted(only_theirs & (_words(result).keys() - _words(base).keys()))


def _conflicting(history: History, drop: Drop) -> list[str]:
    if not all(map(history.git.commit_id, (drop.old_base, drop.tip, drop.new_base))):  # the branch has been redone
        return []
    changed = (change.path for change in history.changes(drop.old_base, drop.new_base))
    return [path for path in changed if printable(path) in drop.conflicts]


def _lines(text: bytes) -> Counter[bytes]:
    return Counter(line.strip() for line in text.splitlines() if WORD.search(line))


def _words(text: bytes) -> Counter[bytes]:
    return Counter(WORD.findall(text))
