"""A plan's branch during a run. It only ever moves forward, so no attempt is lost."""

import re
from collections.abc import Callable

from plans.models import Diff, Plan
from plans.running.active import ActiveRun, Ended
from plans.states import update
from tendril.core.masking import mask
from worktrees import checkouts, copies
from worktrees.checkouts import Checkout
from worktrees.clones import Base, Clone, Merged
from worktrees.errors import BranchMoved, GitError
from worktrees.names import OWN_PREFIX

MARKER = re.compile(rb"^(?:<{7}|>{7})(?: |\r?$)", re.MULTILINE)

# Other work that a plan must build on, as (name, commit), given its tip. Pull requests supply it.
companions: list[Callable[[Clone, Base, Plan, str], tuple[str, str] | None]] = []


class PlanBranch:
    def __init__(self, active: ActiveRun) -> None:
        self._active, self._clone, self._plan, self._base = active, active.clone, active.plan, active.base
        self._published = self._clone.plan_tip(self._plan.branch)
        self.tip = self._published or self._base.commit

    def catch_up(self) -> str:
        """Bring in what a lost worker left and the present base. Return the commit that the agent starts from."""
        clone, base = self._clone, self._base
        if self._active.run.workers_lost:
            self._take_over()
        self.follow_rewritten_base()
        for companion in companions:
            if other := companion(clone, base, self._plan, self.tip):
                self._bring_in(*other)
        self._bring_in(base.branch, base.commit)
        return self.tip

    def follow_rewritten_base(self) -> None:
        """After an amend, reset or rebase of the base, what it dropped would otherwise count as the plan's change."""
        clone, base, fork = self._clone, self._base, self._plan.base_commit
        if fork in ("", base.commit) or not clone.git.commit_id(fork):
            return
        if clone.is_ancestor(fork, self.tip) and not clone.is_ancestor(fork, base.commit):
            as_if_moved_on = clone.commit_tree(clone.tree(base.commit), [fork], "Rewritten base")
            self._merge(base.branch, base.commit, clone.merge_trees(self.tip, as_if_moved_on))
            self.record()

    def keep_work(self, checkout: Checkout) -> None:
        """Commit what the agent left, and put it on the branch."""
        self._publish(checkout.commit_work(self._message()))
        self.record()

    def record(self) -> None:
        """Tell the database where the branch stands."""
        plan = self._plan
        fork = self._clone.merge_base(self.tip, self._base.commit) or self._base.commit
        if (plan.commit, plan.base_commit) == (self.tip, fork):
            return
        text = mask(self._clone.diff(fork, self.tip), copies.secrets(self._clone, self._base.config))
        conflicts = [path for path in plan.conflicts if self._markers(self.tip, path) > self._markers(fork, path)]
        # A binary, deleted or displaced file has no markers, so only an edit shows that the agent saw to it.
        conflicted = {path: merge for path, merge in plan.conflicted.items() if self._is_untouched(path, merge)}
        with self._active.lease.guard():
            Diff.objects.update_or_create(plan=plan, defaults={"text": text})
            update(plan, commit=self.tip, base_commit=fork, conflicts=conflicts, conflicted=conflicted)

    def has_changes(self) -> bool:
        return self._clone.tree(self.tip) != self._clone.tree(self._plan.base_commit)

    def _bring_in(self, name: str, commit: str) -> None:
        clone = self._clone
        if clone.is_ancestor(self.tip, commit):
            self._publish(commit)
        elif not clone.is_ancestor(commit, self.tip):
            self._merge(name, commit, clone.merge_trees(self.tip, commit))

    def _merge(self, name: str, commit: str, merged: Merged) -> None:
        note = f", with conflicts to resolve in {', '.join(merged.conflicts)}" if merged.conflicts else ""
        self._active.log.say(f"Merging {name}, which has moved{note}.")
        merge = self._clone.commit_tree(merged.tree, [self.tip, commit], f"Merge {name}{note}")
        self._active.update_plan(
            conflicts=sorted({*self._plan.conflicts, *merged.conflicts}),
            conflicted=self._plan.conflicted | dict.fromkeys(merged.conflicts, merge),
        )
        self._publish(merge)

    def _is_untouched(self, path: str, merge: str) -> bool:
        clone = self._clone
        if not clone.git.commit_id(merge) or not clone.is_ancestor(merge, self.tip):  # a person has redone the branch
            return False
        return all(change.path != path for change in clone.changes(merge, self.tip))

    def _take_over(self) -> None:
        """The lost worker may be frozen in the middle of a push. Any move of the branch makes git refuse that push."""
        clone, branch = self._clone, self._plan.branch
        left = checkouts.left_behind(clone, branch)
        start = left if left and clone.is_ancestor(self.tip, left) else self.tip
        try:
            self._publish(clone.commit_tree(clone.tree(start), [start], "Take over from a lost worker"))
        except BranchMoved:
            if (tip := clone.plan_tip(branch)) == self._published:
                raise
            self._published, self.tip = tip, tip or self._base.commit  # its push got there first
            self._take_over()

    def _publish(self, commit: str) -> None:
        if commit != self._published:
            try:
                self._clone.publish(self._plan.branch, commit, self._published)
            except GitError:
                if not self._clone.tip(blocker := OWN_PREFIX.rstrip("/")):
                    raise
                detail = f"Git allows no {OWN_PREFIX}... branch beside the branch named {blocker}."
                raise Ended("BRANCH_IN_THE_WAY", f"{detail} Rename that one, and run the plan again.") from None
        self.tip = self._published = commit

    def _markers(self, commit: str, path: str) -> int:
        return len(MARKER.findall(self._clone.read(commit, path) or b""))

    def _message(self) -> str:
        subject = " ".join(self._plan.title.split())
        again = f"Further work, attempt {self._plan.attempts}.\n\n" if self.tip != self._base.commit else ""
        return f"{subject}\n\n{again}Tendril-Plan: {self._plan.pk}\nTendril-Agent: {self._plan.agent}\n"
