"""What every benchmark stands on: a scratch folder, repositories, and real servers that end with it."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import psutil
import psycopg

from tests.support.landing import AGENT, script
from tests.support.repos import Repo, make_repo
from tests.support.servers import Program, Server
from tests.support.services import Postgres, Redis, new_database

Json = dict[str, Any]
AnyProgram = TypeVar("AnyProgram", bound=Program)
MANAGE_CHECK = [sys.executable, str(Path(__file__).parents[1] / "manage.py"), "check"]
COUNTED_BUT_NOT_THROTTLED = {"TENDRIL_RATE_LIMIT": "100000000/m"}


class Stage(ExitStack):
    def __init__(self, folder: Path, is_shared: bool, peer: list[str] | None, postgres_url: str = "") -> None:
        super().__init__()
        self.folder, self.is_shared, self.peer, self._postgres_url = folder, is_shared, peer, postgres_url

    def repository(self, config: str, *, files: int = 0, name: str = "shop") -> Repo:
        """A packed repository of that many small files, 25 to a folder."""
        repo = make_repo(self.folder / name, {".tendril.toml": config, "README.md": "A shop.\n"})
        if files:
            repo.write({file_name(number): f"line of module {number}\n" * 40 for number in range(files)})
            repo.git("add", ".")
            repo.git("-c", "gc.auto=0", "commit", "-m", "Add the modules")
            repo.git("gc")
        return repo

    def serve(self, repo: Repo, *, workers: int = 4, env: dict[str, str] | None = None) -> Server:
        """`tendril up`, as a user gets it: sandbox on, commits durable."""
        home, env = self.folder / f"home-of-{repo.path.name}", COUNTED_BUT_NOT_THROTTLED | self.services() | (env or {})
        server = self.start(Server(["up", repo.path, "--workers", workers], home=home, env=env))
        server.client.event_hooks["response"] = [lambda reply: reply.is_error and fail(reply)]
        return server

    def start(self, program: AnyProgram) -> AnyProgram:
        self.callback(program.start().close)
        return program.wait_until_ready()

    def services(self) -> dict[str, str]:
        if not self.is_shared:
            return {}
        database, broker = self._database(), self.enter_context(Redis()).url
        return {"TENDRIL_DATABASE_URL": database, "TENDRIL_REDIS_URL": broker, "TENDRIL_SECRET_KEY": "bench" * 10}

    def _database(self) -> str:
        if not self._postgres_url:
            return self._postgres.new_database()
        url = new_database(self._postgres_url)
        self.callback(drop_database, self._postgres_url, urlsplit(url).path[1:])
        return url

    @cached_property
    def _postgres(self) -> Postgres:
        postgres = Postgres()
        postgres.command.append("--fsync=on")
        return self.enter_context(postgres)


def drop_database(server_url: str, name: str) -> None:
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def join(server: Server) -> None:
    """Set Django up in this process, on the server's database."""
    import django

    os.environ.update(server.env, DJANGO_SETTINGS_MODULE="tendril.settings")
    django.setup()


def fail(reply: Any) -> None:
    raise RuntimeError(f"{reply.request.method} {reply.url.path}: {reply.status_code} {reply.read()[:300]!r}")


def file_name(number: int) -> str:
    return f"package{number // 1000}/part{number // 25}/module{number}.txt"


def config_with(gate: str = "true", *lines: str, agent: str = AGENT) -> str:
    """The agent is a shell script: no model is involved."""
    scripted = f'agent = "scripted"\nagents.scripted.command = {json.dumps(["sh", "-c", agent])}'
    return "\n".join([scripted, f"gates.tests.run = {json.dumps(gate)}", *lines])


def task_for_tendril(number: int, *lines: str) -> Json:
    work = {"id": f"T{number}", "title": f"Task {number}", "description": script(*lines)}
    return work | {"status": "pending", "assignee": "tendril"}


def count_tasks(server: Server, status: str) -> int:
    return int(server.client.get("/tasks", params={"status": status, "limit": 1}).json()["total"])


def approved_plan(server: Server, *lines: str) -> str:
    """Its address."""
    made = server.client.post("/api/v1/plans", json={"title": "A change", "description": script(*lines)})
    server.client.post(f"{made.headers['Location']}/approve")
    return made.headers["Location"]


def completed(server: Server, plan: str, every: float = 0.2) -> Json:
    until(lambda: server.client.get(plan).json()["state"] != "Running", every)
    found = server.client.get(plan).json()
    assert found["state"] == "Completed", found["failure"]
    return found


def until(condition: Callable[[], object], every: float = 0.2) -> None:
    """It asks seldom, so as to leave the cores to what is measured."""
    time.sleep(every)
    while not condition():
        time.sleep(every)


def settle(server: Server) -> None:
    """Wait for background work and unwritten pages, so that neither side pays for the other's."""
    os.sync()
    for _ in range(150):
        if busy_share(server, 0.2) <= 0.25:
            return


def busy_share(server: Server, seconds: float) -> float:
    """The share of one core that the server's processes use."""
    before = _cpu_seconds(server)
    time.sleep(seconds)
    return abs(_cpu_seconds(server) - before) / seconds


def _cpu_seconds(server: Server) -> float:
    total = 0.0
    for process in server.family():
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])  # with its children that have ended
    return total


def run(command: list[Any], server: Server) -> None:
    done = subprocess.run(command, env=server.env, cwd=server.cwd, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr


def shell(command: str, folder: Path) -> bool:
    return subprocess.run(["sh", "-c", command], cwd=folder, check=False).returncode == 0
