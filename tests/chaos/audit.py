"""What must hold after the faults. Each function yields a sentence for every breach that it finds."""

import subprocess
import time
from collections import Counter
from pathlib import Path

import psutil

from tests.support.landing import GATE, trailers
from tests.support.repos import Repo
from tests.support.servers import alive

DYING_SECONDS = 15


def lost_writes(http, acknowledged):
    for path, fields in acknowledged.items():
        found = http.get(path).json()
        if lost := {name: value for name, value in fields.items() if found.get(name) != value}:
            yield f"{path} has lost the acknowledged {lost}"


def unlanded_tasks(http, tasks):
    for task in tasks:
        found = http.get(f"/tasks/{task['id']}").json()
        if found.get("status") != "merged":
            reasons = http.get(f"/tasks/{task['id']}/why").json().get("reasons")
            yield f"{task['id']} is {found.get('status')}: {found.get('blockedReason') or reasons}"


def wrong_landings(repo, tasks):
    landings = Counter(trailers(repo, "Tendril-Task"))
    listed = [
        line for name in repo.files("main") if name.startswith("list-") for line in repo.show("main", name).split()
    ]
    for task in tasks:
        name = task["id"]
        if landings[name] != 1:
            yield f"{name} landed {landings[name]} times"
        elif repo.show("main", f"done/{name}") != name or listed.count(name) != ("list-" in task["description"]):
            yield f"{name} landed with only a part of its work"


def wrong_stacks(repo, tasks, merged):
    """`merged` has the tasks that the person merged."""
    needs, landed = {task["id"]: task["dependencies"] for task in tasks}, set()
    for commit in repo.git("rev-list", "--reverse", "--min-parents=1", "main").split():
        shown = repo.git("show", "--name-only", "--format=%(trailers:key=Tendril-Task,valueonly)", commit)
        name, *paths = shown.split()
        yield from (f"{name} landed before {need}" for need in needs[name] if need not in landed)
        yield from (f"{name} brought {path}" for path in paths if "/" in path and not path.endswith(f"/{name}"))
        if f"guarded/{name}" in paths and not (name in merged and f"revised/{name}" in paths):
            yield f"{name} landed before the person had revised and merged it"
        landed.add(name)


def red_bases(repo, scratch):
    """Run the gate again on every commit that the base has ever been at."""
    repo.git("clone", "--shared", ".", scratch)
    for commit in set(repo.git("log", "--walk-reflogs", "--format=%H", "main").split()):
        Repo(scratch).git("checkout", "--detach", commit)
        if subprocess.run(["sh", "-c", GATE], cwd=scratch, capture_output=True).returncode:
            yield f"the base was red at {commit}"


def damaged_repositories(paths):
    for path in paths:
        checked = subprocess.run(["git", "fsck", "--strict", "--no-dangling"], cwd=path, capture_output=True, text=True)
        if checked.returncode:
            yield f"git fsck in {path}: {checked.stdout}{checked.stderr}"
        if (path / ".git").exists() and (status := Repo(path).git("--no-optional-locks", "status", "--porcelain")):
            yield f"the checkout {path} has been left with {status}"


def stray_processes(folder, seen):
    def strays():
        inside = (p for p in psutil.process_iter(["cwd"]) if Path(p.info["cwd"] or "/").is_relative_to(folder))
        return list(filter(alive, {*seen, *inside}))

    deadline = time.monotonic() + DYING_SECONDS
    while strays() and time.monotonic() < deadline:
        time.sleep(0.2)
    for process in strays():
        yield f"the process {process.pid} is left: {' '.join(process.cmdline())}"
