"""A pull request that was merged into a parent's branch. Its plan has not landed: the parent's pull request carries it.

Tendril gives a branch only the tree of its own plan, so the next push there takes the carried change out again.
"""

from contextlib import suppress
from typing import NamedTuple

from plans.forges.facts import PullRequest
from plans.forges.interface import Forge
from plans.lifecycle import changing
from plans.merge_queue import trailers
from plans.models import Plan
from plans.pull_requests import closing, comments, feedback, opening, records
from plans.pull_requests.models import Pull, Submission
from plans.stacks import Stacks
from plans.standing import Standing
from tasks.models import stamp
from tendril.core.db.leases import Lease
from tendril.core.errors import NotFound
from tendril.plain import printable


class Carrier(NamedTuple):
    submission: Submission
    pr: PullRequest


def is_merged_into_a_stack(pr: PullRequest, submissions: list[Submission]) -> bool:
    return bool(pr.merged_at) and any(each.is_aimed_at_a_stack(pr.base) for each in submissions)


def carrier_of(forge: Forge, pr: PullRequest, plan: Plan) -> Carrier | None:
    """The pull request by which this one's change reaches the base, if one still has it."""
    on_branch = list(Submission.objects.on_branch(plan.repository, pr.base))
    if not on_branch or not (pull := on_branch[0].pull):
        return None
    below = forge.pull(pull.number)
    if _messages_between(forge, below.head_commit, pr.landed_commit):
        return None  # it was merged there too late
    pushes = [f"{trailers.PLAN}: {submission.pk}" for submission in on_branch]
    reverts = [  # git's, GitHub's and GitLab's
        f"This reverts commit {pr.landed_commit}",
        f"Reverts {forge.name}#{pr.number}\n",
        f"This reverts merge request !{pr.number}\n",
    ]
    since = _messages_between(forge, pr.landed_commit, below.head_commit)
    if any(mark in f"{message}\n" for message in since for mark in (*pushes, *reverts)):
        return None
    if is_merged_into_a_stack(below, on_branch):
        return carrier_of(forge, below, plan)
    return Carrier(on_branch[0], below)


def carried_by(forge: Forge, pr: PullRequest, submissions: list[Submission]) -> list[Submission]:
    """Asked of the forge, since their own pull requests may not have been looked at since they were merged."""
    found: dict[str, Submission] = {}
    for submission in submissions:
        for plan in Stacks(submission.plan.repository_id).descendants(submission.plan):
            above = Submission.objects.filter(plan=plan).first()
            if not above or not above.pull:
                continue
            its_pr = forge.pull(above.pull.number)
            carrier = is_merged_into_a_stack(its_pr, [above]) and carrier_of(forge, its_pr, plan)
            if carrier and carrier.pr.number == pr.number:
                found[plan.pk] = above
    return list(found.values())


def note_merge(lease: Lease[Pull], pr: PullRequest) -> None:
    if lease.row.merged_head:
        return
    with lease.guard():
        lease.write(merged_head=pr.head_commit)
        lease.row.submissions.update(target=pr.base, closed=False)
        records.track(lease.row, state="merged", merged_at=stamp(pr.merged_at))
        for submission in lease.row.submissions.all():
            opening.retarget_children(submission.plan)


def follow_carried(lease: Lease[Pull], forge: Forge, carrier: Carrier, submissions: list[Submission]) -> None:
    """While the carrier has not been merged."""
    for submission in submissions:
        plan = submission.plan
        is_revised = plan.standing != Standing.RUNNING and plan.commit != submission.commit
        if is_revised or closing.is_given_up(submission) or closing.cancelled_issue_task(submission):
            with lease.guard():
                opening.submit_again(carrier.submission.plan)  # which takes out what is no longer wanted
            return
        protected = "".join(f"\nProtected file: {printable(path)}" for path in plan.protected_changes)
        sentence = (
            f"This pull request now also holds {forge.PULL_SIGN}{lease.row.number}, which was merged into its branch."
        )
        comments.say_once(forge, carrier.pr.number, sentence, f"{plan.title}{protected}")
        if plan.standing == Standing.QUEUED:
            with lease.guard(), suppress(NotFound), changing(plan):
                if plan.standing == Standing.QUEUED and plan.commit == submission.commit:
                    opening.mark_open(plan, lease.row)
    feedback.explain(lease, f"Its pull request was merged into a parent's branch. It lands with {carrier.pr.url}.")
    feedback.pass_on_comments(lease, [submission.plan for submission in submissions])


def _messages_between(forge: Forge, start: str, end: str) -> list[str]:
    return [] if start == end else forge.messages_between(start, end)
