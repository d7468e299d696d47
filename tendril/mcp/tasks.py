"""The tools for the task queue. A docstring is what the model reads."""

from typing import Annotated, Any, Literal

from pydantic import Field

from tendril.client import TENDRIL, Json, Priority, expecting, task_path
from tendril.mcp import replies
from tendril.mcp.common import Limit, Offset, TextOffset, api

TASK_ROW = ("id", "title", "status", "repo", "assignee", "claimedBy", "priority", "hitl", "blockedReason")

# The claims made here. Writes carry the epoch, so that they are refused once the task has gone to another.
_epochs: dict[str, int] = {}


def task_list(
    state: Literal["ready", "blocked", "open", "in_progress", "closed"] | None = None,
    status: Annotated[str | None, Field(description="One status, such as pending or merged")] = None,
    repo: str | None = None,
    assignee: str | None = None,
    limit: Limit = 20,
    offset: Offset = 0,
) -> Json:
    """List the tasks that this token may see, newest first."""
    found, total = api().tasks(limit, offset, state=state, status=status, repo=repo, assignee=assignee)
    return {"tasks": [replies.row(task, TASK_ROW) for task in found], "total": total}


def task_get(task_id: str, offset: TextOffset = 0) -> Json:
    """Get a task, and why it is not moving."""
    task = api().get(task_path(task_id))
    return replies.record(task | {"why": api().why_task_waits(task_id)}, offset)


def task_create(
    title: str,
    description: str | None = None,
    task_id: Annotated[str | None, Field(description="Default: generated")] = None,
    repo: Annotated[str | None, Field(description="Such as acme/shop")] = None,
    assignee: Annotated[str | None, Field(description="Default: tendril. Or an outside agent, or '' for any")] = None,
    dependencies: Annotated[list[str] | None, Field(description="Ids of tasks that must be closed first")] = None,
    acceptance_criteria: list[str] | None = None,
    priority: Priority | None = None,
    base: Annotated[str | None, Field(description="The branch that it lands on. Default: the repository's")] = None,
) -> Json:
    """Queue a task for Tendril. With an agent's token it goes to that agent instead, and with a team's to the pool."""
    fields = {
        "id": task_id,
        "title": title,
        "status": "pending",
        "description": description,
        "repo": repo,
        "dependencies": dependencies,
        "acceptanceCriteria": acceptance_criteria,
        "priority": priority,
        "base": base,
    }
    if assignee is None:
        with expecting("ADMIN_ONLY"):
            return replies.row(api().post("/tasks", assignee=TENDRIL, **fields), TASK_ROW)
    return replies.row(api().post("/tasks", assignee=assignee or None, **fields), TASK_ROW)


def task_update(
    task_id: str,
    changes: Annotated[
        dict[str, Any],
        Field(description='Keys as task_get spells them, such as {"status": "pr_open", "prUrl": "...", "note": "..."}'),
    ],
) -> Json:
    """Change a task's fields. null clears one. To ask a person for a decision, set hitl to true and add a note."""
    return _write(task_id, "", changes, method="PATCH")


def task_claim_next(
    claimed_by: Annotated[
        str, Field(description="The holder's name. An agent's token always claims as itself")
    ] = "mcp",
) -> Json:
    """Claim the best ready task. Send task_heartbeat while you work, and end with task_complete, _fail or _release."""
    if not (task := api().post("/tasks/claim-next", claimedBy=claimed_by)):
        return {"claimed": False, "detail": "No task is ready for this token."}
    _epochs[task["id"]] = task["claimEpoch"]
    return {"claimed": True, **replies.record(task)}


def task_heartbeat(task_id: str) -> Json:
    """Keep your claim. A silent one is taken back, by default after 65 minutes."""
    return _write(task_id, "heartbeat")


def task_complete(task_id: str) -> Json:
    """Mark a task done, which lets those that depend on it start."""
    return _write(task_id, "complete")


def task_fail(task_id: str, reason: str) -> Json:
    """Block a task that you cannot finish. A person reads the reason."""
    return _write(task_id, "fail", {"reason": reason})


def task_release(task_id: str) -> Json:
    """Return a task to the queue."""
    return _write(task_id, "release")


def task_reopen(task_id: str) -> Json:
    """Return a cancelled or done task to the queue. It needs an admin token."""
    return replies.row(api().post(task_path(task_id, "reopen")), TASK_ROW)


def _write(task_id: str, step: str, body: Json | None = None, method: str = "POST") -> Json:
    headers = {"Claim-Epoch": str(_epochs[task_id])} if task_id in _epochs else {}
    task = api().call(method, task_path(task_id, step), body, headers=headers)
    if task["status"] != "in_progress":
        _epochs.pop(task_id, None)
    return replies.row(task, (*TASK_ROW, "heartbeatAt"))


READS = (task_list, task_get)
WRITES = (
    task_create,
    task_update,
    task_claim_next,
    task_heartbeat,
    task_complete,
    task_fail,
    task_release,
    task_reopen,
)
