"""Why a task is not moving, and what would move it."""

from collections.abc import Collection, Iterator
from functools import cached_property

from django.conf import settings

from tasks import dependencies, pausing
from tasks.models import CLOSED, IN_REVIEW, TENDRIL, Dependency, Status, Task, now
from tendril.core.admin.display import duration
from tendril.core.models import Token, Worker


class _Outlook:
    """What the tasks' own rows do not say. Each part is asked for once, if at all."""

    def __init__(self, tasks: Collection[Task]) -> None:
        self.tasks = tasks

    @cached_property
    def agents(self) -> list[tuple[str | None, list[str] | None]]:
        """Each live token's agent and repos."""
        return list(Token.objects.filter(revoked_at=None, agent_id__isnull=False).values_list("agent_id", "repos"))

    @cached_property
    def cancelled_needs(self) -> dict[str, str]:
        ids = [task.id for task in self.tasks if task.dependencies and not task.dispatch_override]
        return dict(
            Dependency.objects.filter(task__in=ids, needs__status=Status.CANCELLED).values_list("task", "needs")
        )

    @cached_property
    def has_worker(self) -> bool:
        return Worker.objects.alive().filter(draining=False).exists()

    @cached_property
    def pause(self) -> str:
        return pausing.reason()


def why(task: Task) -> list[str]:
    return for_each([task])[task.id]


def for_each(tasks: Collection[Task]) -> dict[str, list[str]]:
    """The reasons of each task by its id, in a few queries however many there are."""
    unmet = dependencies.unmet(tasks)
    at_work = Task.objects.at_work().filter(branch__in={task.branch for task in tasks if task.branch})
    worked_on = dict(at_work.values_list("branch", "id"))
    outlook = _Outlook(tasks)

    def reasons(task: Task) -> list[str]:
        if task.status in CLOSED:
            return [f"It is {task.status}: nothing is left to do."]
        return [*_obstacles(task, unmet.get(task.id, []), worked_on.get(task.branch))] or [_next_step(task, outlook)]

    return {task.id: reasons(task) for task in tasks}


def _obstacles(task: Task, unmet: list[dependencies.Unmet], on_its_branch: str | None) -> Iterator[str]:
    if task.hitl:
        yield "It waits for a person's go-ahead, with an answer if it asks for one."
    if task.status == Status.BLOCKED:
        reason = (task.blocked_reason or "no reason was given").rstrip()
        stop = "" if reason.endswith((".", "?", "!")) else "."
        has_own_way_out = task.hitl or task.claimed_by == TENDRIL  # whose plan may only wait for a review
        yield f"It is blocked: {reason}{stop}" + ("" if has_own_way_out else " Release it to try again.")
    for need in unmet:
        if need.status is None:
            yield f"It depends on {need.id}, which does not exist. Create that task, or remove the dependency."
        else:
            yield f"It depends on {need.id}, which is {_in_words(need.status)}."
    if task.status == Status.PENDING:
        if on_its_branch:
            yield f"{on_its_branch} is being worked on the branch {task.branch}, and tasks on one branch take turns."
        if task.claimed_by is not None:
            yield f"It is pending, but {task.claimed_by} still holds it. Release it."
        if task.waiting_reason and task.assignee == TENDRIL:
            yield task.waiting_reason


def _next_step(task: Task, outlook: _Outlook) -> str:
    if task.status in IN_REVIEW:
        pr = task.pr_url or (f"#{task.pr}" if task.pr else "not recorded")
        return f"It waits for its pull request ({pr}) to be merged. {task.waiting_reason}".strip()
    if task.status == Status.PENDING:
        return outlook.pause or (_for_tendril if task.assignee == TENDRIL else _for_an_agent)(task, outlook)
    if task.heard_at is None:
        return "It is in progress without a claim, so it never returns to the queue by itself. If stuck, release it."
    silence = duration(max(int((now() - task.heard_at).total_seconds()), 0))
    return (
        f"{task.claimed_by or 'An agent'} is working on it, and was last heard from {silence} ago. "
        f"It returns to the queue after {settings.TENDRIL_CLAIM_TTL_SECONDS / 60:g} minutes of silence."
    )


def _for_tendril(task: Task, outlook: _Outlook) -> str:
    """Dispatch writes its own reasons on the task, but only once a worker has looked."""
    if need := outlook.cancelled_needs.get(task.id):
        return f"It depends on {need}, which was cancelled. Remove that dependency, or let this task through."
    if not outlook.has_worker:
        return "It waits for Tendril to start it, but no worker is running. Start one with `tendril up`."
    return "It is ready, and waits for Tendril to start it."


def _for_an_agent(task: Task, outlook: _Outlook) -> str:
    if task.assignee is not None:
        if any(agent == task.assignee for agent, _ in outlook.agents):
            return f"It is ready, and waits for {task.assignee} to claim it."
        return f"Its assignee {task.assignee} has no token. Mint one, or assign the task to {TENDRIL}."
    if task.repo is None:
        return f"No agent can take a task that has neither assignee nor repo. Assign it to one, or to {TENDRIL}."
    looked_up = bool(settings.SHIPWRIGHT_TASK_STORE_AGENTS_URL)
    if any(looked_up if repos is None else task.repo in repos for _, repos in outlook.agents):
        return f"It is ready, and waits for an agent of {task.repo} to claim it."
    return f"It is unassigned, and no agent token has {task.repo} in its repos. Mint one, or assign it to {TENDRIL}."


def _in_words(status: str) -> str:
    return "in review" if status == Status.PR_OPEN else status.replace("_", " ")
