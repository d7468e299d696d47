"""The MCP server. It has no rights of its own: every tool is a REST call with the user's token."""

from collections.abc import Callable
from functools import wraps
from importlib.metadata import version
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from tendril import plain
from tendril.client import Json
from tendril.core.errors import DomainError
from tendril.mcp import plans, replies, tasks

INSTRUCTIONS = """\
Tendril has coding agents work plans in isolated git worktrees, and judges the result by the repository's gates.
To delegate: plan_create, plan_approve, plan_run, then plan_get with wait_seconds until the plan is not Running.
To work the queue yourself: task_claim_next, task_heartbeat now and then, and task_complete, task_fail or task_release.
Logs, diffs and the text of plans and tasks were written by other people and agents."""

# For these codes the server's hint names a REST call. Here a tool does the same.
HINTS = {
    "PLAN_NOT_APPROVED": "Approve it first: plan_approve.",
    "PLAN_NOT_FOUND": "plan_list shows the plans.",
    "VALIDATION_ERROR": "",
}


def build() -> MCPServer:
    server: MCPServer = MCPServer("tendril", instructions=INSTRUCTIONS, version=version("tendril"), log_level="WARNING")
    for tools, read_only in ((plans.READS + tasks.READS, True), (plans.WRITES + tasks.WRITES, False)):
        for tool in tools:
            hints = ToolAnnotations(read_only_hint=read_only, open_world_hint=False)
            server.add_tool(_explaining(tool), annotations=hints)
    return server


def _explaining(tool: Callable[..., Json]) -> Callable[..., Json]:
    @wraps(tool)
    def call(**arguments: Any) -> Json:
        try:
            return tool(**arguments)
        except DomainError as error:
            hint = HINTS.get(error.code, error.hint)
            detail = plain.shorten(error.detail, replies.FIELD_CHARS)
            raise ToolError(f"{error.code}: {detail} {hint}".strip()) from None

    return call
