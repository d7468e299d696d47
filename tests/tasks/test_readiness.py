"""Readiness, visibility and cycles on random graphs, against naive models of the rules."""

from itertools import pairwise

import pytest
from django.db import connection
from hypothesis import given, settings
from hypothesis import strategies as st

from tasks import access, claims, creation, dependencies, editing, listing
from tasks.models import Status, Task, stamp
from tendril.core.auth.callers import ADMIN, Caller
from tendril.core.errors import Conflict, Invalid
from tests.support.transactions import undone_afterwards

pytestmark = pytest.mark.django_db
CLOSED = {"merged", "done", "deploying", "deployed", "cancelled"}
LONG_AGO = "2020-01-01T00:00:00Z"
ANN = Caller("ann", agent_id="ann", repos=("acme/shop",))


@st.composite
def stores(draw):
    tasks = []
    for number in range(draw(st.integers(1, 10))):
        status = draw(st.sampled_from(["pending"] * 6 + ["in_progress", "pr_open"] + Status.values))
        earlier = [task["id"] for task in tasks]
        task = {
            "id": f"T{number}",
            "title": "t",
            "status": status,
            "hitl": draw(st.sampled_from([None, None, False, True])),
            "branch": draw(st.sampled_from([None, "", "one", "one", "two"])),
            "repo": draw(st.sampled_from([None, "acme/shop", "acme/shop", "acme/web"])),
            "assignee": draw(st.sampled_from([None, None, "ann", "bob"])),
            "dependencies": draw(st.lists(st.sampled_from([*earlier * 3, "missing"]), max_size=2)),
        }
        if status != "pending":
            task["claimedBy"] = draw(st.sampled_from([None, "ann", "bob"]))
            task["heartbeatAt"] = draw(st.sampled_from([None, LONG_AGO, "now"]))
        tasks.append(task)
    return draw(st.permutations(tasks))


def naive_blocked_by(task, tasks):
    reasons = [{"type": "hitl"}] if task["hitl"] else []
    if task["status"] == "blocked":
        reasons.append({"type": "blocked", "reason": None})
    for need in task["dependencies"]:
        other = next((other for other in tasks if other["id"] == need), {"status": "unknown", "branch": None})
        bundled = task["branch"] and other["branch"] == task["branch"] and other["status"] in ("pr_open", "approved")
        if other["status"] not in CLOSED and not bundled:
            reasons.append({"type": "dependency", "id": need, "status": other["status"]})
    return reasons


def naive_ready(task, tasks):
    busy = {other["branch"] for other in tasks if other["status"] == "in_progress" and other["heartbeatAt"] == "now"}
    return task["status"] == "pending" and not naive_blocked_by(task, tasks) and task["branch"] not in busy - {None, ""}


def load(tasks):
    creation.create_all([t | {"heartbeatAt": stamp()} if t.get("heartbeatAt") == "now" else t for t in tasks], ADMIN)


def listed(caller=ADMIN, **filters):
    return {task["id"]: task for task in listing.tasks(listing.TaskFilters(**filters), caller)["tasks"]}


@settings(max_examples=200)
@given(stores())
def test_lists_and_claims_agree_with_the_rules(tasks):
    with undone_afterwards():
        load(tasks)
        blocked_by = {task["id"]: naive_blocked_by(task, tasks) for task in tasks}
        ready = [task["id"] for task in tasks if naive_ready(task, tasks)]
        assert list(listed(ready=True)) == ready
        assert {key: task["blockedBy"] for key, task in listed().items()} == blocked_by
        assert list(listed(state="blocked")) == [
            t["id"] for t in tasks if t["status"] not in CLOSED and blocked_by[t["id"]]
        ]

        visible = list(listed(ANN))
        assert visible == [task.id for task in Task.objects.oldest_first() if access.can_see(ANN, task)]
        with undone_afterwards():
            taken = claims.claim_next(ANN)
            assert (taken and taken.id) == next((key for key in ready if key in visible), None)
        for task in tasks:
            if task["id"] in visible and (task["status"] != "pending" or blocked_by[task["id"]]):
                with pytest.raises(Conflict):
                    claims.claim(task["id"], ANN)


def reaches(graph, start, goal):
    seen, todo = set(), list(graph.get(start, ()))
    while todo:
        if (node := todo.pop()) not in seen:
            seen.add(node)
            todo += graph.get(node, ())
    return goal in seen


NAMES = st.sampled_from("abcdef")


@given(st.lists(st.dictionaries(NAMES, st.lists(NAMES, max_size=2), min_size=1, max_size=3), max_size=8))
def test_exactly_the_writes_that_close_a_cycle_are_refused(writes):
    with undone_afterwards():
        graph = {}
        for write in writes:
            key, needs = next(iter(write.items()))
            wanted = graph | {key: needs} if key in graph else write | graph
            try:
                if key in graph:
                    editing.update(key, {"dependencies": needs}, ADMIN)
                else:
                    rows = [{"id": k, "title": "t", "status": "pending", "dependencies": v} for k, v in write.items()]
                    creation.create_all(rows, ADMIN)
            except Invalid as refusal:
                cycle = refusal.detail.rpartition(": ")[2].rstrip(".").split(" -> ")
                assert cycle[0] == cycle[-1]
                assert all(need in wanted[task] for task, need in pairwise(cycle))
            else:
                assert not any(reaches(wanted, node, node) for node in wanted)
                graph = wanted
            assert dict(Task.objects.values_list("id", "dependencies")) == graph


@pytest.mark.slow
@pytest.mark.parametrize(("length", "step"), [(100_000, 1), (20_000, -1)], ids=["oldest first", "dependents first"])
def test_a_long_chain_is_walked_only_by_the_write_that_could_close_it(api, monkeypatch, length, step):
    statement, walked = dependencies._edges_behind(), []
    run = statement.rows
    monkeypatch.setattr(statement, "rows", lambda **values: walked.extend(found := run(**values)) or found)
    rows = [{"id": f"T{n}", "title": "t", "status": "pending", "dependencies": [f"T{n - 1}"]} for n in range(length)]
    for start in range(0, length, 10_000):
        assert api.post("/tasks/bulk", rows[::step][start : start + 10_000]).json()["inserted"] == 10_000
    assert not walked

    refused = api.patch("/tasks/T0", {"dependencies": [f"T{length - 1}"]})
    assert refused.status_code == 400
    assert f"T0 -> T{length - 1} -> T{length - 2}" in refused.json()["error"]
    assert len(refused.content) < 10_000
    assert len(walked) == length - 1


def test_a_deleted_dependency_blocks_again(api, add):
    add("first", status="done")
    add("second", dependencies=["first"])
    api.delete("/tasks/first")
    assert api.get("/tasks/second").json()["blockedBy"] == [{"type": "dependency", "id": "first", "status": "unknown"}]
    assert api.delete("/tasks/second").status_code == 204
    connection.check_constraints()
