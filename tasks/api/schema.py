"""The replies and parameters of the task store, for the OpenAPI schema."""

from typing import Any, Literal

from drf_spectacular.utils import OpenApiParameter
from pydantic import BaseModel, create_model

from tasks import bodies, wire
from tasks.validation import Body, column_type

EPOCH = OpenApiParameter(
    "Claim-Epoch",
    int,
    OpenApiParameter.HEADER,
    description="The claimEpoch that the claim returned. If that claim has ended, the write is refused with 409.",
)


def parameters(filters: type[BaseModel]) -> list[OpenApiParameter]:
    return [
        OpenApiParameter(name, schema.get("anyOf", [schema])[0], description=schema.get("description", ""))
        for name, schema in filters.model_json_schema()["properties"].items()
    ]


def _record(name: str, shape: wire.Shape, types: dict[str, Any], **more: Any) -> Any:
    fields: dict[str, Any] = {field.attname: (column_type(field, types), ...) for field in shape.fields.values()}
    return create_model(name, __base__=Body, **fields, **more)


class BlockedBy(Body):
    type: Literal["hitl", "blocked", "dependency"]
    reason: str | None = None
    id: str | None = None
    status: str | None = None


Task = _record("Task", wire.task, bodies.TASK_TYPES, blocked_by=(list[BlockedBy], None))
Finding = _record("PrFinding", wire.finding, {})
PrEvent = _record("PrEvent", wire.pr_event, {})
Pr = _record("Pr", wire.pr, {}, findings=(list[Finding], None), events=(list[PrEvent], None))  # type: ignore[valid-type]
NEW_TASKS = {"application/json": {"type": "array", "items": {"$ref": "#/components/schemas/NewTask"}}}
TOKEN_RECORDS = {"type": "array", "items": {"$ref": "#/components/schemas/TokenRecord"}}


class Page(Body):
    total: int
    limit: int | None = None
    offset: int | None = None


class TaskList(Page):
    tasks: list[Task]  # type: ignore[valid-type]
    scope_degraded: bool


class PrList(Page):
    prs: list[Pr]  # type: ignore[valid-type]


class PrEventList(Page):
    events: list[PrEvent]  # type: ignore[valid-type]


class ClaimedPr(Body):
    pr: Pr  # type: ignore[valid-type]
    phase: str


class BulkResult(Body):
    inserted: int
    updated: int
    skipped: list[str]


class ImportResult(Body):
    inserted: int
    skipped: int


class DistinctValues(Body):
    sessions: list[str]
    repos: list[str]
    orgs: list[str]


class TaskReasons(Body):
    id: str
    status: str
    reasons: list[str]
    question: str | None


class TokenRecord(Body):
    id: str
    label: str | None
    agent_id: str | None
    repos: list[str] | None
    scopes: list[str] | None
    team: bool
    clears_hitl: bool
    created_at: str
    revoked_at: str | None


class MintedToken(TokenRecord):
    raw_token: str
