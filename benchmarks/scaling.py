"""How Tendril grows: the plans that more workers finish, and a crowd of outside agents on the task store.

python -m benchmarks.scaling [workers] [crowd] [--help]

The agent is a shell script that sleeps: no model is involved. Every server is started here, on loopback.
"""

import argparse
import asyncio
import json
import random
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import quantiles
from typing import Any

from benchmarks.load import Connection
from tests.support.repos import make_repo
from tests.support.servers import Program, Server
from tests.support.services import Postgres, Redis
from tests.support.waiting import wait_for

DEPLOYMENTS = ("embedded", "shared")
TARGET_SPEED_UP = 3.5 / 4  # for each worker
HEARTBEATS_PER_TASK = 3


@contextmanager
def deployed(deployment: str, folder: Path, workers: int) -> Iterator[Server]:
    """A worker runs one agent at a time. In the shared deployment each is a process with a home of its own."""
    with ExitStack() as stack:
        if deployment == "embedded":
            server, others = Server(["up", "--workers", workers], home=folder / "home"), []
        else:
            postgres, redis = Postgres(), stack.enter_context(Redis())
            postgres.command.append("--fsync=on")
            env = {"TENDRIL_DATABASE_URL": stack.enter_context(postgres).url, "TENDRIL_REDIS_URL": redis.url}
            server = Server(["serve"], home=folder / "web", env=env)
            others = [Program(["worker", "--workers", 1], home=folder / f"worker-{n}", env=env) for n in range(workers)]
        for program in (server, *others):
            stack.callback(program.start().wait_until_ready().close)
        yield server


def plans_a_minute(deployment: str, folder: Path, workers: int, options: argparse.Namespace) -> float:
    config = f"""
        agent = "sleeper"
        agents.sleeper.command = ["sh", "-c", "sleep {options.sleep}; echo $TENDRIL_PLAN_ID > answer"]
        gates.tests.run = "test -s answer"
    """
    repo = make_repo(folder / "shop", {".tendril.toml": config})
    repo.git("clone", "--bare", ".", folder / "shop.git")
    source = str(repo.path) if deployment == "embedded" else (folder / "shop.git").as_uri()
    with deployed(deployment, folder, workers) as server:
        http = server.client
        http.post("/api/v1/repositories", json={"source": source}).raise_for_status()

        def seconds_for(count: int) -> float:
            made = [http.post("/api/v1/plans", json={"title": "Sleep"}).json() for _ in range(count)]
            paths = [f"/api/v1/plans/{plan['id']}" for plan in made]
            for path in paths:
                http.post(f"{path}/approve").raise_for_status()
            started = time.perf_counter()
            for path in paths:
                http.post(f"{path}/run").raise_for_status()
            for path in paths:
                wait_for(lambda path=path: http.get(path).json()["state"] != "Running", 600 + options.sleep)
            seconds = time.perf_counter() - started
            if failures := [plan["failure"] for path in paths if (plan := http.get(path).json())["failure"]]:
                raise SystemExit(f"A plan failed: {failures[0]}")
            return seconds

        seconds_for(workers)  # makes the clones and checkouts
        return 60 * workers * options.rounds / seconds_for(workers * options.rounds)


def workers(deployment: str, folder: Path, options: argparse.Namespace) -> tuple[str, bool]:
    one, many = (plans_a_minute(deployment, folder / str(n), n, options) for n in (1, options.workers))
    target = TARGET_SPEED_UP * options.workers
    rates = f"1 worker does {one:.1f} plans a minute, and {options.workers} do {many:.1f}"
    return f"{rates}: {many / one:.2f}x (target {target:g}x; {options.sleep:g} s turns)", many / one >= target


@dataclass
class Tally:
    errors: Counter[str] = field(default_factory=Counter)
    seconds: list[float] = field(default_factory=list)
    claims: Counter[str] = field(default_factory=Counter)


def crowd(deployment: str, folder: Path, options: argparse.Namespace) -> tuple[str, bool]:
    """Each agent has its own token and connection. All make their first claim at the same moment."""
    with deployed(deployment, folder, 1) as server:
        http, count = server.client, options.agents * options.tasks_each
        tasks = [{"title": f"Task {n}", "status": "pending", "repo": "acme/shop"} for n in range(count)]
        for start in range(0, count, 250):
            http.post("/tasks/bulk", json=tasks[start : start + 250]).raise_for_status()
        bodies = ({"agentId": f"agent-{n}", "repos": ["acme/shop"]} for n in range(options.agents))
        tokens = [http.post("/tokens", json=body).json()["rawToken"] for body in bodies]
        tally, started, cpu_before = Tally(), time.perf_counter(), cpu_seconds(server)

        async def everyone() -> None:
            await asyncio.gather(*(outside_agent(Connection(server.url, token), tally, options) for token in tokens))

        asyncio.run(everyone())
        rate = len(tally.seconds) / (time.perf_counter() - started)
        cpu = (cpu_seconds(server) - cpu_before) / len(tally.seconds)
        done = http.get("/tasks", params={"status": "done", "limit": 1}).json()["total"]
    twice = sum(times > 1 for times in tally.claims.values())
    centiles = quantiles(tally.seconds, n=100)
    text = (
        f"{options.agents} agents made {len(tally.seconds)} calls, {rate:.0f} a second (median "
        f"{centiles[49] * 1000:.0f} ms, p99 {centiles[98] * 1000:.0f} ms), and finished {done} of {count} tasks; "
        f"{twice} claimed twice; {tally.errors.total()} errors; {cpu * 1000:.2f} ms of Tendril's CPU a call"
    )
    causes = "".join(f"\n  {times} times: {error}" for error, times in tally.errors.most_common(3))
    return text + causes, done == count and not twice and not tally.errors


def cpu_seconds(server: Server) -> float:
    return sum(times.user + times.system for times in (process.cpu_times() for process in server.family()))


async def outside_agent(connection: Connection, tally: Tally, options: argparse.Namespace) -> None:
    dice = random.Random(connection.token)

    async def post(path: str) -> Any:
        started = time.perf_counter()
        try:
            async with asyncio.timeout(120):
                return json.loads(await connection.send("POST", path))
        finally:
            tally.seconds.append(time.perf_counter() - started)

    try:
        for _ in range(options.tasks_each):
            task = (await post("/tasks/claim-next"))["id"]
            tally.claims[task] += 1
            for _ in range(HEARTBEATS_PER_TASK):
                await asyncio.sleep(options.heartbeat * dice.uniform(0.5, 1.5))
                await post(f"/tasks/{task}/heartbeat")
            await post(f"/tasks/{task}/complete")
    except (RuntimeError, OSError, EOFError) as error:  # the first is how a Connection reports a wrong status
        tally.errors[f"{type(error).__name__} {str(error).partition(': ')[2][:120]}"] += 1
    finally:
        connection.close()


def main() -> int:
    parts = {"workers": workers, "crowd": crowd}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="workers|crowd", default=list(parts))
    parser.add_argument("--deployment", choices=DEPLOYMENTS, help="default: both")
    parser.add_argument("--workers", type=int, default=4, help="to compare with one")
    parser.add_argument("--sleep", type=float, default=5, help="seconds in each turn of the agent")
    parser.add_argument("--rounds", type=int, default=4, help="plans for each worker")
    parser.add_argument("--agents", type=int, default=1000, help="in the crowd")
    parser.add_argument("--tasks-each", type=int, default=2)
    parser.add_argument("--heartbeat", type=float, default=2, help="seconds between two heartbeats of an agent")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part named {', '.join(unknown)}")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, options.agents + 1024)), hard))

    missed = False
    for name in options.parts:
        for deployment in [options.deployment] if options.deployment else DEPLOYMENTS:
            with tempfile.TemporaryDirectory(prefix="tendril-scaling-") as folder:
                text, met = parts[name](deployment, Path(folder).resolve(), options)
            print(f"{deployment}, {'met' if met else 'missed'}: {text}", flush=True)
            missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
