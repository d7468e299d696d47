"""A person works on a plan's branch by hand, and has the gates judge it with no agent."""

from collections.abc import Callable
from typing import Any

from plans import runs
from plans.lifecycle import announce, changing, find, require
from plans.models import Plan, RunKind
from tendril.core.errors import Invalid
from tendril.plain import some_of
from worktrees import remote_calls
from worktrees.agent_work import scrubbing
from worktrees.git.names import ORIGIN
from worktrees.models import Purpose, Worktree
from worktrees.on_request import inspection, managing
from worktrees.repositories import clones, copies
from worktrees.repositories.clones import Clone


def checkout_of(plan: Plan) -> Worktree | None:
    rows = plan.repository.worktrees.filter(branch=plan.branch, purpose=Purpose.USER)
    return rows.filter(host__in=remote_calls.hosts_in_reach()).first()


def check_out(plan: Plan, actor: str) -> Worktree:
    """A worktree of the plan's branch in which `setup` has run. Asking again gives the same one."""
    require(plan, "checkout")
    known = checkout_of(plan)
    host = known.host if known else managing.host_for(plan.repository, plan.branch)
    return managing.from_answer(remote_calls.ask_slow(host, check_out_here, plan_id=plan.pk, actor=actor))


def verify(plan: Plan, actor: str) -> Plan:
    """Take the branch as it is now through the gates. Asking again while they run changes nothing."""
    if _is_being_verified(plan):
        return plan
    require(plan, "verify")
    if worktree := checkout_of(plan):
        remote_calls.ask(worktree.host, hand_in_here, plan_id=plan.pk, path=worktree.path)
    elif not (plan.commit or plan.needs_a_merge):
        raise Invalid("NO_CHANGES", "The plan has no work to verify yet.", "Run it, or check it out and commit.")
    with changing(plan):
        if not _is_being_verified(plan):
            require(plan, "verify")
            runs.start(plan, actor, "verify", kind=RunKind.VERIFY, attempt=plan.attempts, needs_turn=False)
    return plan


@remote_calls.register_slow
def check_out_here(plan_id: str, actor: str, should_stop: Callable[[], bool]) -> dict[str, Any]:
    plan = find(plan_id)
    clone = clones.open_clone(plan.repository)
    base = clone.base(branch=plan.base)
    with managing.one_at_a_time(clone, plan.branch):
        _follow_the_remote(clone, plan.branch)
        if known := checkout_of(plan):
            return {"id": known.pk, "notes": []}
        start = clone.tip(plan.branch) or base.commit
        row = managing.make(
            clone, plan.branch, start, actor, lambda new: new.set_up(plan.branch, base.config, should_stop)
        )
    with changing(plan):
        announce(plan, "checked_out", actor, row.path)
    return {"id": row.pk, "notes": row.notes}


@remote_calls.register
def hand_in_here(plan_id: str, path: str) -> None:
    """See that the plan's branch has all that was done in its worktree."""
    plan = find(plan_id)
    clone = clones.open_clone(plan.repository)
    committed = clone.git.commit_id(f"refs/heads/{plan.branch}")
    if not committed:
        return
    if edits := clone.changes(committed, inspection.present_content(clone, plan.branch)):
        files = some_of([edit.path for edit in edits])
        detail = f"The worktree at {path} has edits that are not committed: {files}."
        raise Invalid("UNCOMMITTED_EDITS", detail, "Commit or stash them, and verify again.")
    if clone.repository.is_url:
        _push(clone, plan, committed, path)


def _is_being_verified(plan: Plan) -> bool:
    return plan.runs.live().filter(kind=RunKind.VERIFY, cancelled_by="").exists()


def _follow_the_remote(clone: Clone, branch: str) -> None:
    """In Tendril's clone of a URL, a person commits to a local branch, which agents' pushes leave behind."""
    if not clone.repository.is_url:
        return
    local, pushed = clone.git.commit_id(f"refs/heads/{branch}"), clone.tip(branch)
    if local and pushed and local != pushed and clone.is_ancestor(local, pushed):
        clone.move_branch(branch, pushed, local)


def _push(clone: Clone, plan: Plan, commit: str, path: str) -> None:
    base = clone.base(branch=plan.base)
    pushed = clone.tip(plan.branch)
    if pushed and clone.is_ancestor(commit, pushed):
        return
    if pushed and not clone.has_had(plan.branch, pushed):
        detail = f"{plan.branch} has gained commits since it was checked out at {path}."
        raise Invalid("BRANCH_MOVED", detail, f"Run `git merge {ORIGIN}/{plan.branch}` there, and verify again.")
    known = {"since": pushed or base.commit, "base": base.commit}
    scrubbed = scrubbing.scrub(clone, commit, secrets=copies.all_secrets(clone, base.config), **known)
    if scrubbed.commit != commit:
        raise scrubbing.refusal(scrubbed.paths)
    clone.publish(plan.branch, commit, pushed)
