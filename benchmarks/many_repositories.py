"""One instance with a few repositories and with many: every list, their upkeep, and what it costs when idle."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.figures import Figure, megabytes
from benchmarks.interfaces import Person, Seconds, small_and_large
from benchmarks.stage import Stage, busy_share, config_with, count_tasks, settle, task_for_tendril, until
from tests.support.repos import Repo
from tests.support.servers import Server

FEW, MANY = 5, 50
IDLE_SECONDS = 60  # in which every sweep but the hourly ones has its turn
SCHEDULE = 'schedules.tidy = { cron = "0 3 29 2 *", title = "Tidy up" }'
READS = (
    *("GET /api/v1/repositories", "GET /api/v1/schedules", "GET /api/v1/digest", "GET /api/v1/worktrees"),
    *("GET /api/v1/pauses", "GET /api/v1/troubles", "GET /metrics"),
    *("/admin/", "/admin/worktrees/repository/", "/admin/worktrees/worktree/", "/admin/schedules/schedule/"),
    *("/admin/landing/entry/", "/admin/charts/", "/admin/agents/", "/admin/plans/plan/add/", "/admin/plans/pause/add/"),
    *("tendril repos list", "tendril schedules list", "tendril digest", "tendril doctor"),
    *("tendril plans add Something --repo {name}", "MCP digest", "MCP worktree_list"),
)


def many_repositories(stage: Stage) -> Iterator[Figure]:
    return small_and_large(stage, day, "repositories", FEW, MANY)


def idle(stage: Stage) -> Iterator[Figure]:
    servers = [serve(stage, count)[0] for count in (1, MANY)]
    for server in servers:
        settle(server)
    time.sleep(5)
    with ThreadPoolExecutor() as pool:
        one, many = pool.map(lambda server: busy_share(server, IDLE_SECONDS), servers)
    yield Figure(f"Idle with {MANY} repositories, share of one core", f"{many:.1%}", f"with one: {one:.1%}")
    one, many = (sum(process.memory_full_info().pss for process in server.family()) for server in servers)
    yield Figure("Its memory, summed PSS", megabytes(many), f"with one: {megabytes(one)}")


def serve(stage: Stage, count: int) -> tuple[Server, list[Repo]]:
    """Each repository has a schedule, and a stack of two plans that wait for review."""
    repos = [stage.repository(config_with("true", SCHEDULE), name=f"r{number}of{count}") for number in range(count)]
    server = stage.serve(repos[0])
    for number, repo in enumerate(repos):
        name = server.client.post("/api/v1/repositories", json={"source": str(repo.path)}).json()["name"]
        parent, child = (task_for_tendril(n, f"touch file{n}") | {"repo": name} for n in (2 * number, 2 * number + 1))
        server.client.post("/tasks/bulk", json=[parent, child | {"dependencies": [parent["id"]]}])
    until(lambda: count_tasks(server, "blocked") == 2 * count, every=0.5)
    return server, repos


def day(stage: Stage, count: int) -> Seconds:
    server, (*_, repo) = serve(stage, count)
    person = Person(stage, server)
    registered = person.api.get("/api/v1/repositories").json()
    person.ids = next(one for one in registered if one["source"] == str(repo.path))
    person.ids["schedule"] = person.api.get("/api/v1/schedules").json()[0]["id"]
    settle(server)
    person.repeats(*READS)

    repo.git("switch", "--create", "feature")
    repo.commit({"by_hand": "A person wrote this.\n"})
    repo.git("switch", "main")
    with person.timing("From Submit of a branch until it has passed"):
        plan = person.once("POST /api/v1/plans", from_branch="feature", repo=person.ids["name"])
        person.waits_for(plan["id"], "held")
    with person.timing("From its Merge until it has landed"):
        person.call(f"POST /api/v1/plans/{plan['id']}/merge")
        person.waits_for(plan["id"], "merged")
    person.once("POST /api/v1/pauses")
    person.once("POST /api/v1/schedules/{schedule}/run")
    person.once("POST /api/v1/pauses/resume")
    settle(server)
    moved = repo.path.rename(repo.path.with_suffix(".moved"))
    person.once("PATCH /api/v1/repositories/{id}", source=str(moved))
    person.once("DELETE /api/v1/repositories/{id}")
    person.once("POST /api/v1/repositories", source=str(moved))
    server.stop()
    return person.seconds
