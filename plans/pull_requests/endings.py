"""A pull request that has been merged or closed: its plans, tasks and record say so."""

from contextlib import suppress

from plans import runs
from plans.lifecycle import changing
from plans.merge_queue import outcomes
from plans.merge_queue.models import Entry
from plans.pull_requests import records
from plans.pull_requests.client import Client
from plans.pull_requests.models import Pull, Submission
from plans.pull_requests.replies import PullRequest
from plans.standing import Standing, State
from tasks.models import Status, stamp
from tendril.core.db.leases import Lease
from tendril.core.errors import Invalid, NotFound
from tendril.core.events import SYSTEM


def follow_merged(lease: Lease[Pull], github: Client, pr: PullRequest, submissions: list[Submission]) -> None:
    for submission in submissions:
        if submission.plan.standing == Standing.RUNNING:
            with suppress(Invalid, NotFound):  # it ended by itself just now
                runs.cancel(submission.plan, SYSTEM)
    merged_at = stamp(pr.merged_at)
    with lease.guard():
        lease.write(merged_head=pr.head.sha)
        tasks = records.lock_outside_tasks(lease.row, github, pr)
        for task in tasks:
            landed = {"merge_commit": pr.landed_commit, "merged_at": merged_at, "pr_url": task.pr_url or pr.html_url}
            records.tell(task, status=Status.MERGED, ci_fix_attempts=task.ci_fix_attempts or 0, **landed)
        for submission in submissions:
            _merge(submission, pr)
        if tasks or submissions:
            records.track(lease.row, state="merged", merged_at=merged_at)


def follow_closed(lease: Lease[Pull], github: Client, pr: PullRequest, submissions: list[Submission]) -> None:
    reason = f"The pull request {pr.html_url} was closed without being merged."
    with lease.guard():
        tasks = records.lock_outside_tasks(lease.row, github, pr)
        for task in tasks:
            records.tell(task, status=Status.BLOCKED, blocked_reason=reason, blocked_at=stamp())
        untold = [submission for submission in submissions if not submission.closed]
        for submission in untold:
            _close(submission, reason)
        if tasks or untold:
            records.track(lease.row, state="closed")


def _merge(submission: Submission, pr: PullRequest) -> None:
    with suppress(NotFound), changing(plan := submission.plan):
        if plan.standing == Standing.RUNNING or plan.standing == Standing.MERGED:
            return  # a run that is being stopped is seen to at the next look
        submitted = Submission.objects.get(pk=plan.pk).commit
        note = f"Merged as {pr.html_url}"
        if plan.commit != submitted:
            note += f" before its latest work was pushed. That work stays on the branch {plan.branch}."
        outcomes.merged(plan, pr.landed_commit, note)
        Entry.objects.filter(plan=plan).update(branch_remains=plan.commit == submitted)


def _close(submission: Submission, reason: str) -> None:
    with suppress(NotFound), changing(plan := submission.plan):
        if plan.standing == Standing.RUNNING or plan.standing == Standing.MERGED:
            return  # its run may finish, and is then told
        Submission.objects.filter(pk=plan.pk).update(closed=True)
        if plan.state == State.COMPLETED:
            retry = "release its task" if plan.task else "merge it again"
            outcomes.reject(plan, f"{reason} To go on, reopen it, or {retry}.")
