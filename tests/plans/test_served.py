"""Plans under a real `tendril up`."""

from pathlib import Path

import psutil
import pytest

from tests.fixtures.factory import config_text
from tests.support.repos import make_repo
from tests.support.waiting import wait_for


@pytest.fixture
def serve(start_server, tmp_path):
    def start(agent, **options):
        repo = make_repo(tmp_path / "shop", {"answer": "0\n", ".tendril.toml": config_text(agent, **options)})
        return repo, start_server(repo.path, env={"TENDRIL_RUN_LEASE_SECONDS": "5"})

    return start


def run(server):
    plan = server.client.post("/api/v1/plans", json={"title": "Find the answer"}).json()
    for step in ("approve", "run"):
        server.client.post(f"/api/v1/plans/{plan['id']}/{step}").raise_for_status()
    return lambda: server.client.get(f"/api/v1/plans/{plan['id']}").json()


def ended(plan):
    wait_for(lambda: plan()["state"] != "Running")
    return plan()


@pytest.mark.slow
def test_a_manual_check_sees_uncommitted_edits_and_leaves_the_verdict(serve):
    repo, server = serve("echo 42 > answer", more='[gates.style]\nrun = "true"\nsuite = "lint"')

    def check(plan, **more):
        return server.client.post("/api/v1/verification/run", json={"plan_id": plan["slug"], **more}).json()

    assert check(server.client.post("/api/v1/plans", json={"title": "Not run"}).json())["code"] == "NO_CHANGES"
    plan = run(server)
    done = ended(plan)
    result = check(done)
    assert (result["success"], result["plan_id"], result["exit_code"]) == (True, done["id"], 0)
    assert not any(gate["cached"] for gate in result["gates"])

    repo.git("merge", done["branch"])
    assert check(done)["success"]

    worktree = server.client.post("/api/v1/worktrees", json={"branch": done["branch"]}).json()
    Path(worktree["path"], "answer").write_text("7\n")

    assert (check(done)["success"], check(done, suite="lint")["success"]) == (False, True)
    assert check(done, suite="visual")["code"] == "NO_GATES"
    assert (plan()["state"], plan()["verification"]) == ("Completed", done["verification"])


def test_a_killed_server_leaves_no_agent_and_its_run_goes_on_from_the_work_so_far(serve):
    agent = "if grep -q half answer; then echo 42 > answer; else echo half > answer; echo pid $$.; exec sleep 600; fi"
    repo, server = serve(agent, top="attempts = 1")
    plan = run(server)
    wait_for(lambda: "pid " in plan()["logs"])
    pid = int(plan()["logs"].split("pid ")[1].split(".")[0])

    server.kill()
    wait_for(lambda: not psutil.pid_exists(pid))
    server.start().wait_until_ready()

    done = ended(plan)
    assert (done["state"], done["attempts"]) == ("Completed", 1), done["logs"]
    assert repo.show(done["branch"], "answer") == "42"
