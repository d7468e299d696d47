"""A plan's branch during a run. It only ever moves forward, so no attempt is lost."""

import re

from plans.models import Diff
from plans.running.active import ActiveRun
from plans.states import update
from tendril.core.masking import mask
from worktrees.checkouts import Checkout

MARKER = re.compile(rb"^(?:<{7}|>{7})(?: |\r?$)", re.MULTILINE)


class PlanBranch:
    def __init__(self, active: ActiveRun) -> None:
        self._active, self._clone, self._plan, self._base = active, active.clone, active.plan, active.base
        self._published = self._clone.plan_tip(self._plan.branch)
        self._has_marker_commit = False
        self.tip = self._published or self._base.commit

    def catch_up(self) -> str:
        """Bring in the present base, and return the commit that the agent starts from."""
        clone, base = self._clone, self._base
        if self.tip == base.commit or clone.is_ancestor(self.tip, base.commit):
            self._publish(base.commit)
        elif not clone.is_ancestor(base.commit, self.tip):
            merged = clone.merge_trees(self.tip, base.commit)
            merge = clone.commit_tree(merged.tree, [self.tip, base.commit], f"Merge {base.branch}")
            if merged.conflicts:
                self._active.update_plan(conflicts=sorted({*self._plan.conflicts, *merged.conflicts}))
                self._active.log.say(f"{base.branch} has moved, and conflicts in {', '.join(merged.conflicts)}.")
                self._has_marker_commit = True
                return merge
            self._publish(merge)
        return self.tip

    def keep_work(self, checkout: Checkout, secrets: tuple[str, ...] = ()) -> None:
        """Commit what the agent left, and put it on the branch."""
        clone, message = self._clone, self._message()
        worked = checkout.commit_work(message)
        if self._has_marker_commit or not clone.is_ancestor(self.tip, worked):
            # Take its result but not its history, which holds conflict markers or rewrites what is published.
            fork = clone.merge_base(worked, self._base.commit) or self.tip
            parents = [self.tip] if clone.is_ancestor(fork, self.tip) else [self.tip, fork]
            worked = clone.commit_tree(clone.tree(worked), parents, message)
        self._publish(worked)
        self.record(secrets)

    def record(self, secrets: tuple[str, ...] = ()) -> None:
        """Tell the database where the branch stands."""
        plan = self._plan
        fork = self._clone.merge_base(self.tip, self._base.commit) or self._base.commit
        if (plan.commit, plan.base_commit) == (self.tip, fork):
            return
        text = mask(self._clone.diff(fork, self.tip), secrets).replace("\0", "")
        conflicts = [path for path in plan.conflicts if self._markers(self.tip, path) > self._markers(fork, path)]
        with self._active.lease.guard():
            Diff.objects.update_or_create(plan=plan, defaults={"text": text})
            update(plan, commit=self.tip, base_commit=fork, conflicts=conflicts)

    def has_changes(self) -> bool:
        return self._clone.tree(self.tip) != self._clone.tree(self._plan.base_commit)

    def _publish(self, commit: str) -> None:
        if commit != self._published:
            self._active.lease.write()  # a worker that has lost the run must not push
            self._clone.publish(self._plan.branch, commit, self._published)
        self.tip = self._published = commit

    def _markers(self, commit: str, path: str) -> int:
        return len(MARKER.findall(self._clone.read(commit, path) or b""))

    def _message(self) -> str:
        subject = " ".join(self._plan.title.split())
        again = f"Further work, attempt {self._plan.attempts}.\n\n" if self.tip != self._base.commit else ""
        return f"{subject}\n\n{again}Tendril-Plan: {self._plan.pk}\nTendril-Agent: {self._plan.agent}\n"
