"""Signing a plan's branch."""

from plans.troubles import signing_key
from worktrees.git import signing
from worktrees.repositories.clones import Clone


def sign(clone: Clone, commit: str, *known: str) -> dict[str, str]:
    """Return the new id of each commit that was signed."""
    if new_ids := signing.sign_for_plan_branch(clone, commit, *known):
        signing_key.clear(clone.repository)
    return new_ids
