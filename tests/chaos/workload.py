"""A seeded graph of tasks for a scripted agent (no model is involved)."""

import json

from tests.support.landing import AGENT, GATE, script
from tests.support.repos import make_repo

RECENT = 12  # a task depends on, or clashes with, one of so many before it
GUARDED_EVERY = 10  # tasks; the next two are a chain on it
# A task on two parents, or on a parent that was revised, may meet any conflict or clash.
MEND = """
    for list in list-*; do
        if [ -e "$list" ]; then awk '!/^[<=>|]/ && !seen[$0]++' $list > $TMPDIR/list; cat $TMPDIR/list > $list; fi
    done
    for left in left-*; do rm -f "right-${left#left-}"; done
"""


def make_project(path):
    config = f"""
        agent = "scripted"
        agents.scripted.command = ["sh", "-c", {json.dumps(AGENT + MEND)}]
        gates.tests.run = {json.dumps(f"sleep 0.2; {GATE}")}
        land = "merge"
        protect = ["guarded/"]
        attempts = 6
    """
    return make_repo(path, {".tendril.toml": config})


def make_tasks(dice, count):
    """Each writes its own file in `done/`, and fails unless its base holds those of the tasks that it depends on.

    Some also write to `guarded/`. They wait for the person, so that stacks grow on them.
    """
    tasks = []
    for number in range(count):
        name = f"T{number}"
        needs = [task["id"] for task in tasks[-RECENT:] if dice.random() < 0.5 / RECENT]
        is_guarded = number % GUARDED_EVERY == 1
        if tasks and (number % GUARDED_EVERY in (2, 3) or dice.random() < 0.2):
            needs = list(dict.fromkeys([*needs, tasks[-1]["id"]]))
        lines = [
            *(f"test -e done/{need} || exit 1" for need in needs),
            "setsid sleep 3600 >/dev/null 2>&1 &",  # a process that only Tendril can end
            f"mkdir -p done; echo half > done/{name}; sleep {dice.uniform(0.1, 1):.2f}; echo {name} > done/{name}",
            _complication(dice, name, number // RECENT),
            f"mkdir -p guarded; echo {name} > guarded/{name}" if is_guarded else "true",
        ]
        task = {"id": name, "title": name, "description": script(*lines), "dependencies": needs}
        tasks.append(task | {"status": "pending", "assignee": "tendril"})
    return tasks


def _complication(dice, name, group):
    ours, theirs = dice.sample([f"left-{group}", f"right-{group}"], 2)
    fails_once = 'if [ "$TENDRIL_ATTEMPT" = 1 ]; then touch broken; else rm -f broken; fi'
    clashes = f"if [ -e {theirs} ]; then rm -f {ours}; else touch {ours}; fi"
    conflicts = f"grep -qsx {name} list-{group} || echo {name} >> list-{group}"
    return dice.choices(["true", fails_once, clashes, conflicts], [5, 2, 1.5, 1.5])[0]
