"""What a person was shown of a plan, in a form that a page or an API client can send back with their decision."""

from plans import comments, lifecycle
from plans.models import Plan, Preview, Proposal
from plans.standing import MERGEABLE
from tendril.core import versions
from tendril.core.hashing import digest_of
from tendril.core.versions import Shown

STALE = "PLAN_CHANGED"


def of(plan: Plan) -> Shown:
    """What any decision on it rests on. Every move counts, so the same question asked again is a new one."""
    return {
        "title": plan.title,
        "description": plan.description,
        "question": plan.question or (plan.summary if lifecycle.allows(plan, "answer") else ""),
        "commit": plan.commit,
        **state(plan),
    }


def state(plan: Plan) -> Shown:
    """Enough for stopping a run, whose commit moves while the person looks."""
    return {"_state": (plan.standing, plan.moved_at.timestamp())}


def for_merge(plan: Plan) -> Shown:
    """A plan that has just passed is held a moment later, which is no change to whoever merges it."""
    resting = {"_state": ("mergeable", plan.withdrawn)} if plan.standing in MERGEABLE else {}
    return {**of(plan), **resting, "_list of open comments and doubts": warnings_of(plan)}


def with_comments(plan: Plan) -> Shown:
    return {**of(plan), "open comments": [str(comment) for comment in comments.open_on(plan)]}


def with_proposal(plan: Plan) -> Shown:
    return {**of(plan), "_proposed tasks": Proposal.objects.filter(plan=plan).values_list("tasks", flat=True).first()}


def preview(plan: Plan) -> Shown:
    return {"_preview": Preview.objects.filter(plan=plan).values_list("pk", "commit").first()}


def version(plan: Plan) -> str:
    return versions.of(of(plan))


def warnings_of(plan: Plan) -> str:
    """A digest of what Merge passes over, all of which can change while the commit stays."""
    open_comments = [(comment.pk, comment.text) for comment in comments.open_on(plan)]
    return digest_of((plan.protected_changes, plan.findings, plan.doubts, open_comments))


def lock(plan: Plan) -> None:
    """Keep it, fresh, as it is until the transaction ends. Its run comes first, as it does for a worker."""
    list(plan.runs.live().select_for_update(no_key=True).values_list("pk"))
    with lifecycle.changing(plan):
        pass
