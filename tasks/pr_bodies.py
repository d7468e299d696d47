"""What the calls on PR records take."""

from typing import Annotated, Any, Literal

from pydantic import Field, create_model

from tasks import wire
from tasks.validation import MAX_INTEGER, Body, Count, Name, Repo, Text, Words, column_type

WRITABLE = (
    *("staged", "commitSha", "reviewedCommitSha", "taskId", "agentId", "state", "mergedAt", "reviewState"),
    *("reviewedAt", "phase", "blocked", "blockedReason", "readyForReviewAt", "readyForPatchAt", "readyForDeployAt"),
)
_changes: dict[str, Any] = {f.attname: (column_type(f, {}), None) for f in (wire.pr.fields[key] for key in WRITABLE)}
PrChanges = create_model("PrChanges", __base__=Body, **_changes)


class PrClaim(Body):
    repo: Repo
    pr_number: Annotated[int, Field(ge=1, le=MAX_INTEGER)]
    commit_sha: Words
    claimed_by: Name | None = Field(None, description="Required of an admin. An agent claims for itself.")
    task_id: Text | None = None
    phase: Literal["review", "patch", "deploy"] | None = None
    pr_created_at: Text | None = None


class PrClaimNext(Body):
    agent_id: Name | None = Field(None, description="Required of an admin. An agent claims for itself.")
    max_concurrent: Count = 1


class PrPatched(Body):
    commit_sha: Text | None = None
    ci_failure_signature: Text | None = None


class NewFinding(Body):
    ref: Words
    evidence: Words
    disposition: Literal["resolved", "superseded", "rejected"]
    source: Literal["review", "patch"]
    at: Text | None = None
    agent_id: Text | None = None
