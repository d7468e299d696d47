from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import orjson
import pytest

from tasks import access, claims, editing, reaper
from tasks.models import TENDRIL, Task
from tendril.core.errors import Conflict
from tendril.core.models import Event
from tests.support.waiting import wait_for

LONG_AGO = "2020-01-01T02:00:00+02:00"


def drain(client, body=None):
    taken = []
    while (reply := client.post("/tasks/claim-next", body)).status_code == 200:
        taken.append(reply.json()["id"])
    assert reply.status_code == 204
    return taken


def test_claim_next_goes_by_priority_then_age(api, ann, add):
    priorities = ["low", None, "HIGH", "whenever", "P0", "medium", "critical", "4", "raised"]
    for priority in priorities:
        add(str(priority), priority=priority)
    api.patch("/tasks/raised", {"priority": "p1"})
    assert drain(ann) == ["P0", "critical", "HIGH", "raised", "None", "whenever", "medium", "low", "4"]


def test_claim_next_takes_one_task_of_a_branch_at_a_time(ann, add):
    add("a", branch="feat")
    add("b", branch="feat")
    assert drain(ann) == ["a"]
    ann.post("/tasks/a/complete")
    assert drain(ann) == ["b"]


def test_an_admins_claim_next_leaves_other_agents_tasks(api, add):
    for assignee in ("ann", "bob", TENDRIL, None):
        add(str(assignee), assignee=assignee)
    assert "claimedBy" in api.post("/tasks/claim-next").json()["error"]
    assert drain(api, {"claimedBy": TENDRIL}) == [TENDRIL]
    assert drain(api, {"claimedBy": "ann"}) == ["ann", "None"]


def test_only_an_admin_hands_a_task_to_tendril(api, ann, add):
    add("pool")
    add("its", assignee=TENDRIL)
    assert ann.patch("/tasks/pool", {"assignee": TENDRIL}).status_code == 403
    assert ann.post("/tasks/its/claim").status_code == 403
    assert drain(ann) == ["pool"]
    assert ann.patch("/tasks/pool", {"assignee": TENDRIL}).json()["assignee"] is None
    assert ann.post("/tasks", {"title": "t", "status": "pending", "assignee": TENDRIL}).json()["assignee"] == "ann"
    assert api.post("/tokens", {"agentId": TENDRIL}).status_code == 400
    assert api.patch(f"/tokens/{ann.token.id}", {"agentId": TENDRIL}).status_code == 400

    api.patch("/tasks/pool", {"assignee": TENDRIL})
    assert ann.patch("/tasks/pool", {"description": "Do something else."}).status_code == 403


def test_an_epoch_fences_calls_in_process(add):
    tendril = access.admin(TENDRIL)
    add("a", assignee=TENDRIL)
    first = claims.claim("a", tendril, TENDRIL).claim_epoch
    editing.update("a", {"status": "pending"}, access.admin("person"))
    second = claims.claim("a", tendril, TENDRIL).claim_epoch
    with pytest.raises(Conflict):
        editing.update("a", {"status": "merged"}, tendril, epoch=first)
    assert editing.update("a", {"status": "merged"}, tendril, epoch=second).status == "merged"


def test_an_assignee_cannot_write_while_another_holds_its_task(api, ann, add):
    add("a", assignee="ann")
    api.post("/tasks/a/claim", {"claimedBy": "bob"})
    for action in ("heartbeat", "complete", "fail", "release", "skip"):
        assert ann.post(f"/tasks/a/{action}").status_code == 409
    assert ann.get("/tasks/a").json()["status"] == "in_progress"


def test_closed_tasks_stay_closed(api, ann, add):
    add("a", assignee="ann", status="merged", skipCount=5)
    assert ann.post("/tasks/a/release").status_code == 409
    assert ann.post("/tasks/a/skip").json()["status"] == "merged"
    assert api.post("/tasks/a/release").json()["status"] == "pending"


def test_the_reaper_takes_back_only_silent_work(api, ann, add, monkeypatch):
    monkeypatch.setattr(reaper, "BATCH", 1)
    held = {"status": "in_progress", "claimedBy": "ann", "claimedAt": LONG_AGO, "startedAt": LONG_AGO}
    add("silent", **held, heartbeatAt=LONG_AGO)
    add("never-beat", **held)
    add("beating", **held)
    add("in-review", **held | {"status": "pr_open"})
    add("unclaimed", status="in_progress")
    ann.post("/tasks/beating/heartbeat")
    reaper.reap()
    reaped = api.get("/tasks?status=pending").json()["tasks"]
    assert [task["id"] for task in reaped] == ["silent", "never-beat"]
    assert {task[key] for task in reaped for key in ("claimedBy", "claimedAt", "heartbeatAt", "startedAt")} == {None}
    assert ann.post("/tasks/silent/heartbeat").status_code == 409


def test_the_trail_says_who_moved_what(api, ann, add):
    add("a")
    add("b", dependencies=["a"], assignee=TENDRIL)
    for action in ("claim", "heartbeat", "complete"):
        ann.post(f"/tasks/a/{action}")
    ann.patch("/tasks/a", {"note": "n", "title": "a"})
    ann.patch("/tasks/a", {"pr": "refused"})
    trail = Event.objects.filter(subject_type="task", subject_id="a").order_by("id")
    assert [(event.actor, event.action, event.detail["status"]) for event in trail] == [
        ("token:test", "created", "pending"),
        ("ann", "claimed", "in_progress"),
        ("ann", "completed", "done"),
        ("ann", "updated", "done"),
    ]
    assert trail[2].detail == {"status": "done", "was": "in_progress", "assignee": None, "awaited": True}
    assert trail[3].detail["fields"] == ["note"]


def test_clearing_hitl_requeues_the_task_with_the_answer(api, ann, add):
    add("a", description="Charge tax.", hitlNotifiedAt=LONG_AGO)
    ann.post("/tasks/a/claim")
    ann.patch("/tasks/a", {"hitl": True, "status": "blocked"})
    assert ann.post("/tasks/a/clear-hitl").status_code == ann.delete("/tasks/a").status_code == 403
    assert api.post("/tasks/a/clear-hitl", {"answer": "Use 20%."}).json()["hitlNotifiedAt"] is None
    assert api.post("/tasks/a/clear-hitl", {"answer": "Again."}).status_code == 409
    description = ann.post("/tasks/claim-next").json()["description"]
    assert description.startswith("Charge tax.\n")
    assert description.endswith("\nUse 20%.")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"hitl": True}, "waits for a person"),
        ({"status": "blocked", "blockedReason": "No CI."}, "No CI. Release it"),
        ({"dependencies": ["missing"]}, "missing, which does not exist"),
        ({"dependencies": ["other"]}, "other, which is in progress"),
        ({"branch": "feat"}, "other is being worked on the branch feat"),
        ({"assignee": "ann"}, "waits for ann"),
        ({"assignee": "nobody"}, "nobody has no token"),
        ({}, "waits for an agent of acme/shop"),
        ({"repo": "acme/web"}, "no agent token has acme/web"),
        ({"repo": None}, "neither assignee nor repo"),
        (
            {"status": "in_progress", "claimedBy": "ann", "claimedAt": LONG_AGO},
            " d ago",
        ),
        ({"status": "pr_open", "pr": 7}, "#7"),
        ({"status": "done", "hitl": True}, "nothing is left"),
    ],
)
def test_why_names_what_a_task_waits_for(api, ann, add, fields, words):
    add("other", branch="feat")
    ann.post("/tasks/other/claim")
    add("a", **fields)
    [reason] = api.get("/tasks/a/why").json()["reasons"]
    assert words in reason


def test_a_person_lets_a_held_task_through(api, add):
    add("a", assignee=TENDRIL)
    Task.objects.update(waiting_reason="The base is red.")
    assert api.get("/tasks/a/why").json()["reasons"] == ["The base is red."]
    assert "dispatchOverride" not in api.post("/tasks/a/let-through").json()
    assert Task.objects.values_list("dispatch_override", "waiting_reason").get() == (True, "")


@pytest.mark.slow
def test_a_running_server_reaps_silent_claims(start_server):
    admin = start_server(env={"TENDRIL_CLAIM_TTL_SECONDS": "0.5"}).client
    admin.post("/tasks", json={"id": "a", "title": "t", "status": "pending"})
    assert admin.post("/tasks/a/claim", json={"claimedBy": "ann"}).json()["status"] == "in_progress"
    wait_for(lambda: admin.get("/tasks/a").json()["status"] == "pending")


@pytest.mark.slow
def test_32_callers_drain_5000_tasks_through_several_processes(start_server):
    server = start_server(env={"TENDRIL_WEB_PROCESSES": "3"})
    ids = [f"T{number}" for number in range(5000)]
    server.client.post("/tasks/bulk", json=[{"id": i, "title": "t", "status": "pending", "repo": "a/b"} for i in ids])
    agents = [server.client.post("/tokens", json={"agentId": f"a{n}", "repos": ["a/b"]}).json() for n in range(32)]

    def take_all(agent):
        connection, taken = HTTPConnection("127.0.0.1", server.port, timeout=120), []
        while True:
            connection.request("POST", "/tasks/claim-next", headers={"Authorization": f"Bearer {agent['rawToken']}"})
            reply = connection.getresponse()
            if reply.status == 204:
                connection.close()
                return taken
            assert reply.status == 200, reply.read()
            taken.append((orjson.loads(reply.read())["id"], agent["agentId"], 1))

    with ThreadPoolExecutor(32) as pool:
        taken = [claim for claims in pool.map(take_all, agents) for claim in claims]
    stored = server.client.get("/tasks?limit=5000").json()["tasks"]
    assert sorted(task_id for task_id, *_ in taken) == sorted(ids)
    assert set(taken) == {(task["id"], task["claimedBy"], task["claimEpoch"]) for task in stored}


def test_racing_writes_cannot_each_add_half_of_a_cycle(start_server):
    admin = start_server().client

    def create(pair):
        body = {"id": pair[0], "title": "t", "status": "pending", "dependencies": [pair[1]]}
        return admin.post("/tasks", json=body).status_code

    pairs = [pair for n in range(40) for pair in ((f"a{n}", f"b{n}"), (f"b{n}", f"a{n}"))]
    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(create, pairs))
    assert {tuple(sorted(statuses[n : n + 2])) for n in range(0, len(pairs), 2)} == {(201, 400)}


def test_updated_at_moves_on_every_write(ann, add):
    times = [add("a")["updatedAt"], ann.post("/tasks/a/claim").json()["updatedAt"]]
    times += [ann.post("/tasks/a/heartbeat").json()["updatedAt"] for _ in range(20)]
    assert times == sorted(set(times))
