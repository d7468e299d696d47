"""Why a task is not moving, and what would move it."""

from collections.abc import Collection, Iterator

from django.conf import settings

from tasks import dependencies
from tasks.models import CLOSED, IN_REVIEW, TENDRIL, Status, Task, stamp
from tendril.core.models import Token

Agents = list[tuple[str | None, list[str] | None]]  # each live token's agent and repos


def why(task: Task) -> list[str]:
    return for_each([task])[task.id]


def for_each(tasks: Collection[Task]) -> dict[str, list[str]]:
    """The reasons of each task by its id, in three queries however many there are."""
    unmet = dependencies.unmet(tasks)
    at_work = Task.objects.at_work().filter(branch__in={task.branch for task in tasks if task.branch})
    worked_on = dict(at_work.values_list("branch", "id"))
    agents = list(Token.objects.filter(revoked_at=None, agent_id__isnull=False).values_list("agent_id", "repos"))

    def reasons(task: Task) -> list[str]:
        if task.status in CLOSED:
            return [f"It is {task.status}: nothing is left to do."]
        return [*_obstacles(task, unmet.get(task.id, []), worked_on.get(task.branch))] or [_next_step(task, agents)]

    return {task.id: reasons(task) for task in tasks}


def _obstacles(task: Task, unmet: list[dependencies.Unmet], on_its_branch: str | None) -> Iterator[str]:
    if task.hitl:
        yield "It waits for a person. Clear HITL, with an answer if it asks for one."
    if task.status == Status.BLOCKED:
        reason = (task.blocked_reason or "no reason was given").rstrip(".")
        yield f"It is blocked: {reason}." + ("" if task.hitl else " Release it to try again.")
    for need in unmet:
        if need.status is None:
            yield f"It depends on {need.id}, which does not exist. Create that task, or remove the dependency."
        else:
            yield f"It depends on {need.id}, which is {need.status}."
    if task.status == Status.PENDING:
        if on_its_branch:
            yield f"{on_its_branch} is being worked on the branch {task.branch}, and tasks on one branch take turns."
        if task.claimed_by is not None:
            yield f"It is pending, but {task.claimed_by} still holds it. Release it."
        if task.waiting_reason and task.assignee == TENDRIL:
            yield task.waiting_reason


def _next_step(task: Task, agents: Agents) -> str:
    if task.status in IN_REVIEW:
        pr = task.pr_url or (f"#{task.pr}" if task.pr else "not recorded")
        return f"It waits for its pull request ({pr}) to be merged. {task.waiting_reason}".strip()
    if task.status == Status.PENDING:
        return f"It is ready{_who_can_take(task, agents)}"
    if task.heard_at is None:
        return "It is in progress without a claim, so it never returns to the queue by itself. If stuck, release it."
    return (
        f"{task.claimed_by or 'An agent'} is working on it, and was last heard from at {stamp(task.heard_at)}. "
        f"It returns to the queue after {settings.TENDRIL_CLAIM_TTL_SECONDS / 60:g} minutes of silence."
    )


def _who_can_take(task: Task, agents: Agents) -> str:
    if task.assignee == TENDRIL:
        return ", and waits for Tendril to start it."
    if task.assignee is not None:
        if any(agent == task.assignee for agent, _ in agents):
            return f", and waits for {task.assignee} to claim it."
        return f", but its assignee {task.assignee} has no token. Mint one, or assign the task to {TENDRIL}."
    if task.repo is None:
        return f", but no agent can take a task that has neither assignee nor repo. Assign it to one, or to {TENDRIL}."
    looked_up = bool(settings.SHIPWRIGHT_TASK_STORE_AGENTS_URL)
    if any(looked_up if repos is None else task.repo in repos for _, repos in agents):
        return f", and waits for an agent of {task.repo} to claim it."
    return f", but no agent token has {task.repo} in its repos. Mint one, or assign the task to {TENDRIL}."
