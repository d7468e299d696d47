"""Tendril's verdict as a commit status, which branch protection can require. A verdict belongs to a tree."""

from typing import NamedTuple

from django.conf import settings

from plans.forges.errors import Refused
from plans.forges.facts import PullRequest, Result
from plans.forges.interface import Forge
from plans.pull_requests import commits
from plans.pull_requests.checks import OWN_STATUS
from plans.pull_requests.models import Pull, Submission
from plans.stacks import Stacks
from plans.standing import Standing
from tendril.core.admin.display import url_of
from tendril.core.db.leases import Lease

DESCRIPTIONS = {
    Result.PASSED: "The gates passed on a clean checkout of the pull request's head.",
    Result.RUNNING: "Tendril has not verified this tree yet.",
    Result.FAILED: "This tree did not get through the gates.",
}


class Status(NamedTuple):
    result: Result
    refusal: str = ""  # why it is not published


def publish(lease: Lease[Pull], forge: Forge, pr: PullRequest, submissions: list[Submission]) -> Status:
    """What the forge shows is no evidence, since anybody who may set a status can use this name."""
    shown = next((check.result for check in forge.checks(pr.checked_commit) if check.name == OWN_STATUS), None)
    plan, key = submissions[-1].plan, f"verified {pr.head_commit}"
    if key not in lease.row.handled and _is_verified(pr, submissions):
        lease.write(handled=[*lease.row.handled, key])
    if key in lease.row.handled:
        result = Result.PASSED
    else:
        result = Result.FAILED if plan.standing in (Standing.FAILED, Standing.REJECTED) else Result.RUNNING
    if result != shown:
        url = settings.TENDRIL_URL + url_of(plan)
        try:
            forge.set_status(pr.checked_commit, OWN_STATUS, result, DESCRIPTIONS[result], url)
        except Refused as error:  # reviews and conflicts must still reach the agent
            return Status(result, f"Tendril cannot publish its verdict there. {error}")
    return Status(result)


def _is_verified(pr: PullRequest, submissions: list[Submission]) -> bool:
    """Its head has a tree that the merge queue pushed: for it, or for one above it that was merged into its branch."""
    repository = submissions[0].plan.repository
    graph = Stacks(repository.pk)
    above = [plan.pk for each in submissions for plan in graph.descendants(each.plan)]
    stacked = Submission.objects.filter(plan__in=above).select_related("plan")
    tree = commits.tree_of(repository, pr.head_commit, pr.head)
    pushed = (commits.tree_of(repository, each.commit, each.plan.branch) for each in (*submissions, *stacked))
    return tree is not None and tree in pushed
