"""Work with very many files or very much output. The agent and the gate are shell scripts."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import mean

from benchmarks.awkward import times
from benchmarks.figures import Figure, duration, timed, within
from benchmarks.landing import GATE, WORKERS
from benchmarks.stage import Stage, approved_plan, completed, config_with, settle, until
from tests.support.servers import Server

INSTALLED_FILES, FILES_IN_A_PACKAGE, PLANS = 100_000, 10, 5
PRINTED_MEGABYTES = 40
OUTPUTS = {
    "long lines": "yes $(seq -s ' ' 60)",
    "short lines": "seq 10000000",
    "one line": "tr '\\0' x < /dev/zero",
    "random bytes": "cat /dev/urandom",
}


def large_install(stage: Stage) -> Iterator[Figure]:
    """Each plan starts the moment that the one before has landed. The first fills the pool, and is not counted."""

    def usual_seconds(name: str, files: int) -> float:
        packages = f"seq -f node_modules/package%g {files // FILES_IN_A_PACKAGE}"
        modules = f"awk '{{ for (n = 0; n < {FILES_IN_A_PACKAGE}; n++) print $0 FS n }}' FS=/module"
        setup = f"{packages} | xargs mkdir -p node_modules; {packages} | {modules} | xargs -r touch"
        repo = stage.repository(config_with(GATE, 'land = "merge"', f'setup = "{setup}"'), name=name)
        repo.commit({".gitignore": "node_modules\n"})
        server = stage.serve(repo, workers=WORKERS)
        land_one(server, f"test $(find node_modules -type f | wc -l) = {files} && touch counted")
        settle(server)
        return mean(land_one(server, f"sleep 1; touch file{n}") for n in range(PLANS))

    small, large = usual_seconds("small", 0), usual_seconds("large", INSTALLED_FILES)
    work = f"A plan with {INSTALLED_FILES:,} files in node_modules ({duration(large)}), beside one with none"
    yield within(work, large / small, 1.3, times)


def land_one(server: Server, script: str) -> float:
    plan = approved_plan(server, script)
    started = time.perf_counter()
    server.client.post(f"{plan}/run")
    completed(server, plan, every=0.05)
    until(lambda: server.client.get(plan).json()["landing"] == "merged", every=0.05)
    return time.perf_counter() - started


def loud_output(stage: Stage) -> Iterator[Figure]:
    server = stage.serve(stage.repository(config_with("sh gate")), workers=WORKERS)
    create_task(server)  # the first request loads its code
    settle(server)
    prints = {kind: f"{command} | head -c {PRINTED_MEGABYTES}000000" for kind, command in OUTPUTS.items()}
    scripts = {f"an agent prints {kind}": f"{command}; touch gate" for kind, command in prints.items()}
    scripts["a gate prints short lines"] = f"echo '{prints['short lines']}' > gate"
    for what, script in scripts.items():
        work = f"The slowest `POST /tasks` while {what}, {PRINTED_MEGABYTES} MB in all"
        yield within(work, slowest_creation(server, approved_plan(server, script)), 0.25, duration)


def slowest_creation(server: Server, plan: str) -> float:
    server.client.post(f"{plan}/run")
    slowest = 0.0
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(completed, server, plan)
        while not run.done():
            slowest = max(slowest, timed(create_task, server))
            time.sleep(0.01)
        run.result()
    return slowest


def create_task(server: Server) -> None:
    server.client.post("/tasks", json={"title": "One more", "status": "pending", "repo": "acme/shop"})
