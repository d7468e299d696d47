"""A pull request's branch. It gets one commit for each verified revision, and only ever moves forward.

The plan's own history stays off it, since that may hold conflict markers and whatever the agent wrote as messages.
Each commit's trailer names the plan's commit that it stands for, which is all that ties the two together.
"""

from plans.merge_queue import lookups
from plans.merge_queue.batch_commits import SOURCE_TRAILER
from plans.models import Plan
from plans.pull_requests import naming
from plans.pull_requests.models import Pull
from worktrees.repositories.bases import Base
from worktrees.repositories.clones import Clone


class Head:
    """The branch as the remote has it now."""

    def __init__(self, clone: Clone, base: Base, name: str) -> None:
        assert base.remote
        self.name, self._clone, self._base, self._remote = name, clone, base, base.remote
        self.tip = clone.fetch_branch(base.remote, name)

    def news_for(self, commit: str) -> str | None:
        """What to merge into a plan's `commit`, so that it holds all that others have put on the branch."""
        clone, tip = self._clone, self.tip
        if not tip or clone.is_ancestor(tip, commit) or clone.is_ancestor(tip, self._base.commit):
            return None
        if Pull.objects.filter(repository=clone.repository, merged_head=tip).exists():
            return None  # squashed into the base, and left behind
        if not (source := self._last_source(tip, commit)):
            return tip
        if clone.tree(source) == clone.tree(tip):
            return None
        # Without this parent, git would take the plan's change for one that both sides made, and find conflicts.
        return clone.commit_tree(clone.tree(tip), [tip, source], f"Take up {self.name}")

    def advance(self, commit: str, message: str) -> str:
        """Give the branch the tree of `commit`, for which it must have no news. Return its tip."""
        clone, tree = self._clone, self._clone.tree(commit)
        fork = clone.merge_base(commit, self._base.commit) or self._base.commit
        parents = [self.tip] if self.tip else []
        if not self.tip or not clone.is_ancestor(fork, self.tip):
            parents.append(fork)
        elif clone.tree(self.tip) == tree:
            return self.tip
        new = clone.commit_tree(tree, parents, message)
        clone.push(self._remote, self.name, new, self.tip)
        return new

    def unpushed_in(self, commit: str) -> str | None:
        """The newest commit of the user's own base that `commit` builds on, if the remote does not have it."""
        local = self._clone.tip(self._base.branch)
        shared = local and self._clone.merge_base(local, commit)
        published = filter(None, (self._base.commit, self.tip))
        return shared if shared and not any(self._clone.is_ancestor(shared, tip) for tip in published) else None

    def _last_source(self, tip: str, commit: str) -> str | None:
        sources = lookups.trailers(self._clone, self._base.commit, tip, SOURCE_TRAILER)
        own = self._clone.git.text("rev-list", "--topo-order", commit, f"^{self._base.commit}", "--").split()
        return next((source for source in own if source in sources), None)


def news_before_a_run(clone: Clone, base: Base, plan: Plan, tip: str) -> tuple[str, str] | None:
    if base.config.land != "pr":
        return None
    head = Head(clone, base, naming.head_for(clone, base, plan))
    return (head.name, news) if (news := head.news_for(tip)) else None
