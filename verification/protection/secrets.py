"""Secret values that a change has pasted into its files."""

from tendril.core.masking import forms_of
from worktrees.config import Config
from worktrees.repositories import copies
from worktrees.repositories.clones import Clone


def pasted(clone: Clone, config: Config, fork: str, commit: str) -> set[str]:
    """The changed files that hold one. A value that the repository had already, such as a test key, is no secret."""
    forms = forms_of(copies.all_secrets(clone, config))
    paths = [change.path for change in clone.changes(fork, commit) if change.status != "D"]
    if not (forms and paths and (suspects := clone.holding(commit, "\n".join(forms), paths))):
        return set()
    holders = {form: found for form in forms if (found := clone.holding(commit, form, suspects))}
    return {path for form, found in holders.items() if not clone.holding(fork, form) for path in found}
