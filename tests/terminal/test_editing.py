"""Editing tasks and repositories from the terminal."""

import re
import shlex
from pathlib import Path

import pytest

from tests.support.repos import make_repo
from tests.support.servers import TENDRIL
from tests.terminal.test_mcp import drive

pytestmark = pytest.mark.slow


def editor(folder, script):
    file = folder / "editor"
    file.write_text(f"#!/bin/sh\n{script}\n")
    file.chmod(0o755)
    return {"VISUAL": str(file)}


def test_a_task_is_edited_cancelled_and_reopened(user, tmp_path):
    new = {"id": "edited", "title": "Old", "status": "cancelled", "assignee": "nobody", "model": "opus"}
    user.server.client.post("/tasks", json=new)
    task = user.json("tasks", "edit", "edited", "--base", "release/1.x", "--model", "", "--after", "first")
    assert (task["base"], task["model"], task["dependencies"]) == ("release/1.x", None, ["first"])

    task = user.json("tasks", "edit", "edited", env=editor(tmp_path, r"printf 'New\r\n\r\nMine\r\n' > $1"))
    assert (task["title"], task["description"]) == ("New", "Mine")

    meanwhile = f"{shlex.quote(str(TENDRIL))} tasks edit edited -d Theirs; echo More >> $1"
    refused = user.run("tasks", "edit", "edited", env=editor(tmp_path, meanwhile) | {"TMPDIR": tmp_path}, status=1)
    assert "More" in Path(re.search(r"kept in\s+(\S+\.md)", refused.stderr)[1]).read_text()
    assert user.json("tasks", "reopen", "edited")["description"] == "Theirs"


def test_a_repository_is_moved_and_removed(user, tmp_path):
    old = make_repo(tmp_path / "old", {"a": "b"}).path
    user.server.client.post("/api/v1/repositories", json={"source": str(old)})
    try:
        new = old.rename(tmp_path / "new")
        assert "tendril repos move" in user.run("repos").stderr
        assert user.json("repos", "move", "local/old", ".", cwd=new)["source"] == str(new)
    finally:
        assert "Removed local/old" in user.run("repos", "remove", "local/old").stdout


def test_mcp_queues_for_tendril_unless_told_otherwise(user):
    async def script(call):
        waiting = {"title": "Later", "dependencies": ["never"]}
        assert (await call("task_create", task_id="mcp-default", **waiting))["assignee"] == "tendril"
        assert not (await call("task_create", task_id="mcp-pool", assignee="", **waiting)).get("assignee")
        for task in ("mcp-default", "mcp-pool"):
            user.server.client.delete(f"/tasks/{task}")

    drive(user, script)
