"""From the queue to the base, beside a serial script. The agent and the gate only sleep."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.figures import Figure, duration, sooner, timed, within
from benchmarks.stage import Stage, approved_plan, config_with, count_tasks, shell, task_for_tendril, until
from tests.support.landing import push, share, trailers
from tests.support.repos import Repo
from tests.support.servers import Server

TASKS, WORKERS, BATCH, CHAIN = 200, 8, 24, 20
SERIAL_SAMPLE = 3  # tasks that the script really works; their median stands for all
AGENT, GATE = "sleep 1", "sleep 3"
FLAKES_ONE_IN_20 = 'test "$(od -An -N2 -tu2 /dev/urandom)" -ge 3277'
PUSH_SECONDS = 10


def batch(stage: Stage) -> Iterator[Figure]:
    """From the first Merge on independent, verified plans to the last landing."""
    repo = stage.repository(config_with(GATE))
    server = stage.serve(repo, workers=WORKERS)
    server.client.post("/tasks/bulk", json=[task_for_tendril(n, f"touch file{n}") for n in range(BATCH)])
    until(lambda: count_tasks(server, "blocked") == BATCH)
    plans = server.client.get("/api/v1/plans").json()
    started = time.perf_counter()
    for plan in plans:
        server.client.post(f"/api/v1/plans/{plan['id']}/merge")
    until(lambda: count_tasks(server, "merged") == BATCH, every=0.1)
    seconds = time.perf_counter() - started
    require_each_landed_once(repo, BATCH)
    in_a_row = BATCH * timed(shell, GATE, repo.path)
    yield sooner(f"{BATCH} verified plans land", seconds, f"{BATCH} times one gate run", in_a_row, 8)


def stack(stage: Stage) -> Iterator[Figure]:
    """A chain under `review`: from queueing it until all is verified, and from one Merge to the last landing."""
    repo = stage.repository(config_with(GATE))
    server = stage.serve(repo, workers=WORKERS)
    tasks = [task_for_tendril(n, f"{AGENT}; touch file{n}") for n in range(CHAIN)]
    for parent, child in pairwise(tasks):
        child["dependencies"] = [parent["id"]]
    agent, gate = timed(shell, AGENT, repo.path), timed(shell, GATE, repo.path)

    started = time.perf_counter()
    server.client.post("/tasks/bulk", json=tasks)
    until(lambda: count_tasks(server, "blocked") == CHAIN)
    seconds = time.perf_counter() - started
    yield sooner(f"A chain of {CHAIN} is verified", seconds, "its agents and gates", CHAIN * (agent + gate), 1 / 1.2)

    plans = server.client.get("/api/v1/plans").json()  # the newest first
    started = time.perf_counter()
    shown = {"stack": True, "commits": [plan["commit"] for plan in plans]}
    server.client.post(f"/api/v1/plans/{plans[0]['id']}/merge", json=shown)
    until(lambda: count_tasks(server, "merged") == CHAIN, every=0.1)
    yield within("One Merge lands it", time.perf_counter() - started, 2 * gate, duration)
    assert trailers(repo, "Tendril-Task") == [task["id"] for task in tasks], "The base does not hold them in order."


def queue(stage: Stage, *, is_rough: bool = False) -> Iterator[Figure]:
    """From queueing the tasks to the last landing."""
    (flags := stage.folder / "flags").mkdir()
    gate = GATE + (f"; ! rm {flags}/flake 2>/dev/null && {FLAKES_ONE_IN_20}" if is_rough else "")
    remote = 'remote = "origin"' if is_rough else ""
    repo = stage.repository(config_with(gate, 'land = "merge"', remote, f'sandbox.write = ["{flags}"]'))
    base, teammate = share(repo, stage.folder) if is_rough else (repo, None)
    server = stage.serve(repo, workers=WORKERS)
    if is_rough:
        make_the_flake_known(server, flags / "flake")
    with pushing(teammate) if teammate else nullcontext():
        started = time.perf_counter()
        server.client.post("/tasks/bulk", json=[task_for_tendril(n, f"{AGENT}; touch file{n}") for n in range(TASKS)])
        until(lambda: count_tasks(server, "pending") + count_tasks(server, "in_progress") == 0, every=0.5)
        seconds = time.perf_counter() - started
        serial = TASKS * median(timed(serial_task, repo, f"serial{n}", gate, is_rough) for n in range(SERIAL_SAMPLE))
    work = f"{TASKS} tasks from queue to base" + (", with a flake and a teammate" if is_rough else "")
    yield sooner(work, seconds, f"a serial script, scaled from {SERIAL_SAMPLE} tasks", serial, 4 if is_rough else 5)
    blocked = server.client.get("/tasks", params={"status": "blocked"}).json()["tasks"]
    yield Figure("Innocent tasks that did not land", str(len(blocked)))
    assert not blocked, blocked[0]["blockedReason"]
    require_each_landed_once(base, TASKS)


def rough_queue(stage: Stage) -> Iterator[Figure]:
    return queue(stage, is_rough=True)


def serial_task(repo: Repo, name: str, gate: str, is_rough: bool) -> None:
    """Worktree, agent, gate (once more if it fails), merge. Unlike Tendril, it never tests what it lands."""
    work = Repo(repo.path.with_name(name))
    repo.git("worktree", "add", "-b", name, work.path)
    shell(f"{AGENT}; touch {name}", work.path)
    work.git("add", ".")
    work.git("commit", "-m", name)
    if shell(gate, work.path) or shell(gate, work.path):
        repo.git("merge", name)
        if is_rough:
            push(repo)
    repo.git("worktree", "remove", work.path)


def make_the_flake_known(server: Server, flag: Path) -> None:
    """As it happens in use: a plan meets the flake, and a person's Merge accepts it."""
    flag.touch()
    client, plan = server.client, approved_plan(server, "date +%s.%N > first")
    client.post(f"{plan}/run")
    until(lambda: client.get(plan).json()["landing_detail"])
    if client.get(plan).json()["landing"] is None:
        client.post(f"{plan}/merge")
    else:  # by chance the gate failed twice, which is a failure and no flake
        make_the_flake_known(server, flag)
    until(lambda: client.get(plan).json()["landing"] == "merged")


@contextmanager
def pushing(teammate: Repo) -> Iterator[None]:
    done = threading.Event()

    def keep_pushing() -> None:
        while not done.wait(PUSH_SECONDS):
            push(teammate, {"teammate": str(time.time())})

    (thread := threading.Thread(target=keep_pushing)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def require_each_landed_once(base: Repo, tasks: int) -> None:
    expected = sorted(f"T{number}" for number in range(tasks))
    assert sorted(trailers(base, "Tendril-Task")) == expected, "The base does not hold each task exactly once."
