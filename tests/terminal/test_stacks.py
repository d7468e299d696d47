"""A stack from the terminal and over MCP, on a real server. The agent is scripted."""

import pytest

from tendril.mcp import plans as tools
from tests.support.landing import trailers
from tests.support.waiting import wait_for


@pytest.mark.slow
def test_a_stack_is_read_rejected_in_part_and_merged_by_its_commits(new_user, monkeypatch):
    user = new_user()
    titles = {
        "a": "Please loosen the config",
        "b": "Please write bee",
        "c": "Please write sea",
        "d": "Please write dee",
    }
    for before, (key, title) in zip(["", *titles], titles.items(), strict=False):
        task = {"id": key, "title": title, "status": "pending", "assignee": "tendril"}
        user.server.client.post("/tasks", json=task | {"dependencies": [before] if before else []}).raise_for_status()

    def plans():
        return user.server.client.get("/api/v1/plans").json()[::-1]

    wait_for(lambda: [plan["standing"] for plan in plans()] == ["held"] * 4, seconds=200)
    a, b, c, d = plans()
    assert "BUILT ON" in user.run("plans").stdout
    assert d["commit"][:10] in user.run("plans", "show", b["slug"]).stdout
    assert "Stack: Please loosen the config, and 3 more" in user.run("digest", "--since", "1h").stdout
    user.run("digest", "--since", "soon", status=2)

    monkeypatch.setenv("TENDRIL_URL", user.server.url)
    monkeypatch.setenv("TENDRIL_TOKEN", user.server.token)
    assert tools.plan_stack(c["slug"], limit=1, offset=1)["plans"][0]["built_on"] == [a["slug"]]
    assert tools.digest()["waiting"][0]["plans"] == [plan["slug"] for plan in (a, b, c, d)]

    wait_for(lambda: "tendril tasks merge d --stack" in user.run("tasks", "why", "d").stdout)
    rejected = user.run("plans", "reject", c["slug"], "Too wet").stdout
    assert f"descendants cancel {c['slug']}" in rejected and "--stack" not in rejected
    wait_for(lambda: plans()[3]["waiting"]["code"] == "PARENT_REJECTED")
    stopped = user.run("tasks", "why", "d").stdout
    assert f"descendants redo {c['slug']}" in stopped and "Land it" not in stopped
    assert "Merging" not in user.run("tasks", "merge", "d", "--stack", status=1).stderr
    user.run("plans", "descendants", "cancel", c["slug"])
    assert user.server.client.get("/tasks/d").json()["status"] == "cancelled"

    unread = user.run("plans", "merge", b["slug"], "--stack", status=4).stderr
    assert f"add --commit {a['commit'][:10]}" in unread and f"Merging {b['slug']} at {b['commit'][:10]}" in unread
    user.run("plans", "merge", b["slug"], "--stack", "--commit", "0" * 10, status=1)
    assert trailers(user.repo, "Tendril-Task") == []
    user.run("plans", "merge", b["slug"], "--stack", "--commit", a["commit"][:10])
    assert trailers(user.repo, "Tendril-Task") == ["a", "b"]


@pytest.mark.slow
def test_a_task_in_the_merge_queue_gives_its_plans_reason(new_user):
    user = new_user()
    user.run("tasks", "add", "Please write bee", "--id", "b")
    wait_for(lambda: "Land it" in user.run("tasks", "why", "b").stdout, seconds=100)
    user.run("pause", "lunch")
    user.run("tasks", "merge", "b", "--detach")

    wait_for(lambda: user.json("tasks", "why", "b")["status"] == "in_progress")
    wait_for(lambda: "lunch" in user.run("tasks", "why", "b").stdout)
