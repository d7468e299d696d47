"""A pull request that has been merged or closed: its plans, tasks and record say so."""

from contextlib import suppress

from plans import editing, runs
from plans.dispatch.models import Assignment
from plans.forges.facts import PullRequest
from plans.forges.interface import Forge
from plans.lifecycle import allows, changing
from plans.merge_queue import outcomes
from plans.merge_queue.models import Entry
from plans.pull_requests import carrying, opening, records
from plans.pull_requests.models import Pull, Submission
from plans.standing import Standing, State, Waiting
from tasks.models import Status, stamp
from tendril.core.db.leases import Lease
from tendril.core.errors import Invalid, NotFound
from tendril.core.events import SYSTEM


def follow_merged(lease: Lease[Pull], forge: Forge, pr: PullRequest, submissions: list[Submission]) -> None:
    if carrying.is_merged_into_a_stack(pr, submissions):
        _follow_merged_into_a_stack(lease, forge, pr, submissions)
        return
    # They land in the same transaction, or they would be moved onto a base that has their change already.
    landing = [*submissions, *carrying.carried_by(forge, pr, submissions)]
    _stop_runs(landing)
    merged_at = stamp(pr.merged_at)
    with lease.guard():
        lease.write(merged_head=pr.head_commit)
        tasks = records.lock_outside_tasks(lease.row, forge, pr)
        for task in tasks:
            landed = {"merge_commit": pr.landed_commit, "merged_at": merged_at, "pr_url": task.pr_url or pr.url}
            records.tell(task, status=Status.MERGED, ci_fix_attempts=task.ci_fix_attempts or 0, **landed)
        for submission in landing:
            _merge(submission, pr)
        # The forge may have retargeted or closed these.
        Pull.objects.filter(repository=lease.row.repository, submissions__target=pr.head).look_now()
        if tasks or submissions:
            records.track(lease.row, state="merged", merged_at=merged_at)


def follow_closed(lease: Lease[Pull], forge: Forge, pr: PullRequest, submissions: list[Submission]) -> None:
    if lease.row.set_aside or _has_lost_its_base(forge, pr, submissions):
        _set_aside(lease, submissions)
        return
    reason = f"The pull request {pr.url} was closed without being merged."
    with lease.guard():
        tasks = records.lock_outside_tasks(lease.row, forge, pr)
        for task in tasks:
            records.tell(task, status=Status.BLOCKED, blocked_reason=reason, blocked_at=stamp())
        untold = [submission for submission in submissions if not submission.closed]
        for submission in untold:
            _close(submission, forge.site.kind, reason)
        if tasks or untold:
            records.track(lease.row, state="closed")


def _follow_merged_into_a_stack(
    lease: Lease[Pull], forge: Forge, pr: PullRequest, submissions: list[Submission]
) -> None:
    carrying.note_merge(lease, pr)
    carrier = carrying.carrier_of(forge, pr, submissions[0].plan)
    if not carrier:
        _set_aside(lease, submissions)
    elif not carrier.pr.merged_at:
        if lease.row.set_aside:  # Tendril was about to close it
            lease.write(set_aside=False)
        carrying.follow_carried(lease, forge, carrier, submissions)
    elif carrier.submission.plan.standing == Standing.MERGED:  # otherwise the carrier's own look lands both
        _stop_runs(submissions)
        with lease.guard():
            for submission in submissions:
                _merge(submission, carrier.pr)


def _has_lost_its_base(forge: Forge, pr: PullRequest, submissions: list[Submission]) -> bool:
    """A forge may itself close a pull request whose base branch is deleted."""
    open_until_now = (each for each in submissions if not each.closed and each.plan.waiting != Waiting.TURNED_DOWN)
    if not any(each.is_aimed_at_a_stack(pr.base) for each in open_until_now):
        return False
    return not forge.tip(pr.base)


def _set_aside(lease: Lease[Pull], submissions: list[Submission]) -> None:
    """Its plans go back to the merge queue, which reopens or replaces it as soon as it can."""
    with lease.guard():
        lease.write(set_aside=True)
        if not lease.row.merged_head:
            records.track(lease.row, state="closed")
        for submission in submissions:
            with suppress(NotFound), changing(plan := submission.plan):
                if not Submission.objects.filter(pk=plan.pk, pull=lease.row, submitted_at=submission.submitted_at):
                    continue  # the merge queue has seen to it since this look began
                if Assignment.objects.filter(plan=plan, withdrawn=False).exists():
                    opening.submit_again(plan)
                elif plan.standing == Standing.PR_OPEN:
                    outcomes.reject(plan, f"{lease.row} ended without landing. To go on, merge the plan again.")


def _stop_runs(submissions: list[Submission]) -> None:
    for submission in submissions:
        if submission.plan.standing == Standing.RUNNING:
            with suppress(Invalid, NotFound):  # it ended by itself just now
                runs.cancel(submission.plan, SYSTEM)


def _merge(submission: Submission, pr: PullRequest) -> None:
    with suppress(NotFound), changing(plan := submission.plan):
        if plan.standing in (Standing.RUNNING, Standing.MERGED):
            return  # a run that is being stopped is seen to at the next look
        submitted = Submission.objects.get(pk=plan.pk).commit
        note = f"Merged as {pr.url}"
        if plan.commit != submitted:
            note += f" before its latest work was pushed. That work stays on the branch {plan.branch}."
        outcomes.merged(plan, pr.landed_commit, note)
        Entry.objects.filter(plan=plan).update(branch_remains=plan.commit == submitted)


def _close(submission: Submission, actor: str, reason: str) -> None:
    with suppress(NotFound), changing(plan := submission.plan):
        if plan.standing in (Standing.RUNNING, Standing.MERGED):
            return  # its run may finish, and is then told
        Submission.objects.filter(pk=plan.pk).update(closed=True)
        retry = "release its task" if plan.task else "merge it again"
        reason = f"{reason} To go on, reopen it, or {retry}."
        if plan.child_links.exists() and allows(plan, "reject"):
            editing.reject(plan, actor, reason)  # a person's rejection, so the work that is built on it stops
        elif plan.state == State.COMPLETED and plan.waiting != Waiting.TURNED_DOWN:
            outcomes.reject(plan, reason)
