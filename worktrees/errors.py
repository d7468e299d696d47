import re
from collections.abc import Sequence

from tendril.core.errors import Conflict, DomainError, Unavailable

REMOTE_COMMANDS = ("clone", "fetch", "push", "ls-remote", "lfs")
# What git and the common servers say of a push that a hook, a rule or a lack of rights has turned down.
_REFUSAL = re.compile(
    r"^\[remote rejected\]|(returned error:|HTTP) 4(?!08|29)\d\d|authentication failed|could not read Username"
    r"|permission.* denied|denied by|access (denied|not granted)|not allowed to push|read.only",
    re.IGNORECASE,
)


class Temporary(Unavailable):
    """Trouble with the repository that is no plan's fault. Work waits for it to pass, and does not fail."""


class GitError(Unavailable):
    def __init__(self, command: str, message: str) -> None:
        super().__init__("GIT_FAILED", f"git {command} failed: {message}", "Mend what git reports, and try again.")
        self.command, self.message = command, message

    @property
    def is_refusal(self) -> bool:
        """The remote was reached, and turned the push down."""
        return self.command in ("push", "lfs") and bool(_REFUSAL.search(self.message))

    @property
    def is_outage(self) -> bool:
        return self.command in REMOTE_COMMANDS and not self.is_refusal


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
