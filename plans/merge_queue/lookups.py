"""What the merge queue asks git, beyond what a clone offers."""

from worktrees.git.names import OWN_PREFIX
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
