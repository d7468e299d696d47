"""Tendril's verdict as a commit status, which branch protection can require. A verdict belongs to a tree."""

from typing import NamedTuple

from django.conf import settings

from plans.forges.errors import Refused
from plans.forges.facts import PullRequest, Result
from plans.forges.interface import Forge
from plans.pull_requests import commits
from plans.pull_requests.checks import OWN_STATUS
from plans.pull_requests.models import Submission
from plans.standing import Standing
from tendril.core.admin.display import url_of

DESCRIPTIONS = {
    Result.PASSED: "The gates passed on a clean checkout of this tree.",
    Result.RUNNING: "Tendril has not verified this tree yet.",
    Result.FAILED: "This tree did not get through the gates.",
}


class Status(NamedTuple):
    result: Result
    refusal: str = ""  # why it is not published


def publish(forge: Forge, pr: PullRequest, submissions: list[Submission]) -> Status:
    shown = next((check.result for check in forge.checks(pr.checked_commit) if check.name == OWN_STATUS), None)
    if shown == Result.PASSED:
        return Status(shown)
    plan = submissions[-1].plan
    if _is_verified(pr, submissions):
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
    """Its head has a tree that the merge queue pushed: for it, or for one that was merged into its branch."""
    repository = submissions[0].plan.repository
    carried = Submission.objects.unlanded(repository).carried().filter(target=pr.head).select_related("plan")
    tree = commits.tree_of(repository, pr.head_commit, pr.head)
    pushed = (commits.tree_of(repository, each.commit, each.plan.branch) for each in (*submissions, *carried))
    return tree is not None and tree in pushed
