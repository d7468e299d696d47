"""How soon the terminal's commands end, and the time and memory of a large import."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from statistics import median

from benchmarks.figures import Figure, duration, megabytes, sooner, timed
from benchmarks.stage import MANAGE_CHECK, Stage, config_with, run
from tests.support.servers import TENDRIL, Server

ROUNDS = 7
ROWS = 100_000


def terminal(stage: Stage) -> Iterator[Figure]:
    server = stage.serve(stage.repository(config_with()))
    for number in range(50):
        server.client.post("/api/v1/plans", json={"title": f"Plan {number}"})
        server.client.post("/tasks", json={"title": f"Task {number}", "status": "done"})
    check = median(timed(run, MANAGE_CHECK, server) for _ in range(ROUNDS))
    for words in ("--help", "plans list", "tasks list"):
        seconds = median(timed(run, [TENDRIL, *words.split()], server) for _ in range(ROUNDS))
        yield sooner(f"`tendril {words}`", seconds, "`manage.py check`", check)

    with (path := stage.folder / "tasks.jsonl").open("w") as file:
        for number in range(ROWS):
            task = {"id": f"T-{number}", "title": f"Task {number}", "status": "done", "description": "Words. " * 70}
            print(json.dumps(task), file=file)
    yield transfer(server, "import", str(path))
    yield transfer(server, "export")


def transfer(server: Server, *words: str) -> Figure:
    started = time.perf_counter()
    process = subprocess.Popen([TENDRIL, *words], env=server.env, cwd=server.cwd, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"tendril {words[0]} failed"
    cost = f"{duration(time.perf_counter() - started)}, {megabytes(usage.ru_maxrss * 1024)}"
    return Figure(f"`tendril {words[0]}`, {ROWS:,} tasks", cost)
