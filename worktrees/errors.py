from collections.abc import Sequence

from tendril.core.errors import Conflict, DomainError, Unavailable


class GitError(Unavailable):
    def __init__(self, command: str, message: str) -> None:
        super().__init__("GIT_FAILED", f"git {command} failed: {message}", "Mend what git reports, and try again.")
        self.message = message

    @property
    def is_refusal(self) -> bool:
        """The remote was reached, and a hook or a rule of its own turned the push down."""
        return self.message.startswith("[remote rejected]")


class BranchMoved(Conflict):
    def __init__(self, branch: str) -> None:
        super().__init__("BRANCH_MOVED", f"Somebody else has changed the branch {branch}.", "Try again from its tip.")


class EditsInTheWay(Conflict):
    def __init__(self, checkout: object, paths: Sequence[str] = (), reason: str = "") -> None:
        self.paths = list(paths)
        reason = reason or f"local edits are in the way: {', '.join(self.paths[:20])}"
        detail = f"The checkout {checkout} cannot be fast-forwarded: {reason}."
        super().__init__("EDITS_IN_THE_WAY", detail, "Commit, stash or move your work there.")


class SetupFailed(DomainError):
    def __init__(self, problem: str, output: str = "") -> None:
        self.output = output
        detail = f"{problem}\n{output[-4000:]}".strip()
        super().__init__("SETUP_FAILED", detail, "Check `setup` and `copy` in .tendril.toml.")


class Stopped(Exception):
    """The caller's `should_stop` said so."""
