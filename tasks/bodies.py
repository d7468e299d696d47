"""What the calls on tasks take."""

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import AfterValidator, Field, create_model

from tasks import wire
from tasks.validation import (
    Agent,
    Body,
    Branch,
    ClosedBody,
    Count,
    Id,
    Name,
    Reference,
    Repo,
    Text,
    Time,
    Words,
    column_type,
    parse,
)
from worktrees.config import exemption

MAX_DEPENDENCIES = 1_000
MAX_CRITERIA = 1_000
MAX_PATTERNS = 1_000
MAX_BULK_ROWS = 10_000

_NEVER_STORED = frozenset({"blockedBy", "addedAt", "requiresHumanApproval"})
_SET_BY_THE_STORE = frozenset({"createdAt", "updatedAt", "claimEpoch"})
_IGNORED = _NEVER_STORED | _SET_BY_THE_STORE
TASK_TYPES = {
    "id": Id,
    "title": Words,
    "repo": Repo,
    "branch": Name,
    "base": Branch,
    "assignee": Name,
    "claimed_by": Name,
    "claimed_at": Time,
    "heartbeat_at": Time,
    "skip_count": Count,
    "claim_epoch": Annotated[int, Field(ge=0, le=2**30)],  # leaves room to count on
    "dependencies": Annotated[list[Reference], Field(max_length=MAX_DEPENDENCIES)],
    "acceptance_criteria": Annotated[list[Text], Field(max_length=MAX_CRITERIA)],
    "allow_protected": Annotated[list[Annotated[Name, AfterValidator(exemption)]], Field(max_length=MAX_PATTERNS)],
}


def _task_body(name: str, *, required: Collection[str] = (), without: Collection[str] = (), **more: Any) -> type[Body]:
    fields: dict[str, Any] = {
        field.attname: (column_type(field, TASK_TYPES), ... if key in required else None)
        for key, field in wire.task.fields.items()
        if key not in without
    }
    return create_model(name, __base__=ClosedBody, **fields, **more)


NewTask = _task_body("NewTask", required=("title", "status"), without=_SET_BY_THE_STORE)
_AS_SEEN = Field(None, description="Keys of the task, with the values last seen. If one differs, the reply is 409.")
TaskChanges = _task_body("TaskChanges", without=_SET_BY_THE_STORE, if_unchanged=(dict[str, Any] | None, _AS_SEEN))
ImportedTask = _task_body("ImportedTask", required=("id", "title", "status"))


def task_fields(shape: type[Body], data: object) -> dict[str, Any]:
    """Check a task's body, and return what it sets."""
    ignored = _NEVER_STORED if shape is ImportedTask else _IGNORED
    if isinstance(data, dict) and not ignored.isdisjoint(data):
        data = {key: value for key, value in data.items() if key not in ignored}
    return parse(shape, data).sent()


class Claim(Body):
    claimed_by: Name | None = Field(None, description="Required of an admin. An agent claims for itself.")


class Failure(Body):
    reason: Text | None = None


class Answer(ClosedBody):
    answer: Text | None = Field(None, description="Added to the task's description, for whoever works on it.")
    question: Text | None = Field(None, description="As `why` gave it. If another is asked by now, the reply is 409.")


class TokenFields(ClosedBody):
    label: Name | None = None
    agent_id: Agent | None = Field(None, description="Without this and scopes, it is an admin token.")
    repos: Annotated[list[Repo], Field(max_length=1_000)] | None = None
    scopes: Annotated[list[Name], Field(max_length=1_000)] | None = Field(
        None, description="What it may do under /api/v1."
    )
    team: bool = Field(False, description="Its agent reads and writes every task of its repos, and reads Tendril's.")
    clears_hitl: bool = Field(False, description="With team: it may clear hitl on the tasks that it can write.")
