"""Secret values that a change has pasted into its files."""

from worktrees.agent_work import scrubbing
from worktrees.config import Config
from worktrees.repositories import copies
from worktrees.repositories.clones import Clone


def pasted(clone: Clone, config: Config, fork: str, commit: str) -> set[str]:
    """The changed files that hold one. A value that the repository had already, such as a test key, is no secret."""
    return scrubbing.files_holding(clone, fork, commit, copies.all_secrets(clone, config))
