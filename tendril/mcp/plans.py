"""The tools for plans, worktrees and gates. A docstring is what the model reads."""

import time
from typing import Annotated, Literal

from pydantic import Field

from tendril.client import DIGEST, PLANS, Json, plan_path
from tendril.mcp import replies
from tendril.mcp.common import Limit, Offset, Repo, TextOffset, api

WORKTREES = "/api/v1/worktrees"
LONGEST_WAIT = 50  # seconds; clients commonly give a call a minute
DIGEST_ROWS = 20  # of each list
PLAN_ROW = ("id", "slug", "title", "state", "phase", "landing", "waiting", "repo", "task", "parents")
STACK_ROW = ("slug", "title", "standing", "commit", "size", "summary", "concerns", "left_out")
WORKTREE_ROW = ("id", "path", "branch", "clean", "repo", "host")
LEFT_OUT = ("logs", "base_commit", "moved_at", "cache_read_tokens", "cache_creation_tokens")

PlanId = Annotated[str, Field(description="A plan's id or slug")]
Base = Annotated[str | None, Field(description="The branch to land on. Default: the repository's base")]
Wait = Annotated[int, Field(ge=0, description=f"Wait this long for the run to end; {LONGEST_WAIT} at most counts")]


def plan_list(
    status: Literal["Draft", "Approved", "Running", "Completed", "Failed", "Icebox"] | None = None,
    repo: str | None = None,
    limit: Limit = 20,
    offset: Offset = 0,
) -> Json:
    """List plans, newest first. `parents` are the unlanded plans that one is built on: see plan_stack."""
    found = api().plans(limit + 1, offset, status=status, repo=repo)
    more = {"next_offset": offset + limit} if len(found) > limit else {}
    return {"plans": [replies.row(plan, PLAN_ROW) for plan in found[:limit]], **more}


def plan_get(plan_id: PlanId, wait_seconds: Wait = 0, offset: TextOffset = 0) -> Json:
    """Get a plan: its state, the verdict of its gates, why it failed or waits, and the end of its log.

    `open_comments` counts the comments that its agent has not worked on. Tell the user of them before they merge it.
    """
    deadline = time.monotonic() + min(wait_seconds, LONGEST_WAIT)
    while (plan := api().get(plan_path(plan_id)))["state"] == "Running" and time.monotonic() < deadline:
        time.sleep(0.5)
    return _plan(plan, offset) | {"log_tail": replies.tail(plan["logs"])}


def plan_stack(plan_id: PlanId, limit: Limit = 20, offset: Offset = 0) -> Json:
    """List the stack that a plan is in: the plans that are built on one another, in landing order.

    `concerns` says why a person should look at one first, and `left_out` why their Merge would pass it over.
    """
    members = api().get(plan_path(plan_id, "stack"))
    slugs = {member["id"]: member["slug"] for member in members}
    rows = [
        replies.row(member | {"built_on": [slugs.get(key, key) for key in member["parents"]]}, (*STACK_ROW, "built_on"))
        for member in members[offset : offset + limit]
    ]
    return {"plans": rows, "total": len(members)}


def digest(since: Annotated[str | None, Field(description="An ISO 8601 time. Default: 24 hours ago")] = None) -> Json:
    """Say what landed, what waits for a person, what failed and what it cost."""
    found = api().get(DIGEST, since=since)
    for name in ("landed", "pull_requests"):
        found[name] = [replies.row(plan, ("slug", "title")) for plan in found[name][:DIGEST_ROWS]]
    for name in ("waiting", "failed"):
        items = (item | {"plans": [plan["slug"] for plan in item["plans"]]} for item in found[name][:DIGEST_ROWS])
        found[name] = [replies.row(item, ("kind", "title", "reason", "task", "plans")) for item in items]
    return found


def plan_diff(plan_id: PlanId, offset: TextOffset = 0) -> Json:
    """Read a plan's unified diff: its own change, without that of the plans that it is built on."""
    return replies.page("diff", api().get(plan_path(plan_id, "diff")), offset)


def plan_create(
    title: str,
    description: Annotated[str, Field(description="The whole prompt for the agent that will work it")] = "",
    repo: Repo = None,
    agent: Annotated[str | None, Field(description="Default: the repository's")] = None,
    base: Base = None,
) -> Json:
    """Create a plan as a Draft. It runs only after plan_approve and plan_run."""
    return _moved(api().post(PLANS, title=title, description=description, repo=repo, agent=agent, base=base))


def plan_submit(branch: str, repo: Repo = None, base: Base = None, wait_seconds: Wait = 0) -> Json:
    """Have the gates verify a branch that exists already. It lands only when a person merges the plan."""
    submitted = api().post(PLANS, from_branch=branch, repo=repo, base=base)
    return plan_get(submitted["id"], wait_seconds) if wait_seconds else _moved(submitted)


def plan_approve(plan_id: PlanId) -> Json:
    """Allow a Draft to run."""
    return _moved(api().post(plan_path(plan_id, "approve")))


def plan_run(
    plan_id: PlanId,
    verification_profile: Annotated[str | None, Field(description="standard, strict or the repository's own")] = None,
    wait_seconds: Wait = 0,
) -> Json:
    """Have an agent work an Approved plan, or continue a Failed one. Completed means that it passed the gates."""
    started = api().post(plan_path(plan_id, "run"), verification_profile=verification_profile)
    return plan_get(plan_id, wait_seconds) if wait_seconds else _moved(started)


def plan_cancel(plan_id: PlanId) -> Json:
    """Stop a plan's run, keeping its work, or take it out of the merge queue."""
    return _moved(api().post(plan_path(plan_id, "cancel")))


def worktree_list(clean: bool | None = None, limit: Limit = 20, offset: Offset = 0) -> Json:
    """List git worktrees. A clean one has no uncommitted change."""
    found = api().get(WORKTREES, clean=clean)
    shown = [{name: worktree[name] for name in WORKTREE_ROW} for worktree in found[offset : offset + limit]]
    return {"worktrees": shown, "total": len(found)}


def worktree_create(branch: str, base_ref: str | None = None, repo: Repo = None) -> Json:
    """Make a git worktree on the server. A branch that does not exist is started at base_ref."""
    return replies.record(api().post(WORKTREES, branch=branch, base_ref=base_ref, repo=repo))


def verification_run(plan_id: PlanId, suite: Literal["all", "build", "lint", "unit", "visual"] = "all") -> Json:
    """Run the gates on a plan's present content, uncommitted edits included, and wait for the verdict."""
    body = {"plan_id": plan_id, "suite": suite}
    return replies.record(api().call("POST", "/api/v1/verification/run", body, timeout=None))


def _plan(plan: Json, offset: int) -> Json:
    return replies.record({name: value for name, value in plan.items() if name not in LEFT_OUT}, offset)


def _moved(plan: Json) -> Json:
    return replies.row(plan, (*PLAN_ROW, "branch"))


READS = (plan_list, plan_get, plan_stack, plan_diff, digest, worktree_list)
WRITES = (plan_create, plan_submit, plan_approve, plan_run, plan_cancel, worktree_create, verification_run)
