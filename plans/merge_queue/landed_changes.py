"""What a landed plan changed in its base."""

from typing import NamedTuple

from plans.merge_queue import trailers
from plans.models import Plan
from worktrees.git.merging import Merged
from worktrees.repositories.clones import Clone


class LandedChange(NamedTuple):
    before: str
    after: str

    def redone_on(self, clone: Clone, commit: str) -> Merged:
        return clone.apply(self.before, self._as_child(clone, self.after, self.before), onto=clone.tree(commit))

    def undone_on(self, clone: Clone, commit: str) -> Merged:
        return clone.apply(self.after, self._as_child(clone, self.before, self.after), onto=clone.tree(commit))

    @staticmethod
    def _as_child(clone: Clone, commit: str, parent: str) -> str:
        """So that git takes `parent`, and nothing older or newer, for what both sides began with."""
        return clone.commit_tree(clone.tree(commit), [parent], "One change")


def find(clone: Clone, tip: str, plan: Plan) -> LandedChange | None:
    """Its landing commit if that is all its own. A pull request may be several commits, or hold several plans."""
    landings = trailers.landings_of(clone, tip, plan.pk, "")
    commits = {landed.commit for landed in landings} or {plan.landed_commit}
    if len(commits) == 1 and _holds_only(clone, only := commits.pop(), plan):
        return LandedChange(clone.git.text("rev-parse", f"{only}^"), only)
    same_tree = [plan.commit, *(landed.commit for landed in landings if landed.source == plan.commit)]
    after = next((commit for commit in same_tree if commit and clone.git.commit_id(commit)), None)
    if after and clone.git.commit_id(plan.base_commit):
        return LandedChange(plan.base_commit, after)
    return None


def _holds_only(clone: Clone, commit: str, plan: Plan) -> bool:
    shown = clone.git.text("log", "-1", "--no-show-signature", "--ignore-missing", "--format=%P%n%B", commit, "--")
    parents, _, message = shown.partition("\n")
    return len(parents.split()) == 1 and {landed.plan for landed in trailers.parse(commit, message)} == {plan.pk}
