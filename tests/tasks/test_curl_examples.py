"""The shell examples of our pages, and of Shipwright's API page where a copy is at hand, run as they are written."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.needs import need

ROOT = Path(__file__).parents[2]
API_PAGE = "shared/spec/task-store-api.txt"


def shell(script, cwd, **env):
    need(shutil.which("curl") and shutil.which("jq"), "curl and jq")
    output = cwd / "output"
    with output.open("w") as file:
        argv, env = ["bash", "-eo", "pipefail", "-c", script], {"PATH": os.environ["PATH"], **env}
        bash = subprocess.Popen(argv, cwd=cwd, env=env, stdout=file, stderr=file, start_new_session=True)
    status = bash.wait(120)
    with suppress(ProcessLookupError):
        os.killpg(bash.pid, signal.SIGKILL)  # a heartbeat loop's last sleep
    assert status == 0, script + output.read_text()
    return output.read_text()


def examples(page):
    return "".join(re.findall(r"```bash\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL))


@pytest.mark.slow
def test_the_agent_loop(start_server, tmp_path):
    server = start_server()
    output = shell(examples("agent-loop.md"), tmp_path, TENDRIL_URL=server.url, TENDRIL_TOKEN=server.token)
    assert re.findall(r"Working on ([\w-]+)", output) == ["BUG-7", "CART-1", "CART-2"]
    assert server.client.get("/tasks?status=done").json()["total"] == 3
    assert "Do prices include tax?" in output
    assert output.endswith("Yes, they include it.\n")


@pytest.mark.slow
def test_moving_between_stores(start_server, tmp_path):
    old, new = start_server(), start_server()
    old.client.post("/tasks/bulk", json=[{"title": f"Task {n}", "status": "done"} for n in range(60)])
    source = {"SHIPWRIGHT_TASK_STORE_URL": old.url, "SHIPWRIGHT_TASK_STORE_TOKEN": old.token}
    shell(examples("from-shipwright.md"), tmp_path, TENDRIL_URL=new.url, TENDRIL_TOKEN=new.token, **source)
    moved = new.client.get("/api/v1/tasks/export").text
    assert moved.count("\n") == 60
    assert moved == old.client.get("/api/v1/tasks/export").text


def test_shipwrights_api_page(start_server, tmp_path):
    page = next((folder / API_PAGE for folder in ROOT.parents if (folder / API_PAGE).exists()), None)
    if page is None:
        pytest.skip("Shipwright's API page is not beside this checkout")
    reference, _, walkthrough = page.read_text().partition("\nBASE=")
    server = start_server()
    admin = server.client
    token = admin.post("/tokens", json={"agentId": "ann", "repos": ["org/repo"]}).json()["rawToken"]
    env = {"SHIPWRIGHT_TASK_STORE_URL": server.url, "SHIPWRIGHT_TASK_STORE_TOKEN": token}
    commands = re.findall(r"^curl .*(?:\n  .*)*", reference, re.MULTILINE)
    assert len(commands) == reference.count("curl -sf")
    for command in commands:
        shell(command, tmp_path, **env)
        if "-X DELETE" in command:  # the examples after it go on using that task
            assert admin.post("/tasks", json={"id": "SHE-1.1", "title": "t", "status": "pending", "assignee": "ann"})
        if "/fail" in command:
            assert admin.get("/tasks/SHE-1.1").json()["status"] == "blocked"

    shell("BASE=" + walkthrough.partition("\nRequired Fields")[0], tmp_path, **env)
    assert [task["pr"] for task in admin.get("/tasks?status=pr_open&claimedBy=ann").json()["tasks"]] == [42]
