"""Work that a plan was built on and that is gone: a rejected plan's, a parent's old version, a rewritten base's.

Git takes it out of the plan, except where that conflicts. There it stands on the plan's side of the markers, and an
agent that keeps both sides would make it the plan's own.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import NamedTuple

from plans.models import Plan
from tendril.plain import printable, shorten
from worktrees.git.history import History

WORD = re.compile(rb"[\w\x80-\xff]+")
QUOTED_CHARS = 80

Pieces = Callable[[bytes], Counter[bytes]]


class Drop(NamedTuple):
    """A plan keeps it until its conflicts have been resolved without that work."""

    old_base: str
    tip: str  # the plan, as it was on `old_base`
    new_base: str
    conflicts: list[str]


class Edit(NamedTuple):
    """Of one file."""

    before: bytes
    after: bytes

    def added(self, pieces: Pieces) -> Counter[bytes]:
        return pieces(self.after) - pieces(self.before)

    def removed(self, pieces: Pieces) -> Counter[bytes]:
        return pieces(self.before) - pieces(self.after)


class Edits(NamedTuple):
    unlanded: Edit  # from the last commit that both bases have, to the old one
    dropped: Edit  # from the new base to the old one
    own: Edit  # on the old base
    first: Edit  # the plan's own before any merge, with what others then turned out to have done too
    present: Edit


def drops_of(plan: Plan) -> list[Drop]:
    return [Drop(*drop) for drop in plan.drops]


def kept_by(history: History, plan: Plan, drop: Drop) -> Iterator[tuple[str, str]]:
    """Each resolved file in which the plan's change has some of that work, with the rest of a sentence about it."""
    if not all(map(history.git.commit_id, (drop.old_base, drop.tip, drop.new_base))):  # the branch has been redone
        return
    first = _first_version(history, drop)
    spans = (
        (history.fork_point(drop.old_base, drop.new_base), drop.old_base),
        (drop.new_base, drop.old_base),
        (drop.old_base, drop.tip),
        (history.fork_point(first, drop.old_base), first),
        (plan.base_commit, plan.commit),
    )
    resolved = set(drop.conflicts).difference(plan.conflicts)
    for change in history.changes(drop.old_base, drop.new_base):
        if printable(change.path) in resolved:
            edits = Edits(*(Edit(*(history.read(one, change.path) or b"" for one in span)) for span in spans))
            if what := next(taken_over(edits), ""):
                yield change.path, f"{what}, as did work that this plan was built on and that has been dropped"


def taken_over(edits: Edits) -> Iterator[str]:
    """What the plan now does to a file that only the dropped work did."""
    for verb, side in (("adds", Edit.added), ("removes", Edit.removed)):
        found = _foreign(edits, side, _lines)
        if _shared_lines(edits):  # such as a list that both have edited
            found += _foreign(edits, side, _words)
        for piece in found:
            yield f'{verb} "{shorten(piece.decode(errors="replace"), QUOTED_CHARS)}"'


def _foreign(edits: Edits, side: Callable[[Edit, Pieces], Counter[bytes]], pieces: Pieces) -> Counter[bytes]:
    unlanded, dropped, own, first, present = (side(edit, pieces) for edit in edits)
    return (present - (own | first)) & unlanded & dropped


def _shared_lines(edits: Edits) -> Counter[bytes]:
    return edits.own.removed(_lines) & edits.dropped.added(_lines)


def _first_version(history: History, drop: Drop) -> str:
    listing = history.git.text("rev-list", "--first-parent", "--parents", "--reverse", drop.tip, f"^{drop.old_base}")
    before_any_merge = list(takewhile(lambda ids: len(ids) <= 2, map(str.split, listing.splitlines())))
    return before_any_merge[-1][0] if before_any_merge else drop.tip


def _lines(text: bytes) -> Counter[bytes]:
    return Counter(line.strip() for line in text.splitlines() if WORD.search(line))


def _words(text: bytes) -> Counter[bytes]:
    return Counter(WORD.findall(text))
