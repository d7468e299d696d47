"""Signing a plan's branch. A run that waits is in nobody's inbox, but a locked key needs a person."""

from plans.troubles import reports
from worktrees.git import signing
from worktrees.repositories.clones import Clone

TOPIC = "signing"


def sign(clone: Clone, commit: str, *known: str) -> dict[str, str]:
    """Return the new id of each commit that was signed."""
    repository = clone.repository
    try:
        new_ids = signing.sign_for_plan_branch(clone, commit, *known)
    except signing.SigningFailed as failure:
        reports.report(repository, TOPIC, f"The commits of {repository.name} cannot be signed", failure)
        raise
    if repository.is_url and (new_ids or not signing.is_on(clone)):
        reports.clear(repository, TOPIC)
    return new_ids
