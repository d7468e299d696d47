"""The task store's refusals, as the terminal and MCP meet them."""

import json

import pytest

from tests.terminal.test_mcp import drive


@pytest.mark.parametrize("command", [("import",), ("tasks", "add", "--file")], ids=" ".join)
@pytest.mark.parametrize("depth", [500, 200_000])
def test_a_deep_file_is_refused(user, tmp_path, command, depth):
    file = tmp_path / "deep.json"
    file.write_text('[{"id": "deep", "title": "t", "metadata": ' + "[" * depth + "]" * depth + "}]")
    assert "100 levels" in user.run(*command, file, status=1).stderr


@pytest.mark.slow
def test_mcp_hears_of_limits_and_of_a_cancel(user):
    admin = user.server.client
    token = admin.post("/tokens", json={"agentId": "late"}).json()["rawToken"]
    admin.post("/tasks", json={"id": "late", "title": "t", "status": "pending", "assignee": "late"})

    async def script(call):
        await call("task_claim_next")
        deep = json.loads("[" * 120 + "]" * 120)
        assert "TOO_DEEP" in await call.refusal("task_update", task_id="late", changes={"metadata": deep})
        assert "BODY_TOO_LARGE" in await call.refusal("task_update", task_id="late", changes={"note": "x" * 2**22})
        user.run("tasks", "cancel", "late")
        assert "Stop working" in await call.refusal("task_heartbeat", task_id="late")
        assert "STALE_CLAIM" in await call.refusal("task_complete", task_id="late")

    drive(user, script, {"TENDRIL_TOKEN": token})
