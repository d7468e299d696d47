"""What the merge queue asks git, beyond what a clone offers."""

import os
from collections.abc import Collection

from worktrees.git import linked
from worktrees.git.history import Change
from worktrees.git.names import OWN_PREFIX
from worktrees.repositories.bases import Base
from worktrees.repositories.clones import Clone


def plan_tips(clone: Clone) -> dict[str, str]:
    """Where this host last saw each plan's branch."""
    rows = clone.git.text("for-each-ref", "--format=%(refname) %(objectname)", clone.branch_prefix + OWN_PREFIX)
    return {ref.removeprefix(clone.branch_prefix): tip for ref, tip in map(str.split, rows.splitlines())}


def trailers(clone: Clone, since: str, tip: str, key: str) -> dict[str, str]:
    """Each value that the trailer has in `since..tip`, with the commit that has it."""
    layout = f"--format=%H %(trailers:key={key},valueonly,separator=%x20)"
    rows = clone.git.text("log", "--no-show-signature", "--ignore-missing", layout, tip, f"^{since}", "--")
    return {value: commit for commit, *values in map(str.split, rows.splitlines()) for value in values}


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
