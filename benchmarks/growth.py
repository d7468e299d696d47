"""One instance as its history grows: everyday calls through REST, the terminal and MCP, and its cost when idle."""

import asyncio
import random
import time
from collections.abc import Iterator
from statistics import median

from mcp import Client, StdioServerParameters

from benchmarks.figures import Figure, faster, sooner, timed
from benchmarks.load import get_rate
from benchmarks.stage import Stage, approved_plan, busy_share, completed, config_with, join, run, settle
from tests.support.servers import TENDRIL, Server

SMALL, USUAL, LARGE = 1000, 10_000, 100_000
AT_A_TIME = 10_000
ROUNDS, RATE_SECONDS, IDLE_SECONDS = 9, 2, 10
DIFF_LINES, LOG_BYTES = 2000, 2_000_000  # at the usual size


def growth(stage: Stage) -> Iterator[Figure]:
    server = stage.serve(stage.repository(config_with("true", "budget.usd_per_day = 1e6")))  # the history is costly
    join(server)
    grow(server, SMALL)
    small = plan_rates(server)
    grow(server, USUAL)
    usual, usual_idle = calls(server, 1), busy_share(server, IDLE_SECONDS)
    grow(server, LARGE)
    for name, rate in plan_rates(server).items():
        yield faster(f"{name} at {LARGE:,} plans", rate, f"at {SMALL:,}", small[name], 0.8)
    for name, seconds in calls(server, LARGE // USUAL).items():
        yield sooner(name, seconds, "at a tenth of the size", usual[name])
    idle = busy_share(server, IDLE_SECONDS)
    yield Figure("Idle, share of one core", f"{idle:.1%}", f"at a tenth of the size: {usual_idle:.1%}")


def grow(server: Server, size: int) -> None:
    """To that many plans, and as many tasks."""
    from django.db import connection

    from benchmarks import made_up
    from plans.models import Plan

    server.stop()
    while (missing := size - (present := Plan.objects.count())) > 0:
        made_up.fill_history(min(missing, AT_A_TIME), seed=present // SMALL)
    if connection.vendor == "postgresql":  # as autovacuum would have, over the months
        connection.cursor().execute("ANALYZE")
    connection.close()
    server.start().wait_until_ready()
    time.sleep(2)  # for the first round of sweeps to begin
    settle(server)


def plan_rates(server: Server) -> dict[str, float]:
    from plans.models import Plan

    ids = list(Plan.objects.values_list("pk", flat=True))
    paths = {"Plan list": lambda: "/api/v1/plans", "Plan detail": lambda: f"/api/v1/plans/{random.choice(ids)}"}
    get_rate(server, paths["Plan list"], 0.5)  # warms it up
    return {name: get_rate(server, path, RATE_SECONDS) for name, path in paths.items()}


def calls(server: Server, scale: int) -> dict[str, float]:
    """The median seconds of each, for one caller."""
    from benchmarks import made_up
    from plans.models import Plan

    plan = Plan.objects.filter(standing="held", log=None).first()
    made_up.enlarge(plan, files=40 * scale, lines=DIFF_LINES // 40, log_bytes=LOG_BYTES * scale)
    ids = {"plan": plan.pk, "task": "T0-505"}
    found = {}
    for path in (
        *("/api/v1/plans?status=Failed", "/api/v1/plans?task={task}", "/api/v1/plans/{plan}"),
        *("/api/v1/plans/{plan}/logs", "/api/v1/plans/{plan}/diff"),
        *("/api/v1/events?after=5000", "/api/v1/events?subject_id={plan}", "/api/v1/events?actor=nobody"),
        *("/api/v1/verifications", "/api/v1/verifications?plan_id={plan}", "/api/v1/worktrees", "/metrics"),
        *("/tasks?status=pending", "/tasks?state=blocked", "/tasks/{task}/why", "/tasks/distinct", "/prs"),
    ):
        found[f"`GET {path}`"] = median(timed(server.client.get, path.format(**ids)) for _ in range(ROUNDS))
    for words in ("plans list", "plans diff {plan}", "logs {plan}", "tasks list"):
        command = [TENDRIL, *words.format(**ids).split()]
        found[f"`tendril {words}`"] = min(timed(run, command, server) for _ in range(2))
    found["A whole plan, from its creation"] = median(timed(whole_plan, server) for _ in range(3))
    return found | asyncio.run(tools(server, plan.pk))


def whole_plan(server: Server) -> None:
    server.client.post(f"{(plan := approved_plan(server, 'date +%s.%N > change'))}/run")
    completed(server, plan, every=0.02)


async def tools(server: Server, plan_id: str) -> dict[str, float]:
    async def seconds(tool: str, arguments: dict[str, str]) -> float:
        started = time.perf_counter()
        result = await client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        return time.perf_counter() - started

    about = {"plan_id": plan_id}
    wanted = {"plan_list": {}, "plan_get": about, "plan_diff": about, "task_list": {}}
    async with Client(StdioServerParameters(command=str(TENDRIL), args=["mcp"], env=server.env)) as client:
        return {f"MCP `{tool}`": median([await seconds(tool, wanted[tool]) for _ in range(ROUNDS)]) for tool in wanted}
