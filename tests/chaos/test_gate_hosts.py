"""A worker whose gate slots are all taken has its gates run by one on another host."""

import pytest

from tests.chaos.plans import Plan
from tests.support.waiting import wait_for


@pytest.mark.slow
def test_a_gates_only_host_helps_out_unless_it_lacks_the_inputs(server, make_remote, start_worker, cues):
    agent = "grep -q 'Hold the slot' && touch hold; echo 42 > answer; touch $TENDRIL_PLAN_ID"
    remote = make_remote(agent, gate=f"if test -e hold; then {cues.pause('held')}; fi; echo Tested in $PWD")
    start_worker(args=["--workers", 3], env={"WHO": "all", "TENDRIL_GATE_SLOTS": 1})
    start_worker(args=["--workers", 0], env={"WHO": "another"})
    Plan(server, "Hold the slot").run()
    cues.reached("held")

    plan = Plan(server).run()
    wait_for(lambda: "It has other `env` values or `copy` files" in plan.now()["logs"])
    helper = start_worker(args=["--workers", 0], env={"WHO": "all"})
    done = plan.completed()
    report = server.client.get(f"/api/v1/verifications/{done['verification']['id']}").json()
    assert f"Tested in {helper.home}" in report["gates"][0]["output"]

    # The merge queue's commit is on no branch, so it travels with the request.
    second = Plan(server).run()
    second.completed()
    for each in (plan, second):
        server.client.post(f"{each.path}/merge").raise_for_status()
    wait_for(lambda: second.now()["landing"] == plan.now()["landing"] == "merged")
    assert {plan.id, second.id} <= set(remote.files("main"))
    assert not list(helper.home.glob("worktrees/*/agent-*"))
