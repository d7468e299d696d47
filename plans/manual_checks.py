"""Running the gates on request. The verdict that a plan's state rests on is left as it is."""

from collections.abc import Callable
from typing import Any

from plans import configs
from plans.lifecycle import find
from plans.models import Plan
from tendril.core.errors import Invalid
from verification import verify
from verification.gates import selection
from worktrees import remote_calls
from worktrees.on_request import inspection, managing
from worktrees.repositories import clones


def check(plan: Plan, suite: str) -> dict[str, Any]:
    """Have a worker run the gates on the plan's present content, and wait for the result."""
    selection.choose_gates(configs.known(plan.repository, plan.base), ("strict",), suite)
    host = managing.host_having(plan.repository, plan.branch) or remote_calls.ANY_WORKER
    return remote_calls.ask_slow(host, check_here, plan_id=plan.pk, suite=suite, has_worktree=bool(host))


@remote_calls.register_slow
def check_here(plan_id: str, suite: str, has_worktree: bool, should_stop: Callable[[], bool]) -> dict[str, Any]:
    plan = find(plan_id)
    clone = clones.open_clone(plan.repository)
    base = clone.base(branch=plan.base)
    if plan.landed_commit:
        commit = plan.landed_commit
    elif has_worktree or clone.plan_tip(plan.branch):
        commit = inspection.present_content(clone, plan.branch)
        # Its own commit may be on the base by now, merged by hand.
        fork = plan.base_commit if commit == plan.commit else clone.fork_point(commit, base.commit)
        if clone.tree(commit) == clone.tree(fork):
            raise Invalid("NO_CHANGES", f"{plan.branch} does not differ from {base.branch}.", "Run the plan again.")
    else:
        raise Invalid("NO_CHANGES", "The plan has no work to verify yet.", "Approve it and run it first.")
    options: dict[str, Any] = {"subject": plan.pk, "attempt": plan.attempts, "should_stop": should_stop}
    report = verify.verify(clone, commit, base, profiles=("strict",), suite=suite, trigger="manual", **options)
    return report.as_result()
