"""A pull request's branch. It gets one commit for each verified revision, and only ever moves forward.

The plan's own history stays off it, since that may hold conflict markers and whatever the agent wrote as messages.
Each commit's trailer names the plan's commit that it stands for, which is all that ties the two together.
"""

from plans.merge_queue import lookups, trailers
from plans.models import Plan
from plans.pull_requests import naming
from plans.pull_requests.models import Pull, Submission
from plans.pull_requests.targets import Target
from tendril.core.errors import Invalid
from worktrees.git import signing
from worktrees.repositories.bases import Base
from worktrees.repositories.clones import Clone

# On a commit for a parent's branch. It may be taken out of that again, so it must never pass for a landing.
STACKED_SOURCE_TRAILER = "Tendril-Stacked-Source"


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
        if Pull.objects.filter(repository=clone.repository, merged_head=tip, set_aside=False).exists():
            return None  # squashed into the base, and left behind
        source = self._last_source(tip, commit)
        if source and clone.tree(source) == clone.tree(tip):
            return None
        tree = self._without_descendants(clone.tree(tip), self.name, clone.tree(source or commit))
        if not source:
            return tip if tree == clone.tree(tip) else clone.commit_tree(tree, [tip], f"Take up {self.name}")
        if clone.tree(source) == tree:
            return None
        # Without this parent, git would take the plan's change for one that both sides made, and find conflicts.
        return clone.commit_tree(tree, [tip, source], f"Take up {self.name}")

    def advance(self, commit: str, message: str, target: Target) -> str:
        """Give the branch the tree of `commit`, for which it must have no news. Return its tip."""
        clone, tree = self._clone, self._clone.tree(commit)
        if target.branch != self._base.branch:
            message = message.replace(f"\n{trailers.SOURCE}: ", f"\n{STACKED_SOURCE_TRAILER}: ")
        carried = Submission.objects.unlanded(clone.repository).carried().filter(target=self.name)
        parents = [self.tip] if self.tip else []
        if not self.tip or not clone.is_ancestor(target.fork, self.tip):
            parents = self._joined_with(target, tree)
        elif clone.tree(self.tip) == tree and not carried.exists():  # only a push ends the carrying
            return self.tip
        new = signing.signed(clone, clone.commit_tree(tree, parents, message))
        clone.push(self._remote, self.name, new, self.tip)
        return new

    def _joined_with(self, target: Target, tree: str) -> list[str]:
        """The next commit's parents. A forge's rebase drops merge commits, so a merge must not also hold a revision.

        One that resolves a conflict may, since the rebase then meets that conflict and is refused.
        """
        if not self.tip:
            return [target.fork]
        clone, parents = self._clone, [self.tip, target.fork]
        merged = clone.merge_trees(*parents)
        if merged.conflicts or merged.tree == tree:
            return parents
        return [signing.signed(clone, clone.commit_tree(merged.tree, parents, f"Merge {target.branch}"))]

    def unpushed_in(self, commit: str) -> str | None:
        """The newest commit of the user's own base that `commit` builds on, if the remote does not have it."""
        local = self._clone.tip(self._base.branch)
        shared = local and self._clone.merge_base(local, commit)
        return shared if shared and not self.is_published(shared) else None

    def is_published(self, commit: str) -> bool:
        return any(self._clone.is_ancestor(commit, tip) for tip in filter(None, (self._base.commit, self.tip)))

    def _without_descendants(self, tree: str, head: str, own_tree: str) -> str:
        """Undo the changes of plans whose pull requests were merged into the branch, which are not this plan's.

        Git is asked as well as the rows, since such a merge may not have been noticed yet.
        """
        clone = self._clone
        for above in Submission.objects.unlanded(clone.repository).filter(target=head).select_related("plan"):
            tree = self._without_descendants(tree, above.head, own_tree)
            versions = [(above.plan.base_commit, above.plan.commit), (above.fork, above.commit)]
            versions = [change for change in versions if change[1] and clone.git.commit_id(change[1])]
            held = [change for change in versions if self._holds(tree, *change)]
            if not held and above.is_carried:  # somebody has edited it since
                held = versions[-1:]
            if not held or self._holds(own_tree, *held[0]):
                continue
            fork, commit = held[0]
            undone = clone.apply(commit, clone.commit_tree(clone.tree(fork), [commit], "Undo"), onto=tree)
            if undone.conflicts:
                detail = f"The plan {above.plan.slug} was merged into {self.name} with edits, and cannot be told apart."
                hint = f"Merge the pull request of {self.name} as it is, or revert that merge."
                raise Invalid("CHILD_IN_BRANCH", detail, hint)
            tree = undone.tree
        return tree

    def _holds(self, tree: str, fork: str, commit: str) -> bool:
        applied = self._clone.apply(fork, commit, onto=tree)
        return applied.tree == tree and not applied.conflicts

    def _last_source(self, tip: str, commit: str) -> str | None:
        sources = lookups.trailers(self._clone, self._base.commit, tip, trailers.SOURCE)
        sources |= lookups.trailers(self._clone, self._base.commit, tip, STACKED_SOURCE_TRAILER)
        own = self._clone.git.text("rev-list", "--topo-order", commit, f"^{self._base.commit}", "--").split()
        return next((source for source in own if source in sources), None)


def news_before_a_run(clone: Clone, base: Base, plan: Plan, tip: str) -> tuple[str, str] | None:
    if base.config.land != "pr":
        return None
    head = Head(clone, base, naming.head_for(clone, base, plan))
    return (head.name, news) if (news := head.news_for(tip)) else None
