"""Editing and approving the tasks that an agent proposed for a plan."""

from typing import Any

from django.utils import timezone
from pydantic import ValidationError

from plans import choosing
from plans.drafting.documents import Graph, problems
from plans.lifecycle import announce, changing, move, wait
from plans.models import Plan, Proposal
from plans.standing import Waiting
from tasks import access, creation
from tasks.models import TENDRIL
from tendril.core.errors import Invalid, NotFound
from tendril.plain import counted
from worktrees.models import Repository


def of(plan: Plan) -> Proposal:
    if proposal := Proposal.objects.filter(plan=plan).first():
        return proposal
    raise NotFound("NO_PROPOSAL", "No tasks are proposed.", f"Ask for some: POST /api/v1/plans/{plan.slug}/split.")


def edit(plan: Plan, actor: str, tasks: Any) -> Proposal:
    try:
        graph = Graph.model_validate({"tasks": tasks})
    except ValidationError as error:
        raise Invalid("BAD_PROPOSAL", f"{problems(error)}.", "Correct the tasks; nothing was changed.") from None
    with changing(plan, "split"):
        proposal = _open(plan)
        proposal.tasks = graph.model_dump()["tasks"]
        proposal.save()
        move(plan, "edit_proposal", actor)
    return proposal


def discard(plan: Plan, actor: str) -> None:
    with changing(plan, "edit"):
        _open(plan).delete()
        if plan.waiting == Waiting.PROPOSAL:
            wait(plan, Waiting.APPROVAL, plan.detail)
        announce(plan, "proposal_discarded", actor)


def approve(plan: Plan, actor: str) -> Proposal:
    """Queue the tasks for Tendril, all or none. The plan itself is parked, since they now do its work."""
    with changing(plan, "split"):
        proposal = _open(plan)
        _, taken = creation.create_all([_as_task(plan, task) for task in proposal.tasks], access.admin(actor))
        if taken:
            raise Invalid("TASK_EXISTS", f"There is a task {taken[0]} already.", "Give the proposed one another key.")
        proposal.approved_at = timezone.now()
        proposal.save()
        move(plan, "hand_to_tasks", actor, f"{len(proposal.tasks)} tasks queued")
    return proposal


def notice(proposal: Proposal) -> str:
    return review_notice(proposal.plan.repository, len(proposal.tasks))


def review_notice(repository: Repository, count: int) -> str:
    """Tell whoever queues tasks in the evening that they will not be merged by morning."""
    if repository.config.get("land", "review") != "review":
        return ""
    meanwhile = "Whatever depends on them starts on top of their work in the meantime."
    if repository.config.get("stack") == 0:
        meanwhile = "With stack = 0, whatever depends on them waits too."
    return (
        f'{repository.name} has land = "review", so {counted(count, "task")} will wait for a person '
        f'to merge them. {meanwhile} With land = "merge" they land by themselves.'
    )


def task_id(plan: Plan, key: str) -> str:
    return f"{plan.slug}.{key}"


def _open(plan: Plan) -> Proposal:
    proposal = of(plan)
    if proposal.approved_at:
        raise Invalid("PROPOSAL_APPROVED", "These tasks are already queued.", "Edit them in the task store.")
    return proposal


def _as_task(plan: Plan, proposed: dict[str, Any]) -> dict[str, Any]:
    return {
        "id": task_id(plan, proposed["key"]),
        "title": proposed["title"],
        "description": proposed["description"],
        "acceptanceCriteria": proposed["acceptance_criteria"],
        "dependencies": [task_id(plan, key) for key in proposed["depends_on"]],
        "status": "pending",
        "assignee": TENDRIL,
        "repo": plan.repository.name,
        "agentHint": choosing.asked_of(plan) or None,
        "model": plan.model or None,
        "session": plan.slug,
        "source": f"plan {plan.pk}",
    }
