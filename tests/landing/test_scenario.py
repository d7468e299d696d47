"""A real server works a seeded random graph of tasks while a teammate pushes."""

import os
import random
import subprocess
import time

import pytest

from tests.fixtures.factory import config_text
from tests.support.landing import AGENT, GATE, push, script, share, trailers
from tests.support.repos import make_repo
from tests.support.waiting import wait_for

SEEDS = range(int(os.environ.get("LANDING_SEEDS", "2")))
TASKS = 14
KEEP_BOTH_SIDES = "sed -i '/^[<=>]\\{7\\}/d' shared-*"


def random_tasks(dice):
    """Each adds its id to `done/` and to one more place, which others may want as well."""
    tasks = []
    for number in range(TASKS):
        task_id, side, pair = f"T{number}", dice.choice(["left", "right"]), dice.randrange(2)
        partner = f"{'right' if side == 'left' else 'left'}-{pair}"
        change = dice.choice(
            [
                ["true"],
                [f"grep -qx {task_id} shared-{pair} || echo {task_id} >> shared-{pair}", KEEP_BOTH_SIDES],
                [f"if [ -e {partner} ]; then rm -f {side}-{pair}; else touch {side}-{pair}; fi"],
                [f"touch {side}-{pair}"],  # it never gives way
            ]
        )
        needs = [task["id"] for task in dice.sample(tasks, 1)] if tasks and dice.random() < 0.25 else []
        lines = [*(f"test -e done/{need} || exit 1" for need in needs), f"mkdir -p done; touch done/{task_id}", *change]
        task = {"id": task_id, "title": task_id, "description": script(*lines), "dependencies": needs}
        tasks.append(task | {"status": "pending", "assignee": "tendril"})
    return tasks


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_the_base_is_always_green_and_no_change_is_lost_or_landed_twice(start_server, tmp_path, seed):
    dice = random.Random(seed)
    config = config_text(AGENT, gate=f"sleep 0.2; {GATE}", top='land = "merge"\nremote = "origin"')
    repo = make_repo(tmp_path / "shop", {".tendril.toml": config, "shared-0": "start\n", "shared-1": "start\n"})
    origin, teammate = share(repo, tmp_path)
    by_url = seed % 2
    server = start_server(f"file://{origin.path}" if by_url else repo.path)
    client, pushed = server.client, []
    push_after = sorted(dice.randrange(TASKS // 2) for _ in range(4))  # that many landings

    def all_at_rest():
        tasks = {task["id"]: task for task in client.get("/tasks").json()["tasks"]}
        if push_after and sum(task["status"] == "merged" for task in tasks.values()) >= push_after[0]:
            pushed.append(push(teammate, {f"teammate-{len(pushed)}": f"{push_after.pop(0)}"}))
            return None
        moving = (
            task["status"] == "in_progress" or (task["status"] == "pending" and not task["blockedBy"])
            for task in tasks.values()
        )
        if any(moving):
            return None
        time.sleep(1.5)  # a stacked task is blocked for a moment, between its parent's landing and its own move
        return tasks if client.get("/tasks").json()["tasks"] == list(tasks.values()) else None

    assert client.post("/tasks/bulk", json=random_tasks(dice)).is_success
    tasks = wait_for(all_at_rest, 240)

    merged = {task_id for task_id, task in tasks.items() if task["status"] == "merged"}
    assert sorted(trailers(origin, "Tendril-Task")) == sorted(merged)
    assert {name.removeprefix("done/") for name in origin.files("main") if name.startswith("done/")} == merged
    assert all(origin.git("merge-base", commit, "main") == commit for commit in pushed)
    shared_lines = origin.show("main", "shared-0").split() + origin.show("main", "shared-1").split()
    wrote = [task_id for task_id in merged if "shared-" in tasks[task_id]["description"]]
    assert sorted(shared_lines) == sorted(["start", "start", *wrote])
    for task_id in tasks.keys() - merged:
        task = tasks[task_id]
        if task["status"] == "blocked":
            may_clash = "left-" in task["description"] or "right-" in task["description"]
            assert may_clash or not merged.issuperset(task["dependencies"]), task["blockedReason"]
            assert f"done/{task_id}" in (origin if by_url else repo).files(task["branch"])
    assert len(merged) >= TASKS // 3

    teammate.git("fetch")
    for position in set(origin.git("reflog", "--format=%H", "main").split()) - set(pushed):
        teammate.git("checkout", "--detach", position)
        assert subprocess.run(["sh", "-c", GATE], cwd=teammate.path).returncode == 0
        assert trailers(origin, "Tendril-Verified-Tree", position)[-1] == origin.head(f"{position}^{{tree}}")
    assert "Traceback" not in server.output()
