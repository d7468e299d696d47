"""Why a task is not moving, and what would move it."""

from collections.abc import Iterator
from datetime import timedelta

from django.conf import settings

from tasks import dependencies
from tasks.models import CLOSED, IN_REVIEW, TENDRIL, Status, Task, stamp
from tendril.core.models import Token


def why(task: Task) -> list[str]:
    if task.status in CLOSED:
        return [f"It is {task.status}: nothing is left to do."]
    return [*_obstacles(task)] or [_next_step(task)]


def _obstacles(task: Task) -> Iterator[str]:
    if task.hitl:
        yield "It waits for a person. Clear HITL, with an answer if it asks for one."
    if task.status == Status.BLOCKED:
        reason = (task.blocked_reason or "no reason was given").rstrip(".")
        yield f"It is blocked: {reason}." + ("" if task.hitl else " Release it to try again.")
    for need in dependencies.unmet([task]).get(task.id, ()):
        if need.status is None:
            yield f"It depends on {need.id}, which does not exist. Create that task, or remove the dependency."
        else:
            yield f"It depends on {need.id}, which is {need.status}."
    if task.status == Status.PENDING:
        if task.branch and (other := Task.objects.at_work().filter(branch=task.branch).first()):
            yield f"{other.id} is being worked on the branch {task.branch}, and tasks on one branch take turns."
        if task.claimed_by is not None:
            yield f"It is pending, but {task.claimed_by} still holds it. Release it."
        if task.waiting_reason and task.assignee == TENDRIL:
            yield task.waiting_reason


def _next_step(task: Task) -> str:
    if task.status in IN_REVIEW:
        pr = task.pr_url or (f"#{task.pr}" if task.pr else "not recorded")
        return f"It waits for its pull request ({pr}) to be merged."
    if task.status == Status.PENDING:
        return f"It is ready{_who_can_take(task)}"
    if task.heard_at is None:
        return (
            "It is in progress without a claim, so it never returns to the queue by itself. Release it if it is stuck."
        )
    expiry = task.heard_at + timedelta(seconds=settings.TENDRIL_CLAIM_TTL_SECONDS)
    return f"{task.claimed_by or 'An agent'} is working on it. With no heartbeat it is taken back at {stamp(expiry)}."


def _who_can_take(task: Task) -> str:
    if task.assignee == TENDRIL:
        return ", and waits for Tendril to start it."
    agents = Token.objects.filter(revoked_at=None, agent_id__isnull=False)
    if task.assignee is not None:
        if agents.filter(agent_id=task.assignee).exists():
            return f", and waits for {task.assignee} to claim it."
        return f", but its assignee {task.assignee} has no token. Mint one, or assign the task to {TENDRIL}."
    if task.repo is None:
        return f", but no agent can take a task that has neither assignee nor repo. Assign it, to {TENDRIL} for one."
    looked_up = bool(settings.SHIPWRIGHT_TASK_STORE_AGENTS_URL)
    if any(looked_up if repos is None else task.repo in repos for repos in agents.values_list("repos", flat=True)):
        return f", and waits for an agent of {task.repo} to claim it."
    return f", but no agent token has {task.repo} in its repos. Mint one, or assign the task to {TENDRIL}."
