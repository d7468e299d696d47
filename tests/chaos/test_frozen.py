"""A process that stops without dying, and may wake at any time."""

import os
import shutil

import psycopg
import pytest

from tests.chaos.deployments import frozen
from tests.chaos.plans import Plan
from tests.support.waiting import wait_for


@pytest.mark.slow
def test_a_worker_that_wakes_after_its_lease_changes_nothing(server, make_remote, start_host, cues):
    agent = f"if [ $WHO = first ]; then {cues.pause('work')}; fi; echo $WHO | tee author; echo 42 > answer"
    remote, first = make_remote(agent), start_host("first")
    plan = Plan(server).run()

    def everything():
        lists = [server.client.get(f"/api/v1/{name}").json() for name in ("verifications", f"plans/{plan.id}/logs")]
        return plan.now(), lists, remote.git("for-each-ref")

    cues.reached("work")
    with frozen(first.family()[:1]):
        cues.resume("work")  # so that it wakes to a finished turn
        start_host("second")
        branch = plan.completed()["branch"]
        wait_for(lambda: "landing_detail" in plan.now() and plan.now()["landing_detail"])
        before = everything()
    wait_for(lambda: "Lost the lease" in first.output())
    assert everything() == before
    assert remote.show(branch, "author") == "second"


@pytest.mark.slow
def test_a_push_that_was_under_way_when_the_lease_ended_is_refused(server, make_remote, start_host, cues, tmp_path):
    agent = f"if [ $WHO = first ]; then touch {cues.folder}/worked; else {cues.pause('work')}; fi"
    remote = make_remote(f"{agent}; touch by-$WHO; echo 42 > answer")
    slow_git = tmp_path / "bin/git"
    slow_git.parent.mkdir()
    slow_git.write_text(f"""#!/bin/sh
        case "$*" in *" push "*) if [ -e {cues.folder}/worked ]; then
            {cues.pause("push")}; trap 'touch {cues.folder}/pushed' EXIT
        fi;; esac
        {shutil.which("git")} "$@"
    """)
    slow_git.chmod(0o755)
    first = start_host("first", PATH=f"{slow_git.parent}:{os.environ['PATH']}")
    plan = Plan(server).run()
    cues.reached("push")
    with frozen(first.family()[:1]):
        start_host("second")
        cues.reached("work")
        cues.resume("push")
        cues.reached("pushed")
    cues.resume("work")
    assert {"by-first", "by-second"} & set(remote.files(plan.completed()["branch"])) == {"by-second"}


@pytest.mark.slow
def test_a_worker_frozen_in_a_transaction_loses_its_row_locks(server, make_remote, start_host, cues, shared_env):
    chatter = f"touch {cues.folder}/work; while echo Thinking; do sleep 0.1; done"
    make_remote(f"if [ $WHO = first ]; then {chatter}; fi; echo 42 > answer")
    first = start_host("first")
    plan = Plan(server).run()
    cues.reached("work")
    with psycopg.connect(shared_env["TENDRIL_DATABASE_URL"]) as database:
        database.execute("LOCK TABLE plans_logline IN SHARE MODE")  # holds it up just after it has locked the run
        queued = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'plans_logline'::regclass"
        wait_for(lambda: database.execute(queued).fetchone())
        with frozen(first.family()[:1]):
            database.rollback()
            second = start_host("second")
            plan.completed()
    second.stop()
    wait_for(lambda: "Lost the lease" in first.output())
