"""What git says of a pull request's commits, where the forge's word is not enough."""

from plans.forges.facts import PullRequest
from plans.forges.interface import Forge
from worktrees.git.names import ORIGIN
from worktrees.models import Repository
from worktrees.repositories.clones import Clone, open_clone


def conflicts(repository: Repository, forge: Forge, pr: PullRequest) -> bool:
    if not pr.may_conflict or not (base := forge.tip(pr.base)):
        return False
    clone = open_clone(repository)
    if not _has(clone, pr.head_commit, pr.head) or not _has(clone, base, pr.base):
        return False
    return bool(clone.merge_trees(pr.head_commit, base).conflicts)


def tree_of(repository: Repository, commit: str, branch: str) -> str | None:
    """None if the commit is neither here nor on the remote's `branch`."""
    clone = open_clone(repository)
    return clone.tree(commit) if _has(clone, commit, branch) else None


def _has(clone: Clone, commit: str, branch: str) -> bool:
    if not commit:
        return False
    if not clone.git.commit_id(commit):
        clone.fetch_branch(clone.base(fetch=False).remote or ORIGIN, branch)  # reading the base also signs git in
    return bool(clone.git.commit_id(commit))
