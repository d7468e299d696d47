"""The task API's rates over HTTP: beside another store that speaks it, and beside a store ten times as large."""

import asyncio
import itertools
import json
import random
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from statistics import mean
from typing import Any

from benchmarks import load
from benchmarks.figures import Figure, faster
from benchmarks.load import Connection
from benchmarks.stage import Stage, config_with, settle
from tests.support.servers import Server

AGENTS = load.CALLERS
TASKS = 10_000
OPEN_TASKS = 320
BULK_SIZE = 250
TURNS, TURN_SECONDS = 2, 1.25
TARGETS = {
    "get": 3, "list": 4, "ready": 100, "blocked": 200, "heartbeat": 2, "patch": 2, "cycle": 30, "create": 2, "bulk": 3,
}  # fmt: skip


def beside_the_peer(stage: Stage) -> Iterator[Figure]:
    assert stage.peer
    stores = own_store(stage, TASKS), filled(Store(*stage.peer, size=TASKS))
    for row, target in TARGETS.items():
        ours, theirs = in_turns(stores, row)
        yield faster(row, ours, "the peer", theirs, target)


def ten_times_larger(stage: Stage) -> Iterator[Figure]:
    stores = own_store(stage, TASKS * 10), own_store(stage, TASKS)
    for row in ("get", "ready", "heartbeat", "cycle"):
        large, usual = in_turns(stores, row)
        yield faster(f"{row}, {TASKS * 10:,} tasks", large, f"{TASKS:,} tasks", usual, 0.8)


@dataclass
class Store:
    url: str
    admin_token: str
    size: int
    agent_tokens: list[str] = field(default_factory=list)
    serial: "itertools.count[int]" = field(default_factory=itertools.count)


def task(key: str, status: str, agent: int, needs: list[str]) -> dict[str, Any]:
    return {
        "id": key, "title": f"Change {key}", "status": status, "repo": "org/repo", "branch": f"feat/{key}",
        "assignee": f"agent-{agent}", "session": f"batch-{agent % 5}", "dependencies": needs,
        "description": "Some words about the change. " * 18, "acceptanceCriteria": ["it works", "it is tested"],
    }  # fmt: skip


async def fill(store: Store) -> None:
    """A long closed history, one held task per agent, and open tasks of which half are ready."""
    admin = Connection(store.url, store.admin_token)
    closed = store.size - OPEN_TASKS - AGENTS
    rows = [task(f"H-{n}", "done", n % AGENTS, [f"H-{n - 1}"] if n else []) for n in range(closed)]
    rows += [task(f"HELD-{n}", "pending", n, []) for n in range(AGENTS)]
    half = OPEN_TASKS // 2
    rows += [
        task(f"O-{n}", "pending", n % AGENTS, [f"H-{n}" if n < half else f"O-{n - half}"]) for n in range(OPEN_TASKS)
    ]
    for start in range(0, len(rows), BULK_SIZE):
        await admin.send("POST", "/tasks/bulk", rows[start : start + BULK_SIZE])
    for n in range(AGENTS):
        minted = await admin.send("POST", "/tokens", {"label": "bench", "agentId": f"agent-{n}"}, 201)
        store.agent_tokens.append(json.loads(minted)["rawToken"])
        await admin.send("POST", f"/tasks/HELD-{n}/claim", {"claimedBy": f"agent-{n}"})
    ready = json.loads(await admin.send("GET", "/tasks?ready=true"))
    if (ready["total"], len(ready["tasks"])) != (half, half):
        raise RuntimeError(f"{store.url}: {ready['total']} tasks are ready, expected {half}")
    admin.close()


Step = Callable[[Store, int, Connection, Connection], Awaitable[Any]]


async def cycle(store: Store, n: int, agent: Connection, admin: Connection) -> None:
    """One task from creation to done, as the API page's own example works it."""
    await admin.send("POST", "/tasks", task(f"C-{next(store.serial)}", "pending", n, []), 201)
    key = json.loads(await agent.send("GET", "/tasks?ready=true"))["tasks"][0]["id"]
    await agent.send("POST", f"/tasks/{key}/claim", {})
    await agent.send("PATCH", f"/tasks/{key}", {"status": "in_progress", "startedAt": "2027-01-01T10:00:00Z"})
    await agent.send("POST", f"/tasks/{key}/heartbeat")
    await agent.send("POST", f"/tasks/{key}/complete")


def closed_task(store: Store, n: int) -> dict[str, Any]:
    return task(f"N-{next(store.serial)}", "done", n, [])


# name: (concurrent callers, step). Rows that grow the table come last.
ROWS: dict[str, tuple[int, Step]] = {
    "get": (AGENTS, lambda s, n, agent, admin: admin.send("GET", f"/tasks/H-{random.randrange(s.size // 2)}")),
    "list": (
        AGENTS,
        lambda s, n, agent, admin: admin.send("GET", f"/tasks?status=done&offset={random.randrange(200)}"),
    ),
    "ready": (AGENTS, lambda s, n, agent, admin: agent.send("GET", "/tasks?ready=true")),
    "blocked": (1, lambda s, n, agent, admin: admin.send("GET", "/tasks?state=blocked")),
    "heartbeat": (AGENTS, lambda s, n, agent, admin: agent.send("POST", f"/tasks/HELD-{n}/heartbeat")),
    "patch": (
        AGENTS,
        lambda s, n, agent, admin: agent.send("PATCH", f"/tasks/HELD-{n}", {"note": str(next(s.serial))}),
    ),
    "cycle": (AGENTS, cycle),
    "create": (AGENTS, lambda s, n, agent, admin: admin.send("POST", "/tasks", closed_task(s, n), 201)),
    "bulk": (
        1,
        lambda s, n, agent, admin: admin.send("POST", "/tasks/bulk", [closed_task(s, n) for _ in range(BULK_SIZE)]),
    ),
}


def own_store(stage: Stage, size: int) -> Store:
    return store_on(stage.serve(stage.repository(config_with(), name=f"shop{size}")), size)


def store_on(server: Server, size: int) -> Store:
    store = filled(Store(server.url, server.token, size))
    settle(server)
    return store


def filled(store: Store) -> Store:
    asyncio.run(fill(store))
    measure(store, "get", 1)  # warms it up
    return store


def in_turns(stores: tuple[Store, Store], row: str) -> list[float]:
    """The stores alternate, so that a passing disturbance falls on both."""
    turns = [[measure(store, row) for store in stores] for _ in range(TURNS)]
    return [mean(rates) for rates in zip(*turns, strict=True)]


def measure(store: Store, row: str, seconds: float = TURN_SECONDS) -> float:
    callers, step = ROWS[row]

    async def run() -> float:
        tokens = [(token, store.admin_token) for token in store.agent_tokens[:callers]]
        pairs = [[Connection(store.url, token) for token in pair] for pair in tokens]
        try:
            return await load.rate([partial(step, store, n, *pair) for n, pair in enumerate(pairs)], seconds)
        finally:
            for connection in itertools.chain(*pairs):
                connection.close()

    return asyncio.run(run())
