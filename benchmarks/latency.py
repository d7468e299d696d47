"""How soon one piece of work starts and ends, beside plain git."""

import random
import sys
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.figures import Figure, sooner, timed
from benchmarks.stage import (
    MANAGE_CHECK,
    Stage,
    approved_plan,
    completed,
    config_with,
    count_tasks,
    file_name,
    run,
    settle,
    shell,
    task_for_tendril,
    until,
)
from tests.support.landing import trailers
from tests.support.repos import Repo
from tests.support.servers import Server

FILES, FILES_PER_COMMIT, ROUNDS = 20_000, 10, 7
WORKTREES, WORKTREE_FILES = 100, 2000
NOTES_THE_TIME = 'date +%s.%N > "started-$TENDRIL_PLAN_ID"'
SETUP = f"{Path(sys.executable).resolve()} -m venv .venv"  # it installs pip, and needs no network
ADD = "`git worktree add`"


class Lap(NamedTuple):
    """Seconds from the `run` request."""

    to_agent: float
    to_end: float


def small_repository(stage: Stage) -> Iterator[Figure]:
    repo = stage.repository(config_with(agent=NOTES_THE_TIME), files=50)
    server = stage.serve(repo)
    lap = typical_lap(server, repo, files=50)
    check = median(timed(run, MANAGE_CHECK, server) for _ in range(3))
    yield sooner("`run` to the agent's first instruction, 50 files", lap.to_agent, "`manage.py check`", check, 1)
    yield sooner("A whole plan, 50 files", lap.to_end, "three `manage.py check`", 3 * check, 1)


def large_repository(stage: Stage) -> Iterator[Figure]:
    repo = stage.repository(config_with(agent=NOTES_THE_TIME), files=FILES)
    server = stage.serve(repo)
    lap, hurried = typical_lap(server, repo), typical_lap(server, repo, at_once=True)
    add = plain_checkout(server, repo)
    yield sooner("`run` to the agent's first instruction", lap.to_agent, ADD, add, 5)
    yield sooner("The same, the instant after the base moved", hurried.to_agent, ADD, add, 5)
    yield sooner("A whole plan", lap.to_end, f"two {ADD}", 2 * add, 2)


def with_setup(stage: Stage) -> Iterator[Figure]:
    repo = stage.repository(config_with("true", f'setup = "{SETUP}"', agent=NOTES_THE_TIME), files=FILES)
    server = stage.serve(repo)
    lap, plain = typical_lap(server, repo), plain_checkout(server, repo, SETUP)
    yield sooner("`run` to the agent, with a `setup`", lap.to_agent, f"{ADD} and `python -m venv`", plain, 20)


def dependent(stage: Stage) -> Iterator[Figure]:
    """In a chain of tasks, from one's landing to the first instruction of the next one's agent."""
    repo = stage.repository(config_with("true", 'land = "merge"', agent=NOTES_THE_TIME), files=FILES)
    server, links = stage.serve(repo), range(ROUNDS + 3)
    settle(server)
    chain = [task_for_tendril(n) | {"dependencies": [f"T{n - 1}"] if n else []} for n in links]
    server.client.post("/tasks/bulk", json=chain)
    until(lambda: count_tasks(server, "merged") + count_tasks(server, "blocked") * len(chain) >= len(chain), every=0.5)
    landed = [moment(server.client.get(f"/tasks/T{n}").json()["mergedAt"]) for n in links]
    started = [agent_start(repo, "main", plan) for plan in trailers(repo, "Tendril-Plan")]
    gap = median(start - end for end, start in zip(landed, started[1:], strict=False))
    yield sooner("A task lands, and its dependent's agent starts", gap, ADD, plain_checkout(server, repo), 1)


def worktree_list(stage: Stage) -> Iterator[Figure]:
    """Before each listing one more worktree is edited, and the listing must show it."""
    server = stage.serve(stage.repository(config_with(), files=WORKTREE_FILES))
    made = (server.client.post("/api/v1/worktrees", json={"branch": f"branch{n}"}) for n in range(WORKTREES))
    worktrees = [Repo(Path(reply.json()["path"])) for reply in made]
    settle(server)

    def listing(edited: int) -> None:
        rows = server.client.get("/api/v1/worktrees", params={"limit": 200}).json()
        dirty = {row["path"] for row in rows if not row["clean"]}
        assert dirty == {str(worktree.path) for worktree in worktrees[:edited]}, "The listing is stale."

    listings, loops = [], []
    for number in range(ROUNDS):
        worktrees[number].write({file_name(number): "Edited.\n"})
        listings.append(timed(listing, number + 1))
        loops.append(timed(lambda: [worktree.git("status", "--porcelain") for worktree in worktrees]))
    work = f"`GET /worktrees`, {WORKTREES} of {WORKTREE_FILES:,} files, never stale"
    yield sooner(work, median(listings), "a loop of `git status`", median(loops), 1)


def typical_lap(server: Server, repo: Repo, *, files: int = FILES, at_once: bool = False) -> Lap:
    """The base moves before each run. Unless `at_once`, Tendril then has a moment to follow it."""
    laps = []
    for _ in range(ROUNDS + 1):
        plan = approved_plan(server)
        settle(server)
        repo.commit({file_name(n): f"{time.time()}\n" for n in random.sample(range(files), FILES_PER_COMMIT)})
        time.sleep(0 if at_once else 0.5)
        asked = time.time()
        server.client.post(f"{plan}/run")
        done = completed(server, plan)
        laps.append(Lap(agent_start(repo, done["commit"], done["id"]) - asked, completion(server, done["id"]) - asked))
    return Lap(*map(median, zip(*laps[1:], strict=True)))  # the first may have waited for the pool to fill


def plain_checkout(server: Server, repo: Repo, setup: str = "") -> float:
    def make(path: Path) -> None:
        repo.git("worktree", "add", "--detach", path)
        assert not setup or shell(setup, path)

    times = []
    for number in range(3):
        settle(server)
        times.append(timed(make, repo.path.with_name(f"plain{number}")))
    return median(times)


def agent_start(repo: Repo, commit: str, plan_id: str) -> float:
    return float(repo.show(commit, f"started-{plan_id}"))


def completion(server: Server, plan_id: str) -> float:
    events = server.client.get("/api/v1/events", params={"subject_id": plan_id, "limit": 200}).json()
    return next(moment(e["at"]) for e in events if (e["subject_id"], e["action"]) == (plan_id, "completed"))


def moment(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()
