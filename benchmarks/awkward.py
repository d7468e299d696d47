"""Work that does not go smoothly. The agent and the gate only sleep, and times are in lengths of that gate."""

import time
from collections.abc import Iterator

from benchmarks.figures import Figure, timed, within
from benchmarks.landing import GATE, WORKERS, require_each_landed_once
from benchmarks.stage import Stage, config_with, count_tasks, settle, shell, task_for_tendril, until
from tests.support import landing
from tests.support.repos import Repo
from tests.support.servers import Server

BATCH, CULPRITS = 24, (6, 12, 18)
APPENDERS, INDEPENDENT, GATE_SLOTS = 16, 96, 16


def red_batch(stage: Stage) -> Iterator[Figure]:
    """From the first Merge until the innocent have landed and the culprits are rejected."""
    repo = stage.repository(config_with(f"{GATE}; {landing.GATE}", "attempts = 1"))
    server = stage.serve(repo, workers=WORKERS)
    files = {0: " ".join(f"left-{n}" for n in CULPRITS)} | {n: f"right-{n}" for n in CULPRITS}
    tasks = [task_for_tendril(n, f"touch {files.get(n, f'file{n}')}") for n in range(BATCH)]
    server.client.post("/tasks/bulk", json=tasks)
    until(lambda: count_tasks(server, "blocked") == BATCH)
    plans = {plan["task"]: plan["id"] for plan in server.client.get("/api/v1/plans").json()}
    settle(server)
    started = time.perf_counter()
    for task in tasks:
        server.client.post(f"/api/v1/plans/{plans[task['id']]}/merge")
    until(lambda: count_tasks(server, "in_progress") == 0 and count_tasks(server, "merged") > 0, every=0.1)
    seconds = time.perf_counter() - started
    assert count_tasks(server, "merged") == BATCH - len(CULPRITS), "An innocent plan has not landed."
    yield in_gate_lengths(f"{BATCH} verified plans, of which {len(CULPRITS)} clash with the first", seconds, repo, 9)


def one_file(stage: Stage) -> Iterator[Figure]:
    repo = stage.repository(config_with(GATE, 'land = "merge"'))
    server = stage.serve(repo, workers=WORKERS)
    keep_both = "sed -i '/^[<=>]\\{7\\}/d' README.md"
    lines = [f"sleep 1; grep -qx line{n} README.md || echo line{n} >> README.md; {keep_both}" for n in range(APPENDERS)]
    seconds = land_all(server, repo, lines)
    assert len(repo.show("main", "README.md").splitlines()) == APPENDERS + 1, "A line was lost or doubled."
    yield in_gate_lengths(f"{APPENDERS} tasks that each add a line at the end of one file", seconds, repo, 12)


def gate_slots(stage: Stage) -> Iterator[Figure]:
    repo = stage.repository(config_with(GATE, 'land = "merge"'))
    server = stage.serve(repo, workers=WORKERS, env={"TENDRIL_GATE_SLOTS": str(GATE_SLOTS)})
    seconds = land_all(server, repo, [f"sleep 2; touch file{n}" for n in range(INDEPENDENT)])
    limit = INDEPENDENT * timed(shell, "sleep 2", repo.path) / WORKERS + 2 * timed(shell, GATE, repo.path)
    work = f"{INDEPENDENT} independent tasks with {GATE_SLOTS} gate slots, beside the least that they can take"
    yield within(work, seconds / limit, 1.5, times)


def land_all(server: Server, repo: Repo, scripts: list[str]) -> float:
    started = time.perf_counter()
    server.client.post("/tasks/bulk", json=[task_for_tendril(n, script) for n, script in enumerate(scripts)])
    until(lambda: count_tasks(server, "pending") + count_tasks(server, "in_progress") == 0)
    seconds = time.perf_counter() - started
    require_each_landed_once(repo, len(scripts))
    return seconds


def in_gate_lengths(work: str, seconds: float, repo: Repo, limit: float) -> Figure:
    return within(work, seconds / timed(shell, GATE, repo.path), limit, lambda lengths: f"{lengths:.1f} gate lengths")


def times(ratio: float) -> str:
    return f"{ratio:.2f}x"
