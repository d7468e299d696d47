"""Tendril as the Dockerfile installs it: the pinned dependencies, then the package, and none of the test tools."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tendril.cli.main import SECTIONS
from tests.support import servers
from tests.support.repos import Repo
from tests.support.waiting import wait_for

pytestmark = pytest.mark.install

ROOT = Path(__file__).parents[2]
CONFIG = """
    land = "merge"
    agent = "scripted"
    agents.scripted.command = ["sh", "-c", "echo 42 > answer"]
    gates.answer.run = "grep -qx 42 answer"
"""


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The `bin` folder of the new environment. uv stands in for pip, which would take minutes."""
    source, venv = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("venv")
    for line in (ROOT / ".dockerignore").read_text().splitlines():
        if line.startswith("!"):
            copy = shutil.copytree if (ROOT / line[1:]).is_dir() else shutil.copy
            copy(ROOT / line[1:], source / line[1:])
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", venv / "bin/python"]
    subprocess.run([*install, "--requirement", source / "requirements.txt"], check=True)
    subprocess.run([*install, "--no-deps", source], check=True)
    return venv / "bin"


@pytest.fixture(autouse=True)
def installed_tendril(programs, monkeypatch):
    monkeypatch.setattr(servers, "TENDRIL", programs / "tendril")
    for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):  # without bytecode, each process would compile Django anew
        monkeypatch.delenv(name, raising=False)


def run_python(programs, home, *args):
    command = [programs / "python", "-I", *args]
    return subprocess.run(command, env=servers.environment(home), cwd=home, capture_output=True, text=True)


def land_a_task(server):
    (repository,) = server.client.get("/api/v1/repositories").json()
    task = {"title": "Write the answer", "status": "pending", "assignee": "tendril", "repo": repository["name"]}
    path = f"/tasks/{server.client.post('/tasks', json=task).raise_for_status().json()['id']}"
    wait_for(lambda: server.client.get(path).json()["status"] not in ("pending", "in_progress"))
    (plan,) = server.client.get("/api/v1/plans").json()
    assert plan["landing"] == "merged", plan


def test_the_test_tools_are_absent(programs, home):
    assert "No module named 'pytest'" in run_python(programs, home, "-c", "import pytest").stderr


def test_every_module_loads_with_all_that_it_imports_later(programs, home):
    loaded = run_python(programs, home, Path(__file__).with_name("load_everything.py"))
    assert loaded.returncode == 0, loaded.stderr
    assert {"tendril.mcp.server", "plans.forges.gitlab", "worktrees.git.command"} <= set(loaded.stdout.split())


def test_every_command_loads(home):
    commands = [name for section in SECTIONS.values() for name in section]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda name: servers.tendril(name, "--help", home=home), commands)
    assert [result.stderr for result in results if result.returncode or "Usage" not in result.stdout] == []


def test_up_lands_a_task_on_sqlite(repo, launch, new_home):
    repo.commit({".tendril.toml": CONFIG})
    server = launch(servers.Server(["up", repo.path], home=new_home()))
    land_a_task(server)
    assert repo.show("main", "answer") == "42"
    assert server.client.get("/admin/login/").status_code == 200
    assert "Traceback" not in server.output()


def test_serve_and_worker_land_a_task_on_postgresql_and_redis(repo, tmp_path, start_serve, start_worker):
    repo.commit({".tendril.toml": CONFIG})
    remote = Repo(tmp_path / "remote.git")
    repo.git("clone", "--bare", ".", remote.path)
    server, worker = start_serve(), start_worker()
    server.client.post("/api/v1/repositories", json={"source": remote.path.as_uri()}).raise_for_status()
    land_a_task(server)
    assert remote.show("main", "answer") == "42"
    assert "Traceback" not in server.output() + worker.output()
