"""Work that does not go smoothly. The agent and the gate only sleep, and times are in lengths of that gate."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.figures import Figure, duration, timed, within
from benchmarks.landing import GATE, WORKERS, require_each_landed_once
from benchmarks.stage import Stage, approved_plan, config_with, count_tasks, settle, shell, task_for_tendril, until
from tests.support import landing
from tests.support.repos import Repo
from tests.support.servers import Server

BATCH, CULPRITS = 24, (6, 12, 18)
APPENDERS, INDEPENDENT, GATE_SLOTS = 16, 96, 16
INSTALLED_FILES, PRINTED_MEGABYTES = 100_000, 40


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


def large_install(stage: Stage) -> Iterator[Figure]:
    """The median of five plans, each from its start to its landing, after two that are not counted."""

    def usual_seconds(name: str, files: int) -> float:
        folders = f"seq -f node_modules/package%g {files // 50} | xargs mkdir -p node_modules"
        fill = "for package in node_modules/*/; do (cd $package && touch $(seq -f file%g.js 50)); done"
        setup = f'setup = "{folders}; {fill if files else "true"}"'
        repo = stage.repository(config_with(GATE, 'land = "merge"', setup), name=name)
        repo.commit({".gitignore": "node_modules\n"})
        server = stage.serve(repo, workers=WORKERS)
        return median([land_one(server, f"sleep 1; touch file{n}") for n in range(7)][2:])

    ratio = usual_seconds("large", INSTALLED_FILES) / usual_seconds("small", 0)
    yield within(f"A plan with {INSTALLED_FILES:,} files in node_modules, beside one with none", ratio, 1.3, times)


def loud_agent(stage: Stage) -> Iterator[Figure]:
    server = stage.serve(stage.repository(config_with()), workers=WORKERS)
    outputs = {"long lines": "yes $(seq -s ' ' 60)", "short lines": "seq 10000000"}
    for kind, command in outputs.items():
        plan = approved_plan(server, f"{command} | head -c {PRINTED_MEGABYTES}000000; touch done")
        with ThreadPoolExecutor(1) as pool:
            server.client.post(f"{plan}/run")
            ended = pool.submit(until, lambda: not server.client.get(f"{plan}/logs?after={2**62}").json()["running"])  # noqa: B023
            slowest = 0.0
            while not ended.done():
                slowest = max(slowest, timed(create_task, server))
                time.sleep(0.01)
        work = f"The slowest `POST /tasks` while an agent prints {PRINTED_MEGABYTES} MB in {kind}"
        yield within(work, slowest, 0.25, duration)


def create_task(server: Server) -> None:
    server.client.post("/tasks", json={"title": "One more", "status": "pending", "repo": "acme/shop"})


def land_all(server: Server, repo: Repo, scripts: list[str]) -> float:
    started = time.perf_counter()
    server.client.post("/tasks/bulk", json=[task_for_tendril(n, script) for n, script in enumerate(scripts)])
    until(lambda: count_tasks(server, "pending") + count_tasks(server, "in_progress") == 0)
    seconds = time.perf_counter() - started
    require_each_landed_once(repo, len(scripts))
    return seconds


def land_one(server: Server, script: str) -> float:
    plan = approved_plan(server, script)
    started = time.perf_counter()
    server.client.post(f"{plan}/run")
    until(lambda: server.client.get(plan).json()["landing"] == "merged", every=0.05)
    return time.perf_counter() - started


def in_gate_lengths(work: str, seconds: float, repo: Repo, limit: float) -> Figure:
    return within(work, seconds / timed(shell, GATE, repo.path), limit, lambda lengths: f"{lengths:.1f} gate lengths")


def times(ratio: float) -> str:
    return f"{ratio:.2f}x"
