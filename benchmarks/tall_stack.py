"""A morning with one stack, low and tall: reading it, sending it back, taking a plan over, merging and undoing."""

import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.interfaces import POLL_SECONDS, Person, Seconds, small_and_large
from benchmarks.stage import Stage, config_with, count_tasks, task_for_tendril, until
from tests.support.landing import script, trailers
from tests.support.repos import Repo

LOW, TALL = 5, 50
COMMENTS = [{"path": "README.md", "line": 1, "text": f"Remark {number} on the rounding."} for number in range(10)]
OPINION = json.dumps({"verdict": "approve", "summary": "It does what was asked.", "comments": COMMENTS})
SCRIPTED_REVIEWER = f'review.agent = "reviewer"\nagents.reviewer.command = {json.dumps(["echo", OPINION])}'
READS = (
    *("GET /api/v1/plans/{top}", "GET /api/v1/plans/{top}/stack", "GET /api/v1/plans", "GET /api/v1/digest"),
    *("/admin/", "/admin/plans/plan/{top}/stack/", "/admin/plans/plan/{top}/change/", "/admin/plans/plan/"),
    *("/admin/tasks/task/graph/", "/admin/charts/", "GET /tasks/{task}/why"),
    *("tendril plans show {top}", "tendril plans list", "tendril digest"),
    *("MCP plan_get plan_id={top}", "MCP plan_stack plan_id={top}", "MCP digest"),
)


def tall_stack(stage: Stage) -> Iterator[Figure]:
    return small_and_large(stage, morning, "plans", LOW, TALL)


def morning(stage: Stage, height: int) -> Seconds:
    repo = stage.repository(config_with("true", f"stack = {TALL}", SCRIPTED_REVIEWER), name=f"stack{height}")
    person = Person(stage, stage.serve(repo))
    build(person, height)
    person.repeats(*READS)
    send_back(person)
    take_over(person)
    reject(person)
    with person.timing("From one Merge until all have landed"):
        person.submits("Merge of the stack", "/admin/plans/plan/{top}/stack/")
        until(lambda: count_tasks(person.server, "merged") == height, POLL_SECONDS)
    assert trailers(repo, "Tendril-Task") == [f"T{number}" for number in range(height)]
    with person.timing("From Revert of the lowest until that has landed"):
        person.waits_for(person.once("POST /api/v1/plans/{bottom}/revert")["id"], "merged")
    person.server.stop()
    return person.seconds


def build(person: Person, height: int) -> None:
    tasks = [task_for_tendril(number, f"seq 100 > file{number}") for number in range(height)]
    for parent, child in pairwise(tasks):
        child["dependencies"] = [parent["id"]]
    with person.timing("The chain is verified and reviewed"):
        person.api.post("/tasks/bulk", json=tasks)
        until(lambda: count_tasks(person.server, "blocked") == height)
    plans = person.api.get("/api/v1/plans").json()
    assert all(plan["review"] for plan in plans), "The reviewer was not heard."
    person.ids = {"top": plans[0]["id"], "bottom": plans[-1]["id"], "task": tasks[-1]["id"]}


def send_back(person: Person) -> None:
    before = person.call("GET /api/v1/plans/{top}")["commit"]
    person.once("POST /api/v1/plans/{bottom}/annotations", text="Add this.\n" + script("echo more >> file0"))
    with person.timing("From Revise of the lowest until all are verified again"):
        person.once("POST /api/v1/plans/{bottom}/revise")
        until(lambda: person.call("GET /api/v1/plans/{top}")["commit"] != before)
        person.waits_for(person.ids["top"], "held")


def take_over(person: Person) -> None:
    checkout = person.once("POST /api/v1/plans/{top}/checkout")
    Repo(Path(checkout["path"])).commit({"by_hand": "A person wrote this.\n"})
    with person.timing("From Verify of an edit by hand until it has passed"):
        person.once("POST /api/v1/plans/{top}/verify")
        person.waits_for(person.ids["top"], "held")


def reject(person: Person) -> None:
    """And then merge it after all, so that the work on top of it goes on."""

    def is_stopped() -> bool:
        return (person.call("GET /api/v1/plans/{top}")["waiting"] or {}).get("code") == "PARENT_REJECTED"

    with person.timing("From Reject of the lowest until all have stopped"):
        person.submits("Reject", "/admin/plans/plan/{bottom}/do/reject/", reason="Not like this.")
        until(is_stopped, POLL_SECONDS)
    person.repeats("/admin/", "/admin/plans/plan/{top}/stack/", note=", with all stopped")
    with person.timing("From Merge of it after all until the rest wait for review"):
        person.once("POST /api/v1/plans/{bottom}/merge")
        person.waits_for(person.ids["bottom"], "merged")
        until(lambda: not is_stopped(), POLL_SECONDS)
        person.waits_for(person.ids["top"], "held")
