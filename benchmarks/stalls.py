"""The task API's rate while other callers wait on the same server."""

import asyncio
import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from benchmarks import task_store
from benchmarks.figures import Figure, faster
from benchmarks.load import Connection
from benchmarks.stage import Stage, approved_plan, completed, config_with, until
from tests.support.servers import Server

VERIFIERS, WATCHERS = 40, 20
POLL_SECONDS = 0.25  # as `tendril logs` follows a busy run
ROWS = ("get", "heartbeat")
NO_STALL = 0.5
SECONDS = 2


def stalls(stage: Stage) -> Iterator[Figure]:
    hold = stage.folder / "flags" / "hold"
    hold.parent.mkdir()
    held = f"test -e {hold}"
    gate = f"while {held}; do sleep 0.2; done"
    server = stage.serve(stage.repository(config_with(gate, f'sandbox.read = ["{hold.parent}"]')))
    client, store = server.client, task_store.store_on(server, task_store.TASKS)
    client.post(f"{(plan := approved_plan(server, 'touch change'))}/run")
    verified = completed(server, plan)["id"]
    alone = {row: task_store.measure(store, row, SECONDS) for row in ROWS}

    @contextmanager
    def crowd(size: int, each: Callable[[], object]) -> Iterator[None]:
        with ThreadPoolExecutor(size) as pool:
            calls = [pool.submit(each) for _ in range(size)]
            try:
                time.sleep(4)  # for all of them to arrive
                yield
                assert not any(call.done() for call in calls), "A caller was not waiting."
            finally:
                hold.unlink()
        for call in calls:
            call.result()

    def figures(meanwhile: str) -> list[Figure]:
        rates = {row: task_store.measure(store, row, SECONDS) for row in ROWS}
        return [faster(f"{row}, while {meanwhile}", rates[row], "alone", alone[row], NO_STALL) for row in ROWS]

    hold.touch()
    with crowd(VERIFIERS, lambda: client.post("/api/v1/verification/run", json={"plan_id": verified, "suite": "all"})):
        yield from figures(f"{VERIFIERS} verification calls wait")

    hold.touch()
    talking = approved_plan(server, f"while {held}; do echo working; sleep 0.05; done; touch change")
    client.post(f"{talking}/run")
    until(lambda: client.get(talking).json()["phase"] == "agent")
    with crowd(WATCHERS, lambda: asyncio.run(watch(server, talking))):
        yield from figures(f"{WATCHERS} people watch a log")


async def watch(server: Server, plan: str) -> None:
    """The calls that `tendril logs --follow` makes."""
    connection, page = Connection(server.url, server.token), {"after": 0, "running": True}
    while page["running"]:
        await asyncio.sleep(POLL_SECONDS)
        await connection.send("GET", plan)
        page = json.loads(await connection.send("GET", f"{plan}/logs?after={page['after']}"))
    connection.close()
