"""A plan's branch during a run. It only ever moves forward, so no attempt is lost."""

from collections.abc import Sequence
from contextlib import suppress

from plans import pauses, sizes
from plans.lifecycle import update
from plans.models import Diff, PauseKind
from plans.pull_requests import heads
from plans.running import dropped_work, signed_branch, stack_base, unpushed
from plans.running.active import ActiveRun, Ended
from plans.runs import PUSH_REFUSED
from tendril.core.errors import DomainError
from tendril.core.masking import mask
from tendril.plain import printable, some_of
from verification.protection import markers
from worktrees.agent_work import scrubbing
from worktrees.errors import BranchMoved, GitError
from worktrees.git import signing
from worktrees.git.merging import Merged
from worktrees.git.names import OWN_PREFIX
from worktrees.pool import checkouts
from worktrees.pool.checkouts import Checkout


class Refused(Ended):
    def __init__(self, branch: str, error: GitError) -> None:
        advice = "Its work is kept. Mend the cause and run the plan again, or comment and revise."
        super().__init__(PUSH_REFUSED, f"The remote refuses {branch}: {mask(error.message)}\n{advice}")


class PlanBranch:
    def __init__(self, active: ActiveRun) -> None:
        self._active, self._clone, self._plan, self._base = active, active.clone, active.plan, active.base
        self._published = self._clone.plan_tip(self._plan.branch)
        self._noted: str | None = None  # the commit that the database knows as unpushed
        self._signed = ""  # the last tip that this run has signed
        self.tip = self._published or self._base.commit

    @property
    def exists(self) -> bool:
        return self._published is not None

    def start_with(self, merged: Merged) -> None:
        """Make the plan's first commit, on the base, without an agent."""
        if merged.conflicts or merged.tree != self._clone.tree(self.tip):
            self.tip = self._clone.commit_tree(merged.tree, [self.tip], self._message())
            self._expect_conflicts(merged.conflicts, self.tip)

    def take_up_unpushed(self) -> None:
        if not (commit := unpushed.fetch(self._active)):
            return
        self._noted = commit
        if self._published:
            self.bring_in("the last turn's work", commit)
        else:
            self.tip = commit

    def catch_up(self) -> str:
        """Bring in what a lost worker left and the present base. Return the commit that the agent starts from."""
        clone, base = self._clone, self._base
        if self._active.run.workers_lost:
            self._take_over()
        self.follow_rewritten_base()
        if on_its_pull_request := heads.news_before_a_run(clone, base, self._plan, self.tip):
            self.bring_in(*on_its_pull_request)
        self.bring_in(base.branch, base.commit)
        self._note_parents()
        try:
            self.publish()
        except Refused:
            # No turn is paid for while its work could not be pushed, unless a person has asked for a change to it.
            if not (self._noted and self._plan.annotations.filter(is_open=True).exists()):
                raise
        return self.tip

    def _note_parents(self) -> None:
        """Recorded before any turn, or a later run would take what the parents did for the plan's own change."""
        stack = self._active.stack_base
        if stack.parents is None:
            return
        self._expect_conflicts(stack.conflicts, stack.commit)
        self.record(anew=bool(stack.conflicts))  # it may have resolved them before this move
        with self._active.lease.guard():
            stack_base.note_move(self._plan, stack.parents)

    def follow_rewritten_base(self) -> None:
        """What the base or a parent has dropped or rewritten would otherwise count as the plan's change."""
        clone, base, fork = self._clone, self._base, self._plan.base_commit
        if fork in ("", base.commit) or not clone.git.commit_id(fork):
            return
        if clone.is_ancestor(fork, self.tip) and not clone.is_ancestor(fork, base.commit):
            as_if_moved_on = clone.commit_tree(clone.tree(base.commit), [fork], "Rewritten base")
            merged = clone.merge_trees(self.tip, as_if_moved_on)
            drop = dropped_work.Drop(fork, self.tip, base.commit, list(map(printable, merged.conflicts)))
            if drop.conflicts and drop not in dropped_work.drops_of(self._plan):
                self._active.update_plan(drops=[*self._plan.drops, list(drop)])
            self._merge(base.branch, base.commit, merged)
            self.record()

    def keep_work(self, checkout: Checkout) -> None:
        """Commit what the agent left. It is safe from here on, but the branch moves only with `publish`."""
        self.tip = self._without_secrets(checkout.commit_work(self._message()))
        with suppress(signing.SigningFailed):  # the work is kept first; `publish` tries again, and says why not
            self._sign()
        if self.tip != checkout.tip:
            checkout.switch_to(self.tip)
        self.record()

    def publish(self) -> None:
        """Move the branch to the tip. Raises Refused if the remote will not have it."""
        if self.tip != self._published:
            try:
                self._push()
            except DomainError:
                if self._noted == self.tip and self._clone.repository.is_url:
                    unpushed.store(
                        self._active, self.tip, self._active.real_base.commit, *filter(None, [self._published])
                    )
                raise
        if self._noted:
            unpushed.forget(self._active)
            pauses.count_success(PauseKind.PUSH, self._plan.repository.name)
            self._noted = None

    def record(self, *, anew: bool = False) -> None:
        """Tell the database where the branch stands."""
        plan, fork = self._plan, self._fork()
        if (plan.commit, plan.base_commit) == (self.tip, fork) and not anew:
            return
        text = mask(self._clone.diff(fork, self.tip), self._active.secrets())
        size, conflicts = sizes.of(text), self._still_marked()
        # A binary, deleted or displaced file has no markers, so only an edit shows that the agent saw to it.
        conflicted = {path: merge for path, merge in plan.conflicted.items() if self._is_untouched(path, merge)}
        with self._active.lease.guard():
            if self.tip != self._published:
                unpushed.note(self._active, self.tip)
                self._noted = self.tip
            if not Diff.objects.filter(plan=plan).update(text=text):
                Diff.objects.create(plan=plan, text=text)
            update(plan, commit=self.tip, base_commit=fork, conflicts=conflicts, conflicted=conflicted, size=size)

    def has_changes(self) -> bool:
        return self._clone.tree(self.tip) != self._clone.tree(self._plan.base_commit)

    def bring_in(self, name: str, commit: str) -> None:
        clone = self._clone
        if clone.is_ancestor(self.tip, commit):
            self.tip = commit
        elif not clone.is_ancestor(commit, self.tip):
            self._merge(name, commit, clone.merge_trees(self.tip, commit))

    def _merge(self, name: str, commit: str, merged: Merged) -> None:
        note = f", with conflicts to resolve in {printable(', '.join(merged.conflicts))}" if merged.conflicts else ""
        self._active.log.say(f"Merging {name}, which has moved{note}.")
        merge = self._clone.commit_tree(merged.tree, [self.tip, commit], f"Merge {name}{note}")
        self._expect_conflicts(merged.conflicts, merge)
        self.tip = merge

    def _expect_conflicts(self, paths: Sequence[str], merge: str) -> None:
        if paths := list(map(printable, paths)):
            conflicted = self._plan.conflicted | dict.fromkeys(paths, merge)
            self._active.update_plan(conflicts=sorted({*self._plan.conflicts, *paths}), conflicted=conflicted)

    def _still_marked(self) -> list[str]:
        """Counted from the real base: where parents conflict, what the plan is built on has markers itself."""
        if not self._plan.conflicts:
            return []
        fork = self._clone.fork_point(self.tip, self._active.real_base.commit)
        marked = markers.added(self._clone, fork, self.tip)
        return sorted(set(self._plan.conflicts).intersection(map(printable, marked)))

    def _is_untouched(self, path: str, merge: str) -> bool:
        clone = self._clone
        if not clone.git.commit_id(merge) or not clone.is_ancestor(merge, self.tip):  # a person has redone the branch
            return False
        return all(printable(change.path) != path for change in clone.changes(merge, self.tip))

    def _take_over(self) -> None:
        """The lost worker may be frozen in the middle of a push. Any move of the branch makes git refuse that push."""
        clone, branch = self._clone, self._plan.branch
        left = checkouts.left_behind(clone, branch)
        start = self._without_secrets(left) if left and clone.is_ancestor(self.tip, left) else self.tip
        try:
            taken = clone.commit_tree(clone.tree(start), [start], "Take over from a lost worker")
            self._move_to(signing.for_plan_branch(clone, taken, self._base.commit, self._plan.base_commit))
        except BranchMoved:
            if (tip := clone.plan_tip(branch)) == self._published:
                raise
            self._published, self.tip = tip, tip or self._base.commit  # its push got there first
            self._take_over()

    def _without_secrets(self, commit: str) -> str:
        known = {"since": self.tip, "base": self._base.commit}
        scrubbed = scrubbing.scrub(self._clone, commit, secrets=self._active.secrets(), **known)
        if scrubbed.commit != commit:
            where = some_of(scrubbed.paths) or "a commit message"
            self._active.log.say(f"Took a secret value out of {where}, in every commit, before anything was pushed.")
        return scrubbed.commit

    def _sign(self) -> bool:
        """Tell whether that gave the tip a new id."""
        known = (self._base.commit, self._plan.base_commit, self._published or "", self._signed)
        if not (new_ids := signed_branch.sign(self._clone, self.tip, *known)):
            return False
        self.tip = self._signed = new_ids[self.tip]
        if conflicted := {path: new_ids.get(merge, merge) for path, merge in self._plan.conflicted.items()}:
            self._active.update_plan(conflicted=conflicted)
        return True

    def _push(self) -> None:
        if self._sign():
            self.record()
        try:
            self._move_to(self.tip)
        except Refused:
            if not self._noted:
                raise
            # A rule may be about a message of the agent's, or about a file that a later commit removed.
            self._move_to(signing.for_plan_branch(self._clone, self._squashed()))
            self._active.log.say("The remote refused the separate commits, so they were pushed as one.")

    def _squashed(self) -> str:
        clone, fork = self._clone, self._fork()
        parents = [self._published] if self._published else []
        if not parents or not clone.is_ancestor(fork, parents[0]):
            parents.append(fork)
        return clone.commit_tree(clone.tree(self.tip), parents, self._message())

    def _move_to(self, commit: str) -> None:
        branch = self._plan.branch
        try:
            self._clone.publish(branch, commit, self._published)
        except GitError as error:
            if self._clone.tip(blocker := OWN_PREFIX.rstrip("/")):
                detail = f"Git allows no {OWN_PREFIX}... branch beside the branch named {blocker}."
                raise Ended("BRANCH_IN_THE_WAY", f"{detail} Rename that one, and run the plan again.") from None
            if error.is_refusal:
                raise Refused(branch, error) from None
            raise
        self.tip = self._published = commit

    def _fork(self) -> str:
        return self._clone.fork_point(self.tip, self._base.commit)

    def _message(self) -> str:
        subject = " ".join(self._plan.title.split())
        again = f"Further work, attempt {self._plan.attempts}.\n\n" if self.tip != self._base.commit else ""
        return f"{subject}\n\n{again}Tendril-Plan: {self._plan.pk}\nTendril-Agent: {self._plan.agent}\n"
