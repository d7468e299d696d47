"""Running the gates on request. The verdict that a plan's state rests on is left as it is."""

import time
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.db.models import QuerySet

from plans.models import Check, Plan
from tendril.core import connections, lanes, leases
from tendril.core.errors import DomainError, Invalid, Unavailable
from tendril.core.lanes import Lane
from tendril.core.models import Worker
from verification import selection, verify
from worktrees import clones, repositories
from worktrees.errors import Stopped
from worktrees.models import Worktree

SLOTS = 2
PATIENCE_SECONDS = 10  # for a worker to show itself


def check(plan: Plan, suite: str) -> dict[str, Any]:
    """Have a worker run the gates on the plan's present content, and wait for the result."""
    selection.choose_gates(repositories.known_config(plan.repository), ("strict",), suite)
    holder = Worktree.objects.filter(repository=plan.repository, branch=plan.branch).first()
    request = plan.checks.create(suite=suite, host=holder.host if holder else "")
    try:
        lane.wake(request.host or None)
        answer = _await_answer(request)
    finally:
        Check.objects.filter(pk=request.pk).delete()
    if refusal := answer.get("refusal"):
        raise (Unavailable if answer["unavailable"] else Invalid)(*refusal)
    return answer


def _await_answer(request: Check) -> dict[str, Any]:
    started = time.monotonic()
    workers = Worker.objects.alive().filter(**{"host": request.host} if request.host else {})
    while answers := list(Check.objects.filter(pk=request.pk).values_list("answer", flat=True)):
        if answers[0] is not None:
            return answers[0]
        waited = time.monotonic() - started
        if waited > PATIENCE_SECONDS and not workers.exists():
            where = f" on {request.host}, which has the plan's worktree" if request.host else ""
            raise Unavailable("NO_WORKER", f"No worker is running{where}.", "Start one with `tendril worker`.")
        connections.rest(min(0.02 + waited / 10, 0.5))
    raise Invalid("PLAN_DELETED", "The plan was deleted while its gates ran.", "Create a new plan.")


def _waiting() -> QuerySet[Check]:
    here = Check.objects.filter(leases.FREE, answer__isnull=True, host__in=("", settings.TENDRIL_HOST))
    return here.order_by("id")


def _answer_next() -> bool:
    if not (lease := leases.take(_waiting())):
        return False
    with lease:
        try:
            lease.write(answer=_run_gates(lease.row, lambda: lease.lost or lanes.stopping.is_set()))
        except Stopped:
            pass  # the next worker starts it afresh
        except DomainError as error:
            lease.write(answer={"refusal": [error.code, error.detail, error.hint], "unavailable": error.status >= 500})
        except OSError as error:
            lease.write(
                answer={"refusal": ["SYSTEM_ERROR", str(error), "Mend the worker's machine."], "unavailable": True}
            )
    return True


def _run_gates(request: Check, should_stop: Callable[[], bool]) -> dict[str, Any]:
    plan = request.plan
    clone = clones.open_clone(plan.repository)
    base = clone.base()
    if plan.landed_commit:
        commit = plan.landed_commit
    elif request.host or clone.plan_tip(plan.branch):
        commit = clone.present_content(plan.branch)
        # Its own commit may be on the base by now, merged by hand.
        fork = plan.base_commit if commit == plan.commit else clone.merge_base(commit, base.commit) or base.commit
        if clone.tree(commit) == clone.tree(fork):
            raise Invalid("NO_CHANGES", f"{plan.branch} does not differ from {base.branch}.", "Run the plan again.")
    else:
        raise Invalid("NO_CHANGES", "The plan has no work to verify yet.", "Approve it and run it first.")
    options: dict[str, Any] = {"subject": plan.pk, "attempt": plan.attempts, "should_stop": should_stop}
    report = verify.verify(clone, commit, base, profiles=("strict",), suite=request.suite, trigger="manual", **options)
    return report.as_result()


lane = Lane("checks", slots=SLOTS, work_one=_answer_next, waiting=lambda: _waiting().count())
