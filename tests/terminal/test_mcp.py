"""The SDK's own client against the real `tendril mcp` and a real server."""

import json
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters

from tests.support.servers import TENDRIL

NAMED = """plan_list plan_get plan_create plan_run worktree_list worktree_create verification_run task_list task_get
task_create task_update task_claim_next task_heartbeat task_complete task_fail task_release"""


class Tools:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content[0].text
        assert len(result.content[0].text) < 30_000
        return json.loads(result.content[0].text)

    async def refusal(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error
        return result.content[0].text


def drive(user, script, env=None, **options):
    async def session():
        command = StdioServerParameters(command=str(TENDRIL), args=["mcp"], env=user.environment(env))
        async with Client(command, **options) as client:
            await script(Tools(client))

    anyio.run(session)


def test_the_sdk_client_drives_a_plan(user):
    async def script(call):
        assert set(NAMED.split()) <= {tool.name for tool in (await call.client.list_tools()).tools}
        plan = await call("plan_create", title="Please write grape", description="padding " * 5_000)
        the_plan = {"plan_id": plan["slug"]}
        refused = await call.refusal("plan_run", **the_plan)
        assert "PLAN_NOT_APPROVED" in refused and "Approve it first: plan_approve" in refused

        await call("plan_approve", **the_plan)
        plan = await call("plan_run", **the_plan)
        while plan["state"] == "Running":
            plan = await call("plan_get", wait_seconds=30, **the_plan)
        assert plan["state"] == "Completed" and plan["verification"]["success"]
        assert "writing grape" in plan["log_tail"]
        assert "next_offset" not in await call("plan_get", offset=3 * plan["next_offset"], **the_plan)
        assert "+done" in (await call("plan_diff", **the_plan))["diff"]
        assert (await call("plan_list", status="Completed", limit=1))["plans"][0]["id"] == plan["id"]

        worktree = await call("worktree_create", branch=plan["branch"])
        Path(worktree["path"], "broken").touch()
        assert [found["id"] for found in (await call("worktree_list", clean=False))["worktrees"]] == [worktree["id"]]
        assert (await call("verification_run", **the_plan))["success"] is False

    drive(user, script)


@pytest.mark.slow
def test_an_agent_works_the_queue_with_its_own_rights(user):
    admin = user.server.client
    token = admin.post("/tokens", json={"agentId": "mcp-bot"}).json()["rawToken"]
    admin.post("/tasks", json={"id": "not-mine", "title": "Another's", "status": "pending", "assignee": "other"})

    async def script(call):
        assert "plans:read" in await call.refusal("plan_list")
        assert "NOT_YOUR_TASK" in await call.refusal("task_get", task_id="not-mine")
        await call("task_create", task_id="one", title="First", acceptance_criteria=["x" * 500] * 500)
        await call("task_create", task_id="two", title="Second", dependencies=["one"])
        assert [task["id"] for task in (await call("task_list", state="ready"))["tasks"]] == ["one"]
        assert (await call("task_get", task_id="two"))["why"] == ["It depends on one, which is pending."]

        assert (await call("task_claim_next"))["claimedBy"] == "mcp-bot"
        assert (await call("task_claim_next"))["claimed"] is False
        await call("task_heartbeat", task_id="one")
        assert "not an id" in await call.refusal("task_heartbeat", task_id="one/complete")
        assert (await call("task_release", task_id="one"))["status"] == "pending"
        await call("task_claim_next")
        await call("task_update", task_id="one", changes={"note": "Half way"})
        assert (await call("task_complete", task_id="one"))["status"] == "done"

        # A second process of the same agent takes the task over.
        await call("task_claim_next")
        admin.post("/tasks/two/release")
        admin.post("/tasks/two/claim", json={"claimedBy": "mcp-bot"})
        assert "STALE_CLAIM" in await call.refusal("task_complete", task_id="two")
        admin.post("/tasks/two/release")
        await call("task_claim_next")
        assert (await call("task_fail", task_id="two", reason="No idea"))["blockedReason"] == "No idea"

    drive(user, script, {"TENDRIL_TOKEN": token}, mode="legacy")  # the handshake of older clients
    assert admin.get("/tasks/one").json()["note"] == "Half way"


@pytest.mark.slow
def test_without_a_server_the_tools_say_how_to_start_one(user, tmp_path):
    async def script(call):
        assert "tendril up" in await call.refusal("task_list")

    drive(user, script, {"TENDRIL_HOME": tmp_path / "elsewhere"})
