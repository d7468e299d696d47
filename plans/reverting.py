"""A person asks for a landed plan to be undone."""

from plans import editing, runs
from plans.lifecycle import announce, changing, require
from plans.models import Plan
from plans.standing import Standing, Waiting
from tendril.core.errors import Invalid
from worktrees.repositories import clones

GIVEN_UP = (Waiting.TURNED_DOWN, Waiting.CANCELLED)


def revert(plan: Plan, actor: str, reason: str = "") -> Plan:
    """Return the plan that undoes it. The call is consent to the clean inverse, and to nothing else."""
    with changing(plan):
        if under_way := revert_of(plan):  # asking twice is no mistake
            return under_way
        if plan.reverted_commit:
            detail = f"The plan was reverted by {plan.reverted_commit[:10]}."
            raise Invalid("ALREADY_REVERTED", detail, "To have its work back, revert that commit.")
        require(plan, "revert")
        clones.require_registered(plan.repository)
        title = f'Revert "{plan.title[: editing.MAX_TITLE - 9]}"'
        undoing = Plan(repository=plan.repository, title=title, base=plan.base, reverts=plan.pk)
        undoing.description = _description(plan, reason)
        editing.insert(undoing, actor)
        announce(plan, "revert_asked", actor, reason)
        with changing(undoing):
            runs.start(undoing, actor, needs_turn=False, consent={"by": actor, "accepted": {}})
    return undoing


def revert_of(plan: Plan) -> Plan | None:
    """The plan that is on its way to undo this one."""
    undoing = Plan.objects.filter(reverts=plan.pk).exclude(standing__in=(Standing.MERGED, Standing.ICEBOX))
    return undoing.exclude(waiting__in=GIVEN_UP).first()


def _description(plan: Plan, reason: str) -> str:
    # The first paragraph goes into the commit's message, in the words that git itself uses.
    first = f"This reverts commit {plan.landed_commit}. {reason}".strip()
    return f"{first}\n\nUndo what the plan {plan.slug} changed, and keep all that has landed since."
