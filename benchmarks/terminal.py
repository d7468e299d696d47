"""How soon the terminal's commands end, beside `manage.py check`; and the time and memory of a large import.

python -m benchmarks.terminal [ROWS]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.support.repos import make_repo
from tests.support.servers import TENDRIL, Server

ROUNDS = 9
ROWS = 100_000
CHECK = [sys.executable, str(Path(__file__).parents[1] / "manage.py"), "check"]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def measure(command: list[str], server: Server, cwd: Path) -> Cost:
    started = time.perf_counter()
    process = subprocess.Popen(command, env=server.env, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{command} failed"
    kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, kilobytes / 1024)


def start_up(server: Server, cwd: Path) -> None:
    commands = {"manage.py check": CHECK}
    commands |= {f"tendril {words}": [str(TENDRIL), *words.split()] for words in ("--help", "plans list", "tasks list")}
    rounds = [[measure(command, server, cwd) for command in commands.values()] for _ in range(ROUNDS)]
    medians = [Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True)]
    for name, cost in zip(commands, medians, strict=True):
        wall, cpu = medians[0].seconds / cost.seconds, medians[0].cpu_seconds / cost.cpu_seconds
        print(
            f"{name:20} {cost.seconds * 1000:5.0f} ms ({wall:.1f}x), CPU {cost.cpu_seconds * 1000:5.0f} ms ({cpu:.1f}x)"
        )


def transfer(server: Server, folder: Path, rows: int) -> None:
    with (path := folder / "tasks.jsonl").open("w") as file:
        for number in range(rows):
            task = {"id": f"T-{number}", "title": f"Task {number}", "status": "done", "description": "Words. " * 70}
            print(json.dumps(task), file=file)
    for words in (["import", str(path)], ["export"]):
        cost = measure([str(TENDRIL), *words], server, folder)
        print(
            f"tendril {words[0]:12} {rows:,} rows in {cost.seconds:.1f} s; the command's peak: {cost.megabytes:.0f} MB"
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        repo = make_repo(Path(name, "shop"))
        server = Server(["up", repo.path], home=Path(name, "home")).start()
        try:
            server.wait_until_ready()
            for number in range(50):
                server.client.post("/api/v1/plans", json={"title": f"Plan {number}"}).raise_for_status()
                server.client.post("/tasks", json={"title": f"Task {number}", "status": "done"}).raise_for_status()
            start_up(server, repo.path)
            transfer(server, Path(name), int(sys.argv[1]) if sys.argv[1:] else ROWS)
        finally:
            server.close()


if __name__ == "__main__":
    main()
