"""Run by test_full_disk.py, in a mount namespace where the folder DISK is a small disk of its own.

python -m tests.chaos.full_disk DISK SCRATCH WHAT_IS_ON_IT
"""

import errno
import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from tests.chaos import audit
from tests.chaos.plans import Cues, Plan
from tests.support.repos import make_repo
from tests.support.servers import Server
from tests.support.waiting import wait_for


def fill(disk):
    with (disk / "filler").open("ab", buffering=0) as filler:
        try:
            while True:
                filler.write(bytes(64 * 1024))
        except OSError as error:
            assert error.errno == errno.ENOSPC


def main(disk, scratch, on_disk):
    cues = Cues(scratch / "cues")
    agent = f"echo kept >> notes; {cues.pause('work')}; head -c 8000000 /dev/urandom > data && echo 42 > answer"
    config = f"""
        agent = "scripted"
        agents.scripted.command = ["sh", "-c", {json.dumps(agent)}]
        gates.tests.run = "grep -qx 42 answer"
        sandbox.write = ["{cues.folder}"]
    """
    repo = make_repo((disk if "repository" in on_disk else scratch) / "shop", {".tendril.toml": config})
    home = (disk if "home" in on_disk else scratch) / "home"
    server = Server(["up", repo.path], home=home, env={"TENDRIL_RUN_LEASE_SECONDS": 8})
    server.log = scratch / "up.log"
    server.start().wait_until_ready()
    try:
        plan = Plan(server).run()
        cues.reached("work")
        fill(disk)
        cues.resume("work")
        failure = plan.ended()["failure"]
        assert failure["code"] == "DISK_FULL" and str(disk) in failure["detail"], failure
        assert not list(audit.damaged_repositories([repo.path]))

        fill(disk)
        replies = (server.client.post("/tasks", json={"title": "x" * 400, "status": "pending"}) for _ in range(5000))
        accepted = 0
        for reply in replies if "home" in on_disk else ():
            if not reply.is_success:
                assert (reply.status_code, reply.json()["code"]) == (503, "DISK_FULL"), reply.text
                break
            accepted += 1

        (disk / "filler").unlink()
        assert server.client.get("/tasks").json()["total"] == accepted
        plan.run().completed()
        server.client.post(f"{plan.path}/merge").raise_for_status()
        wait_for(lambda: plan.now()["landing"] == "merged")
    finally:
        server.close()
        print(server.output())
    assert repo.show("main", "answer") == "42"
    versions = repo.git("log", "--all", "--format=%H", "--", "notes").split()
    assert sum(repo.show(commit, "notes").count("kept") for commit in versions) >= 2  # the work of both turns
    assert not list(audit.damaged_repositories([repo.path]))
    with closing(sqlite3.connect(home / "tendril.sqlite3")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
