"""Tendril closes a pull request that must not be merged: it was given up, or it would bring a parent's work."""

from plans import stacks
from plans.allowances import task_of
from plans.forges.facts import PullRequest
from plans.forges.interface import Forge
from plans.intake.trust import FROM_ISSUES
from plans.pull_requests import comments
from plans.pull_requests.models import Pull, Submission
from plans.standing import Waiting
from tasks.models import Status, Task
from tendril.core.db.leases import Lease


def close_if_unfit(lease: Lease[Pull], forge: Forge, pr: PullRequest, submissions: list[Submission]) -> PullRequest:
    """Return the open pull request as it is afterwards."""
    # One that a person has reopened is still marked as closed.
    if rejected := next((each.plan for each in submissions if not each.closed and is_given_up(each)), None):
        lease.write(set_aside=False)
        comments.say_once(forge, pr.number, "Its plan was given up in Tendril, so this is closed.", rejected.detail)
    elif cancelling := _new_cancelling(lease.row, submissions):
        comments.say_once(forge, pr.number, "The task of its issue was cancelled, so this is closed.")
        closed = forge.edit_pull(pr.number, is_open=False)
        lease.write(set_aside=False, handled=[*lease.row.handled, cancelling])  # so that a person may reopen it
        return closed
    elif _is_misdirected(lease.row, pr):
        lease.write(set_aside=True)
        sentence = (
            "The base of this pull request has changed, so merging it would also merge the work that it is built on. "
            "Tendril has closed it, and reopens it once it shows only its own change."
        )
        comments.say_once(forge, pr.number, sentence)
    else:
        if lease.row.set_aside:
            lease.write(set_aside=False)
        return pr
    return forge.edit_pull(pr.number, is_open=False)


def is_given_up(submission: Submission) -> bool:
    """One whose run was still stopping when its stack was redone or cancelled has only lost its parents."""
    plan = submission.plan
    if plan.waiting == Waiting.TURNED_DOWN:
        return True
    return submission.is_stacked and stacks.is_abandoned(plan) and not plan.parent_links.exists()


def cancelled_issue_task(submission: Submission) -> Task | None:
    task = task_of(submission.plan)
    return task if task and task.source in FROM_ISSUES and task.status == Status.CANCELLED else None


def _new_cancelling(pull: Pull, submissions: list[Submission]) -> str:
    """A key for `Pull.handled`. A pull request that other tasks still need stays open."""
    tasks = [cancelled_issue_task(each) for each in submissions]
    key = " ".join(f"cancelled {task.pk} {task.cancelled_at}" for task in tasks if task)
    return key if all(tasks) and key not in pull.handled else ""


def _is_misdirected(pull: Pull, pr: PullRequest) -> bool:
    """The forge retargets it when a merged parent's branch is deleted, and a person may too.

    The rows are read after `pr` was, since the merge queue writes a new target before it tells the forge.
    """
    return pull.submissions.unlanded(pull.repository).stacked().exclude(target=pr.base).exists()
