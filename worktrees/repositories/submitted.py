"""Finding the branch that somebody has submitted. It is only ever read."""

from tendril.core.errors import Invalid
from worktrees.git.names import ORIGIN
from worktrees.models import Repository
from worktrees.repositories.clones import Clone


def tip(clone: Clone, branch: str) -> str | None:
    """The local branch of that name, or else the remote's, which may also be spelt as `origin/NAME`."""
    if not clone.repository.is_url and (local := clone.tip(branch)):
        return local
    remote, _, name = branch.partition("/")
    if not (name and clone.remote_url(remote)):
        remote, name = clone.repository.config.get("remote") or ORIGIN, branch
    return clone.fetch_branch(remote, name) if clone.remote_url(remote) else None


def unknown(repository: Repository, branch: str) -> Invalid:
    hint = "Push it first." if repository.is_url else "`git branch --all` lists them."
    return Invalid("UNKNOWN_REF", f"{repository.name} has no branch named {branch}.", hint)


def is_known(clone: Clone, branch: str) -> bool:
    """Whether this host has seen such a branch, here or on a remote. It asks no remote."""
    return bool(clone.git.text("for-each-ref", "--count=1", f"refs/heads/{branch}", f"refs/remotes/*/{branch}"))
