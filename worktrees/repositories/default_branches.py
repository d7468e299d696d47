"""Which branch is the default one, whose config is read first and may name another base.

Only the first look guesses. After that, `follow` is the one rule for a path, a URL and a remote.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from tendril.core.errors import Invalid
from worktrees.git.branches import Branches
from worktrees.git.names import ORIGIN, OWN_PREFIX
from worktrees.repositories import config_files

USUAL_NAMES = ("main", "master")
OWN = ""  # the key of the repository itself in `Repository.defaults`, beside the names of its remotes


class Default(NamedTuple):
    name: str
    head: str = ""  # the branch that HEAD named when it was last seen, if any


class Branch(NamedTuple):
    name: str
    commit: str
    upstream: str  # such as origin/main
    remote: str
    standing: str  # "<" or "<>" when it lacks commits of its upstream


def follow(known: Default, head: str, exists: Callable[[str], object]) -> Default:
    """Go where HEAD is only if it has moved from one branch to another, or if the known branch is gone.

    A HEAD that merely differs may have been stale all along, or may name a branch that somebody pushed later.
    """
    if head in ("", known.name):
        return Default(known.name, head)
    has_moved = known.head not in ("", head)
    if not has_moved and exists(known.name):
        return Default(known.name, head)
    return Default(head, head) if exists(head) else known


def own(clone: Branches, *, fetch: bool) -> tuple[Default, Branch | None]:
    """The default of the repository itself, and its branch unless that is gone."""
    stored = clone.repository.defaults.get(OWN)
    known = Default(*stored) if stored else _first_default(clone)
    rows = _refs(clone, f"refs/remotes/{ORIGIN}/HEAD", clone.branch_prefix + known.name)  # one call, for speed
    at_hand = _as_branches(clone, rows)

    def find(name: str) -> Branch | None:
        return at_hand.get(name) or branch(clone, name)

    if not clone.repository.is_url:
        head = _head_here(clone, rows)
    elif fetch:
        head = clone.remote_head(ORIGIN)  # a fetch leaves origin/HEAD as it was
    else:
        return known, find(known.name)  # this host's clone may lag behind
    default = follow(known, head, find)
    found = find(default.name) or _successor(clone)
    return Default(found.name if found else default.name, default.head), found


def branch(clone: Branches, name: str) -> Branch | None:
    return _as_branches(clone, _refs(clone, clone.branch_prefix + name)).get(name)


def _successor(clone: Branches) -> Branch | None:
    """For a default branch that is gone: the base, if that was another, or the one that the user's config names."""
    if base := branch(clone, clone.repository.base_branch):
        return base
    checkout = clone.remote_checkout(ORIGIN) if clone.repository.is_url else clone.path
    with suppress(Invalid):
        config = config_files.uncommitted(checkout) if checkout else None
        if config and config.base:
            return branch(clone, config.base)
    return None


def _first_default(clone: Branches) -> Default:
    heads = _refs(clone, "refs/remotes/*/HEAD")
    branches = _as_branches(clone, _refs(clone, clone.branch_prefix))
    found = {name: each for name, each in branches.items() if not name.startswith(OWN_PREFIX)}
    # What is checked out comes late, since the user may be working on a feature.
    likely = [*_targets(heads), *USUAL_NAMES, _checked_out(clone), *found]
    guess = next((found[name] for name in likely if name in found), None)
    name = clone.repository.base_branch  # a row may have a base, and no record of the branch that named it
    if guess and (not name or _base_named_on(clone, guess) == name):
        name = guess.name
    if not name:
        detail = f"The repository {clone.repository.source} has no branch with a commit."
        raise Invalid("NO_COMMITS", detail, "Make a first commit on a branch, and try again.")
    return Default(name, _head_here(clone, heads))


def _base_named_on(clone: Branches, found: Branch) -> str | None:
    with suppress(Invalid):
        config = config_files.committed(clone.common_dir, found.commit) or config_files.uncommitted(clone.path)
        return config.base if config else None
    return None


def _head_here(clone: Branches, rows: list[list[str]]) -> str:
    """What origin/HEAD names among `rows`. A bare repository at a path is its own origin."""
    if clone.is_bare and not clone.repository.is_url:
        return _checked_out(clone)
    return next(iter(_targets([row for row in rows if row[0] == f"refs/remotes/{ORIGIN}/HEAD"])), "")


def _targets(heads: list[list[str]]) -> list[str]:
    """The branches that these HEADs of remotes name, origin's first."""
    ordered = sorted(heads, key=lambda row: not row[0].startswith(f"refs/remotes/{ORIGIN}/"))
    return [target.split("/", 3)[-1] for _, target, *_ in ordered if target]


def _checked_out(clone: Branches) -> str:
    return (clone.git.ask("symbolic-ref", "--quiet", "HEAD") or "").removeprefix("refs/heads/")


def _refs(clone: Branches, *patterns: str) -> list[list[str]]:
    columns = ("refname", "symref", "objectname", "upstream:short", "upstream:remotename", "upstream:trackshort")
    lines = clone.git.text("for-each-ref", "--format=" + "".join(f"%({name}):" for name in columns), *patterns)
    return [line.split(":")[: len(columns)] for line in lines.split("\n") if line]


def _as_branches(clone: Branches, rows: list[list[str]]) -> dict[str, Branch]:
    plain = ((ref.removeprefix(clone.branch_prefix), rest) for ref, target, *rest in rows if not target)
    return {name: Branch(name, *rest) for name, rest in plain}
