"""Team tokens, with which agents hand work to one another as a Shipwright fleet does."""

import pytest

SHOP = {"repos": ["acme/shop"], "team": True}
PR = {"repo": "acme/shop", "prNumber": 7, "commitSha": "abc"}


@pytest.fixture
def dev(api_for):
    return api_for(agent_id="dev", **SHOP)


@pytest.fixture
def mate(api_for):
    return api_for(agent_id="mate", **SHOP)


def ids(client, query=""):
    return [task["id"] for task in client.get(f"/tasks?{query}").json()["tasks"]]


def test_it_sees_every_task_of_its_repos_but_is_offered_only_its_own_work(dev, mate, ann, add):
    add("held", branch="feat")
    add("assigned", assignee="dev", branch="feat")
    add("tendrils", assignee="tendril")
    add("pool")
    add("elsewhere", repo="acme/vault")
    dev.post("/tasks/held/claim")
    assert ids(mate) == ["held", "assigned", "tendrils", "pool"]
    assert (ids(mate, "branch=feat"), ids(ann, "branch=feat")) == (["held", "assigned"], [])
    assert ids(mate, "ready=true") == ["pool"]
    assert mate.post("/tasks/claim-next").json()["id"] == "pool"
    assert mate.get("/tasks/elsewhere").status_code == 403


def test_what_it_creates_stays_in_the_pool_and_never_goes_to_tendril(dev):
    new = {"title": "t", "status": "pending", "repo": "acme/shop"}
    dev.post("/tasks/bulk", [new | {"id": "a"}, new | {"id": "b", "assignee": "mate"}])
    assert [task["assignee"] for task in dev.get("/tasks").json()["tasks"]] == [None, "mate"]
    assert dev.post("/tasks", new | {"assignee": "tendril"}).status_code == 403
    assert dev.patch("/tasks/a", {"assignee": "tendril"}).status_code == 403


@pytest.mark.parametrize("step", ["claim", "heartbeat", "complete", "fail", "release", "skip", "skip/reset"])
def test_it_neither_uses_anothers_claim_nor_writes_tendrils_tasks(dev, mate, add, step):
    add("held")
    add("tendrils", assignee="tendril")
    dev.post("/tasks/held/claim")
    assert mate.post(f"/tasks/held/{step}").status_code == 409
    assert mate.post(f"/tasks/tendrils/{step}").status_code == 403


def test_it_edits_a_task_under_way_but_leaves_its_status_to_the_holder(dev, mate, add):
    add("held")
    add("tendrils", assignee="tendril")
    dev.post("/tasks/held/claim")
    assert mate.patch("/tasks/held", {"note": "Mind the tax."}).json()["claimedBy"] == "dev"
    assert mate.patch("/tasks/held", {"status": "done"}).status_code == mate.delete("/tasks/held").status_code == 409
    assert mate.patch("/tasks/tendrils", {"note": "x"}).status_code == mate.delete("/tasks/tendrils").status_code == 403


def test_one_that_lost_its_claim_can_ship_its_successors_work_but_not_replace_it(api, dev, mate, add):
    add("a")
    mate.post("/tasks/a/claim")
    api.post("/tasks/a/release")
    dev.post("/tasks/a/claim")
    assert mate.patch("/tasks/a", {"note": "late"}).status_code == 409
    dev.patch("/tasks/a", {"status": "pr_open", "pr": 7})
    assert mate.patch("/tasks/a", {"status": "pr_open", "pr": 6}).status_code == 409
    assert mate.post("/tasks/a/complete").status_code == 409
    for status in ("merged", "deploying", "deployed"):
        assert mate.patch("/tasks/a", {"status": status}).json()["status"] == status


def test_a_teammate_unblocks_what_was_skipped_too_often(dev, mate, add):
    add("a")
    dev.post("/tasks/a/claim")
    reason = [dev.post("/tasks/a/skip") for _ in range(3)][-1].json()["blockedReason"]
    assert reason.startswith("Auto-blocked after 3 consecutive skips")
    assert ids(mate, "state=blocked") == ["a"]
    assert mate.post("/tasks/a/release").status_code == mate.post("/tasks/a/skip/reset").status_code == 200
    assert mate.patch("/tasks/a", {"blockedReason": None, "blockedAt": None}).status_code == 200
    assert dev.post("/tasks/a/claim").status_code == 200


def test_only_a_token_that_says_so_clears_hitl(mate, api_for, add):
    desk = api_for(agent_id="desk", clears_hitl=True, **SHOP)
    for name, assignee in (("a", "dev"), ("b", None), ("tendrils", "tendril")):
        add(name, hitl=True, assignee=assignee)
    assert mate.patch("/tasks/a", {"hitl": False}).status_code == mate.post("/tasks/a/clear-hitl").status_code == 403
    assert desk.patch("/tasks/a", {"hitl": False, "status": "done"}).json()["status"] == "done"
    assert desk.post("/tasks/b/clear-hitl", {"answer": "Yes"}).json()["hitl"] is False
    assert desk.post("/tasks/tendrils/clear-hitl").status_code == 403


def test_a_token_becomes_a_teams_by_an_edit(api, ann, dev, add):
    add("a", assignee="dev")
    for body in ({"team": True}, {"agentId": "x", "clearsHitl": True}):
        assert api.post("/tokens", body).status_code == 400
    assert api.patch(f"/tokens/{ann.token.pk}", {"team": True}).json()["team"] is True
    assert api.patch(f"/tokens/{ann.token.pk}", {"label": "renamed"}).json()["team"] is True
    assert ids(ann) == ["a"]


@pytest.mark.parametrize("change", [{"reviewState": "posted"}, {"reviewState": "pending"}, {"phase": "deploy"}])
def test_no_patch_ends_anothers_claim_on_an_open_pr(dev, mate, ann, change):
    path = f"/prs/{dev.post('/prs/claim', PR).json()['id']}"
    assert mate.patch(path, change).status_code == ann.patch(path, change).status_code == 409
    assert mate.patch(path, {"taskId": "a"}).json()["claimedBy"] == "dev"
    assert mate.patch(path, {"state": "merged"}).json()["claimedBy"] is None
