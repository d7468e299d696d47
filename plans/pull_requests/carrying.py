"""A pull request that was merged into a parent's branch. Its plan has not landed: the parent's pull request carries it.

Tendril gives a branch only the tree of its own plan, so the next push there takes the carried change out again.
"""

from contextlib import suppress
from typing import NamedTuple

from plans.lifecycle import changing
from plans.merge_queue import trailers
from plans.models import Plan
from plans.pull_requests import closing, comments, feedback, opening, records
from plans.pull_requests.client import Client
from plans.pull_requests.models import Pull, Submission
from plans.pull_requests.replies import Commit, PullRequest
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
    return bool(pr.merged_at) and any(each.is_aimed_at_a_stack(pr.base.ref) for each in submissions)


def carrier_of(github: Client, pr: PullRequest, plan: Plan) -> Carrier | None:
    """The pull request by which this one's change reaches the base, if one still has it."""
    on_branch = list(Submission.objects.on_branch(plan.repository, pr.base.ref))
    if not on_branch or not (pull := on_branch[0].pull):
        return None
    below = github.get(PullRequest, f"pulls/{pull.number}")
    if _commits_between(github, below.head.sha, pr.landed_commit):
        return None  # it was merged there too late
    pushes = [f"{trailers.PLAN}: {submission.pk}" for submission in on_branch]
    reverts = [f"This reverts commit {pr.landed_commit}", f"Reverts {github.name}#{pr.number}\n"]  # git's and GitHub's
    since = _commits_between(github, pr.landed_commit, below.head.sha)
    if any(mark in f"{commit.commit.message}\n" for commit in since for mark in (*pushes, *reverts)):
        return None
    if is_merged_into_a_stack(below, on_branch):
        return carrier_of(github, below, plan)
    return Carrier(on_branch[0], below)


def carried_by(github: Client, pr: PullRequest, submissions: list[Submission]) -> list[Submission]:
    """Asked of GitHub, since their own pull requests may not have been looked at since they were merged."""
    found: dict[str, Submission] = {}
    for submission in submissions:
        for plan in Stacks(submission.plan.repository_id).descendants(submission.plan):
            above = Submission.objects.filter(plan=plan).first()
            if not above or not above.pull:
                continue
            its_pr = github.get(PullRequest, f"pulls/{above.pull.number}")
            carrier = is_merged_into_a_stack(its_pr, [above]) and carrier_of(github, its_pr, plan)
            if carrier and carrier.pr.number == pr.number:
                found[plan.pk] = above
    return list(found.values())


def note_merge(lease: Lease[Pull], pr: PullRequest) -> None:
    if lease.row.merged_head:
        return
    with lease.guard():
        lease.write(merged_head=pr.head.sha)
        lease.row.submissions.update(target=pr.base.ref, closed=False)
        records.track(lease.row, state="merged", merged_at=stamp(pr.merged_at))
        for submission in lease.row.submissions.all():
            opening.retarget_children(submission.plan)


def follow_carried(lease: Lease[Pull], github: Client, carrier: Carrier, submissions: list[Submission]) -> None:
    """While the carrier has not been merged."""
    for submission in submissions:
        plan = submission.plan
        if closing.is_given_up(submission) or (plan.standing != Standing.RUNNING and plan.commit != submission.commit):
            with lease.guard():
                opening.submit_again(carrier.submission.plan)  # which takes out what is no longer wanted
            return
        protected = "".join(f"\nProtected file: {printable(path)}" for path in plan.protected_changes)
        sentence = f"This pull request now also holds #{lease.row.number}, which was merged into its branch."
        comments.say_once(github, carrier.pr.number, sentence, f"{plan.title}{protected}")
        if plan.standing == Standing.QUEUED:
            with lease.guard(), suppress(NotFound), changing(plan):
                if plan.standing == Standing.QUEUED and plan.commit == submission.commit:
                    opening.mark_open(plan, lease.row)
    feedback.explain(lease, f"Its pull request was merged into a parent's branch. It lands with {carrier.pr.html_url}.")
    feedback.pass_on_comments(lease, [submission.plan for submission in submissions])


def _commits_between(github: Client, start: str, end: str) -> list[Commit]:
    return [] if start == end else github.all(Commit, f"compare/{start}...{end}", inside="commits")
