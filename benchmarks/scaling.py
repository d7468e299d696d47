"""How Tendril grows: the plans that more workers finish, and a crowd of outside agents on the task store."""

import asyncio
import json
import random
import resource
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import quantiles
from typing import Any

from benchmarks.figures import Figure, duration, per_second, timed
from benchmarks.load import Connection
from benchmarks.stage import Stage, approved_plan, completed, config_with, count_tasks
from tests.support.servers import Program, Server

WORKERS, TURN_SECONDS, PLANS_EACH, TARGET = 4, 5, 4, 3.5
AGENTS, TASKS_EACH, HEARTBEATS_PER_TASK, HEARTBEAT_SECONDS = 1000, 2, 3, 2


def workers(stage: Stage) -> Iterator[Figure]:
    one, many = (plans_a_minute(stage, number) for number in (1, WORKERS))
    yield Figure(f"Plans a minute, {WORKERS} workers", f"{many:.1f}", f"one worker: {one:.1f}", many / one, TARGET)


def plans_a_minute(stage: Stage, workers: int) -> float:
    server = deploy(stage, workers)

    def seconds_for(count: int) -> float:
        plans = [approved_plan(server, f"sleep {TURN_SECONDS}; echo $TENDRIL_PLAN_ID > answer") for _ in range(count)]
        started = time.perf_counter()
        for plan in plans:
            server.client.post(f"{plan}/run")
        for plan in plans:
            completed(server, plan, every=0.05)
        return time.perf_counter() - started

    seconds_for(workers)  # makes the clones and checkouts
    return 60 * workers * PLANS_EACH / seconds_for(workers * PLANS_EACH)


def deploy(stage: Stage, workers: int) -> Server:
    """A worker runs one agent at a time. In the shared deployment each is a process with a home of its own."""
    repo = stage.repository(config_with("test -s answer"), name=f"shop{workers}")
    if not stage.is_shared:
        return stage.serve(repo, workers=workers)
    repo.git("clone", "--bare", ".", origin := repo.path.with_suffix(".git"))
    env = stage.services()
    server = stage.start(Server(["serve"], home=stage.folder / f"web{workers}", env=env))
    for number in range(workers):
        stage.start(Program(["worker", "--workers", 1], home=stage.folder / f"worker{workers}-{number}", env=env))
    server.client.post("/api/v1/repositories", json={"source": origin.as_uri()}).raise_for_status()
    return server


@dataclass
class Tally:
    errors: Counter[str] = field(default_factory=Counter)
    seconds: list[float] = field(default_factory=list)
    claims: Counter[str] = field(default_factory=Counter)


def crowd(stage: Stage) -> Iterator[Figure]:
    """Each agent has its own token and connection. All make their first claim at the same moment."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, AGENTS + 1024)), hard))
    server, count, tally = deploy(stage, 1), AGENTS * TASKS_EACH, Tally()
    tasks = [{"title": f"Task {n}", "status": "pending", "repo": "acme/shop"} for n in range(count)]
    for start in range(0, count, 250):
        server.client.post("/tasks/bulk", json=tasks[start : start + 250])
    bodies = ({"agentId": f"agent-{n}", "repos": ["acme/shop"]} for n in range(AGENTS))
    tokens = [server.client.post("/tokens", json=body).json()["rawToken"] for body in bodies]

    async def everyone() -> None:
        await asyncio.gather(*(outside_agent(Connection(server.url, token), tally) for token in tokens))

    seconds = timed(asyncio.run, everyone())
    rate = len(tally.seconds) / seconds
    centiles = quantiles(tally.seconds, n=100)
    yield Figure(f"Calls of {AGENTS:,} agents", per_second(rate))
    yield Figure("A call's time: median, p99", f"{duration(centiles[49])}, {duration(centiles[98])}")
    done, twice = count_tasks(server, "done"), sum(times > 1 for times in tally.claims.values())
    yield Figure("Tasks done, tasks claimed twice, errors", f"{done:,} of {count:,}, {twice}, {tally.errors.total()}")
    assert done == count and not twice and not tally.errors, tally.errors.most_common(3)


async def outside_agent(connection: Connection, tally: Tally) -> None:
    dice = random.Random(connection.token)

    async def post(path: str) -> Any:
        started = time.perf_counter()
        try:
            async with asyncio.timeout(120):
                return json.loads(await connection.send("POST", path))
        finally:
            tally.seconds.append(time.perf_counter() - started)

    try:
        for _ in range(TASKS_EACH):
            task = (await post("/tasks/claim-next"))["id"]
            tally.claims[task] += 1
            for _ in range(HEARTBEATS_PER_TASK):
                await asyncio.sleep(HEARTBEAT_SECONDS * dice.uniform(0.5, 1.5))
                await post(f"/tasks/{task}/heartbeat")
            await post(f"/tasks/{task}/complete")
    except (RuntimeError, OSError, EOFError) as error:  # the first is how a Connection reports a wrong status
        tally.errors[f"{type(error).__name__} {str(error).partition(': ')[2][:120]}"] += 1
    finally:
        connection.close()
