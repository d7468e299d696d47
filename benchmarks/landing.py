"""Times dispatch and the merge queue under a real `tendril up`, with the sandbox on, beside plain git and sh.

python -m benchmarks.landing [batch] [dependent] [throughput] [rough] [--help]

The agent is a shell script, and the gate sleeps: no model is involved. Each figure is a ratio within one run.
"""

import argparse
import json
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import httpx

from benchmarks.pool_bench import make_repository
from tests.support.landing import AGENT, push, script, share, trailers
from tests.support.repos import Repo, make_repo
from tests.support.servers import Server

Json = dict[str, Any]
FLAKES_ONE_IN_20 = 'test "$(od -An -N2 -tu2 /dev/urandom)" -ge 3277'
PATIENCE_SECONDS = 3600


class Figure(NamedTuple):
    work: str
    seconds: float
    beside: str
    other_seconds: float
    target: float

    def __str__(self) -> str:
        ratio = self.other_seconds / self.seconds
        times = f"{self.work}: {self.seconds:.2f} s; {self.beside}: {self.other_seconds:.2f} s"
        return f"{times}; {ratio:.1f}x (target {self.target:g}x, {'met' if ratio >= self.target else 'missed'})"


def batch(folder: Path, options: argparse.Namespace) -> Figure:
    """From the first Merge on independent, verified plans to the last landing."""
    gate = f"sleep {options.gate}"
    repo = make_repo(folder / "shop", {".tendril.toml": config_with(gate)})
    with serving(repo, options.workers) as client:
        queue(client, [task(number, f"touch file{number}") for number in range(options.plans)])
        until(lambda: count(client, "blocked") == options.plans)
        plans = client.get("/api/v1/plans", params={"limit": 200}).json()
        started = time.perf_counter()
        for plan in plans:
            client.post(f"/api/v1/plans/{plan['id']}/merge").raise_for_status()
        until(lambda: count(client, "merged") == options.plans)
        seconds = time.perf_counter() - started
    require_each_landed_once(repo, options.plans)
    in_a_row = options.plans * timed(lambda: shell(gate, repo.path))
    return Figure(f"{options.plans} plans land", seconds, f"{options.plans} times one gate run", in_a_row, 8)


def dependent(folder: Path, options: argparse.Namespace) -> Figure:
    """In a chain of tasks, the median time from one's landing to the first instruction of the next one's agent."""
    repo = Repo(make_repository(folder / "shop", options.files))
    note_the_time = 'date +%s.%N > "started-$TENDRIL_PLAN_ID"'
    repo.commit({".tendril.toml": config_with("true", 'land = "merge"')})
    links = options.chain + 1
    with serving(repo, options.workers) as client:
        queue(client, [task(n, note_the_time) | {"dependencies": [f"T{n - 1}"] if n else []} for n in range(links)])
        until(lambda: count(client, "merged") == links)
        landed = [datetime.fromisoformat(client.get(f"/tasks/T{n}").json()["mergedAt"]) for n in range(links)]
    started = [float(repo.show("main", f"started-{plan}")) for plan in trailers(repo, "Tendril-Plan")]
    gaps = [start - end.timestamp() for end, start in zip(landed, started[1:], strict=False)]
    plain = [timed(lambda: repo.git("worktree", "add", "--detach", tempfile.mkdtemp(dir=folder))) for _ in range(3)]
    work = f"A task lands, and its dependent's agent starts ({options.files} files)"
    return Figure(work, median(gaps), "git worktree add", median(plain), 1)


def throughput(folder: Path, options: argparse.Namespace, *, is_rough: bool = False) -> Figure:
    """From queueing the tasks to the last landing."""
    (flags := folder / "flags").mkdir()
    gate = f"sleep {options.gate}" + (f"; ! rm {flags}/flake 2>/dev/null && {FLAKES_ONE_IN_20}" if is_rough else "")
    top = 'land = "merge"' + ('\nremote = "origin"' if is_rough else "")
    config = config_with(gate, top, f'sandbox.write = ["{flags}"]')
    repo = make_repo(folder / "shop", {".tendril.toml": config})
    base, teammate = share(repo, folder) if is_rough else (repo, None)
    tasks = [task(number, f"sleep {options.agent}; touch file{number}") for number in range(options.tasks)]
    with serving(repo, options.workers) as client:
        if is_rough:
            make_the_flake_known(client, flags / "flake")
        with pushing(teammate, options.push_every) if teammate else nullcontext():
            started = time.perf_counter()
            queue(client, tasks)
            until(lambda: count(client, "pending") + count(client, "in_progress") == 0, every=0.5)
            seconds = time.perf_counter() - started
        if blocked := client.get("/tasks", params={"status": "blocked"}).json()["tasks"]:
            raise SystemExit(f"{len(blocked)} innocent tasks did not land: {blocked[0]['blockedReason']}")
    require_each_landed_once(base, options.tasks)

    sample = min(options.serial, options.tasks)
    with pushing(teammate, options.push_every) if teammate else nullcontext():
        serial = timed(lambda: serial_script(repo, sample, f"sleep {options.agent}", gate, is_rough))
    work = f"{options.tasks} tasks on {options.workers} workers" + (", with a flake and a teammate" if is_rough else "")
    beside = "a serial script" + (f" (scaled from {sample} tasks)" if sample < options.tasks else "")
    return Figure(work, seconds, beside, serial * options.tasks / sample, 4 if is_rough else 5)


def rough(folder: Path, options: argparse.Namespace) -> Figure:
    return throughput(folder, options, is_rough=True)


def serial_script(repo: Repo, tasks: int, agent: str, gate: str, is_rough: bool) -> None:
    """Worktree, agent, gate (once more if it fails), merge. Unlike Tendril, it never tests what it lands."""
    for number in range(tasks):
        name = f"serial{number}"
        work = Repo(repo.path.with_name(name))
        repo.git("worktree", "add", "-b", name, work.path)
        shell(f"{agent}; touch {name}", work.path)
        work.git("add", ".")
        work.git("commit", "-m", name)
        if shell(gate, work.path) or shell(gate, work.path):
            repo.git("merge", name)
            if is_rough:
                push(repo)
        repo.git("worktree", "remove", work.path)


def make_the_flake_known(client: httpx.Client, flag: Path) -> None:
    """As it happens in use: a plan meets the flake, and a person's Merge accepts it."""
    flag.touch()
    body = {"title": "Meet the flake", "description": script("date +%s.%N > first")}
    plan = f"/api/v1/plans/{client.post('/api/v1/plans', json=body).json()['id']}"
    for step in ("approve", "run"):
        client.post(f"{plan}/{step}").raise_for_status()
    until(lambda: client.get(plan).json()["landing_detail"])
    if client.get(plan).json()["landing"] is None:
        client.post(f"{plan}/merge").raise_for_status()
    else:  # by chance the gate failed twice, which is a failure and no flake
        make_the_flake_known(client, flag)
    until(lambda: client.get(plan).json()["landing"] == "merged")


@contextmanager
def serving(repo: Repo, workers: int) -> Iterator[httpx.Client]:
    server = Server(["up", repo.path, "--workers", workers], home=repo.path.with_name("home")).start()
    try:
        yield server.wait_until_ready().client
    finally:
        server.close()


@contextmanager
def pushing(teammate: Repo, seconds: float) -> Iterator[None]:
    done = threading.Event()

    def keep_pushing() -> None:
        while not done.wait(seconds):
            push(teammate, {"teammate": str(time.time())})

    (thread := threading.Thread(target=keep_pushing)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def config_with(gate: str, *lines: str) -> str:
    agent = f'agent = "scripted"\nagents.scripted.command = {json.dumps(["sh", "-c", AGENT])}'
    return "\n".join([agent, f"gates.tests.run = {json.dumps(gate)}", *lines])


def task(number: int, *lines: str) -> Json:
    work = {"id": f"T{number}", "title": f"Task {number}", "description": script(*lines)}
    return work | {"status": "pending", "assignee": "tendril"}


def queue(client: httpx.Client, tasks: list[Json]) -> None:
    client.post("/tasks/bulk", json=tasks).raise_for_status()


def count(client: httpx.Client, status: str) -> int:
    return int(client.get("/tasks", params={"status": status, "limit": 1}).json()["total"])


def require_each_landed_once(base: Repo, tasks: int) -> None:
    if sorted(trailers(base, "Tendril-Task")) != sorted(f"T{number}" for number in range(tasks)):
        raise SystemExit("The base does not hold each task exactly once.")


def until(condition: Callable[[], object], every: float = 0.1) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"No result within {PATIENCE_SECONDS} s.")
        time.sleep(every)


def shell(command: str, folder: Path) -> bool:
    return subprocess.run(["sh", "-c", command], cwd=folder, check=False).returncode == 0


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


BENCHMARKS: dict[str, Callable[[Path, argparse.Namespace], Figure]] = {
    "batch": batch,
    "dependent": dependent,
    "throughput": throughput,
    "rough": rough,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="the benchmarks to run (default: all)")
    for name, kind, default, meaning in (
        ("plans", int, 24, "plans that are merged together"),
        ("files", int, 20_000, "files in the repository of the chain"),
        ("chain", int, 9, "dependents in the chain"),
        ("tasks", int, 200, "tasks in the queue"),
        ("serial", int, 10, "tasks that the serial script really works; its time is scaled to the queue's"),
        ("workers", int, 8, "agents at once"),
        ("agent", float, 1, "seconds that the agent sleeps"),
        ("gate", float, 3, "seconds that the gate sleeps"),
        ("push-every", float, 10, "seconds between the teammate's pushes"),
    ):
        parser.add_argument(f"--{name}", type=kind, default=default, help=f"{meaning} (default: {default})")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {unknown.pop()}; choose from {', '.join(BENCHMARKS)}")
    for name in options.names or BENCHMARKS:
        with tempfile.TemporaryDirectory() as folder:
            print(BENCHMARKS[name](Path(folder).resolve(), options), flush=True)


if __name__ == "__main__":
    main()
