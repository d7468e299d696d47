"""Plans that cannot land while the user's uncommitted work is in their way."""

import os
from collections.abc import Collection, Sequence

from plans.merge_queue.models import Entry
from plans.merge_queue.tick import Tick
from plans.standing import Waiting
from tendril.plain import some_of
from worktrees.git import linked
from worktrees.git.history import Change
from worktrees.repositories.bases import Base
from worktrees.repositories.clones import Clone


def clear_of(tick: Tick, entries: Sequence[Entry]) -> list[Entry]:
    """Found before the gates run, so that a plan which cannot land does not hold up a batch."""
    if tick.base.remote:
        return list(entries)
    edits, clear = LocalEdits(tick.clone, tick.base), []
    for entry in entries:
        if paths := edits.in_the_way_of(tick.clone.changes(entry.fork, entry.commit)):
            assert edits.checkout
            reason = f"Local edits in {edits.checkout.path} are in the way: {some_of(paths)}."
            tick.wait([entry], Waiting.LOCAL_EDITS, f"{reason} It lands once you commit, stash or move them.")
        else:
            clear.append(entry)
    return clear


class LocalEdits:
    """The user's uncommitted work in the checkout that has the base, if one has it.

    Making one raises while the user is in the middle of a git command on the base, since then nothing can land.
    """

    def __init__(self, clone: Clone, base: Base) -> None:
        self._clone, self._base = clone, base
        checkouts = linked.having(clone, base.branch)
        linked.require_at_rest(clone, base.branch, checkouts)
        self.checkout = next(iter(checkouts), None)
        self._edited: set[str] = set()
        if self.checkout:
            git = clone.git.at(self.checkout.path, self.checkout.git_dir).with_env(GIT_OPTIONAL_LOCKS="0")
            options = ("--porcelain", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules=all")
            self._edited = {line[3:] for line in git.fields("status", *options)}

    def in_the_way_of(self, changes: Collection[Change]) -> list[str]:
        """The edited files that these changes touch, and the untracked or ignored ones that they would replace."""
        if not (checkout := self.checkout):
            return []
        deleted = {path.casefold() for status, path in changes if status == "D"}  # on macOS, `a` finds the old `A`

        def is_taken(path: str) -> bool:
            place = checkout.path / path
            is_there = os.path.lexists(place) and not place.is_dir() and path.casefold() not in deleted
            return is_there and self._clone.read(self._base.commit, path) is None

        return [path for status, path in changes if path in self._edited or (status == "A" and is_taken(path))]
