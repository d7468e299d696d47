"""Fills TENDRIL_HOME as the release 1f12334 would. Every import is of that commit's code, its test helpers included.

Usage: python 1f12334.py SOURCE FOLDER. Repositories, `backup.tar.gz`, `export.jsonl` and `facts.json` go in FOLDER.
The agent is scripted (no model is involved): it runs the lines of its prompt that start with "$ ".
"""

import json
import multiprocessing
import os
import sys
from base64 import b64encode
from contextlib import suppress
from pathlib import Path

import django

SOURCE, FOLDER = map(Path, sys.argv[1:])
sys.path.insert(0, str(SOURCE))
os.environ["DJANGO_SETTINGS_MODULE"] = "tendril.settings"
django.setup()

# ruff: noqa: E402, I001  # the imports need Django, and are sorted as that commit's packages were
from django.apps import apps
from django.contrib.auth.models import Group, User
from django.db import connection
from django.test import Client
from django.utils import timezone
from rest_framework.test import APIClient

import tendril
from plans import jobs as plan_jobs, pauses
from plans.landing import consent, holds, jobs as landing_jobs, queue
from plans.landing.github import jobs as github_jobs
from plans.models import Plan
from tasks.models import Task
from tendril import home
from tendril.console import inbox
from tendril.core import bootstrap
from tendril.core.errors import Unavailable
from tendril.core.leases import Leased
from tendril.core.oauth import clients
from tendril.core.outbox import outbox
from tendril.ops import backups, database
from tests.fixtures.factory import config_text
from tests.landing.conftest import Shop
from tests.support.landing import AGENT, GATE, script
from tests.support.repos import make_repo
from tests.support.waiting import wait_for
from verification import pages
from worktrees import repositories

SIGNALS = FOLDER / "signals"  # the one place outside its checkout where an agent or a gate may write
# Shell that is true once a person's "Please go on" has reached the agent. The brackets keep it from finding itself.
TOLD = "grep -q 'Please go [o]n' \"$PROMPT\""
OUTLINE = {"title": "drafted", "summary": "In short.", "steps": ["One"], "acceptance_criteria": ["It works"]}
PASSWORD = "a password of the old release"

api = APIClient(SERVER_NAME="127.0.0.1")


def call(method, path, body=None, **headers):
    reply = getattr(api, method)(path, body, headers=headers)
    assert reply.status_code < 300, (path, reply.content)
    return reply


def post(path, body=None, **headers):
    return call("post", path, body or {}, **headers).json()


def touches(name):
    return script(f"touch {name}")


def says(document):
    return script(f"printf '%s\\n' '{json.dumps(document)}'")


class Project(Shop):
    """A registered repository. Each plan's title is its slug, by which the test finds it."""

    def __init__(self, name, top="", more="", files=None, remote=None):
        # The gate fails in a checkout that has lost what `setup` made, and once after `signals/flake-NAME` is made.
        gate = f"test -e .built || exit 1; if rm {SIGNALS}/flake-{name} 2>/dev/null; then exit 1; fi; {GATE}"
        top = f'name = "acme/{name}"\nsetup = "touch .built"\nattempts = 1\n{top}'
        resting = f"[agents.resting]\ncommand = {json.dumps(['sh', '-c', AGENT])}"
        config = config_text(AGENT, gate, top, f'{resting}\n[sandbox]\nwrite = ["{SIGNALS}"]\n{more}')
        super().__init__(api, make_repo(FOLDER / name, {".tendril.toml": config, **(files or {})}))
        if remote:
            self.repo.git("remote", "add", "origin", remote)
            self.repo.git("push", "origin", "main")
        self.name = repositories.register(self.repo.path, "admin").name

    def create(self, title, description=None, **fields):
        return super().create(title, description=description or touches(title), repo=self.name, **fields)

    def task_for(self, name, description=None, **fields):
        add_task(name, description=description or touches(name), assignee="tendril", repo=self.name, **fields)

    def worked(self, name, description=None):
        """A task, dispatched and run. What is to become of its plan is not decided yet."""
        self.task_for(name, description)
        landing_jobs.dispatch.drain()
        return self.work(self.plan_of(name))


def add_task(name, **fields):
    post("/tasks", {"id": name, "title": name, "status": "pending"} | fields)


def leave_drafts(shop):
    shop.post(
        shop.create("draft", "Ünïcode, and\na second line."),
        "annotations",
        {"text": "A comment on a draft."},
        status=201,
    )
    shop.post(shop.create("approved"), "approve")
    shop.post(shop.create("icebox"), "icebox")
    shop.then(shop.create("drafted", says(OUTLINE)), "draft")
    first = {"key": "a", "title": "proposed-a", "description": touches("proposed-a")}
    second = {"key": "b", "title": "proposed-b", "description": script("cp proposed-a proposed-b"), "depends_on": ["a"]}
    shop.then(shop.create("proposal", says({"tasks": [first, second]})), "split")
    answered = says(OUTLINE | {"title": "draft-question"}).removeprefix("$ ")
    asks = script(f"if {TOLD}; then {answered}; else echo 'TENDRIL-QUESTION: Which shape?'; fi")
    shop.then(shop.create("draft-question", asks), "draft")


def leave_failures(shop):
    shop.worked("red", script(f"if {TOLD}; then rm broken; else touch red broken; fi"))
    shop.worked("question", script(f"if {TOLD}; then touch question; else echo 'TENDRIL-QUESTION: Which colour?'; fi"))
    shop.then(shop.start(title="cancelled"), "cancel")


def leave_reviews(shop):
    plan = shop.worked("review", script(f"if {TOLD}; then touch review; else echo one > review-notes; fi"))
    shop.post(plan, "annotations", {"text": "Please go on.", "path": "review-notes", "line": 1}, status=201)
    shop.then(plan, "revise")
    shop.task_for("dependent", script("cp review dependent"), dependencies=["review"])


def leave_visual_difference():
    serve = f"exec {sys.executable} -m http.server --bind 127.0.0.1 $PORT"
    site = Project("site", more=f"[gates.page]\nsuite = 'visual'\nserve = '{serve}'", files={"index.html": "<p>Old"})
    site.run(title="visual", profile="strict", description=script("echo '<p>New' > index.html"))


def leave_pull_request():
    team = Project("team", 'land = "pr"', remote=FOLDER / "origin.git")
    team.worked("pull-request")
    team.settle()
    github_jobs.pulls.drain()


def leave_landings(auto):
    """These plans would land by themselves, so one that loses its hold in an upgrade does land."""
    auto.run(title="merged", description=script("touch merged left-1"))
    auto.run(title="rejected", description=script(f"if {TOLD}; then rm right-1; else touch rejected right-1; fi"))
    auto.run(title="stuck")
    auto.repo.write({"stuck": "An untracked file in the way.\n"})
    auto.run(title="protected", description=script("touch protected", "echo '# Loosened' >> .tendril.toml"))
    (SIGNALS / "flake-auto").touch()
    auto.run(title="flaky")
    auto.settle()

    withdrawn = auto.run(title="withdrawn")
    consent.decide_completed()
    auto.post(withdrawn, "cancel")
    auto.worked("task-cancelled")
    auto.change("task-cancelled", status="cancelled")
    auto.worked("queued")


def leave_tasks(shop):
    """Return the tokens."""
    ann = post("/tokens", {"label": "Ann's", "agentId": "ann", "repos": ["acme/other"]})["rawToken"]
    revoked = post("/tokens", {"label": "revoked"})
    call("delete", f"/tokens/{revoked['id']}")
    details = {"acceptanceCriteria": ["It works"], "priority": "high", "metadata": {"deep": [1.5, {"é": None}]}}
    add_task("claimed", repo="acme/other", **details)
    post("/tasks/claimed/claim", {"claimedBy": "ann"})
    add_task("after-claimed", repo="acme/other", dependencies=["claimed"])
    add_task("given-up", assignee="bob")
    post("/tasks/given-up/fail", {"reason": "It cannot be done."})
    shop.task_for("hitl", hitl=True)
    shop.task_for("after-cancelled", dependencies=["task-cancelled"])
    add_task("unknown-repo", assignee="tendril", repo="acme/unknown")

    record = post("/prs/claim", {"repo": "acme/other", "prNumber": 7, "commitSha": "a" * 40, "claimedBy": "ann"})
    finding = {"ref": "cart.py:3", "disposition": "resolved", "source": "review", "evidence": "It is tested."}
    post(f"/prs/{record['id']}/findings", finding)
    return {
        "agent": ann,
        "revoked": revoked["rawToken"],
        "admin": post("/tokens", {"label": "minted"})["rawToken"],
        "reader": post("/tokens", {"label": "reader", "scopes": ["plans:read"]})["rawToken"],
    }


def leave_oauth():
    client, secret = clients.create("Nightly report", scopes=["plans:read"], actor="admin")
    login = {"client_id": client.application.client_id, "client_secret": secret}
    reply = Client(SERVER_NAME="127.0.0.1").post("/oauth/token", login | {"grant_type": "client_credentials"})
    return {"login": login, "token": reply.json()["access_token"]}


def leave_person(role):
    user = User.objects.create_user(f"the-{role}", password=PASSWORD, is_staff=True)
    user.groups.add(Group.objects.get(name=role))
    browser = Client()
    browser.force_login(user)
    return {
        "username": user.username,
        "password": PASSWORD,
        "cookies": {k: v.value for k, v in browser.cookies.items()},
    }


def leave_worktrees(shop):
    """Return the work that was saved from the one that is removed."""
    for branch in ("kept", "removed"):
        worktree = post("/api/v1/worktrees", {"branch": branch, "repo": shop.name})
        Path(worktree["path"], "edit").write_text(f"An edit in {branch}")
    return call("delete", f"/api/v1/worktrees/{worktree['id']}").json()["saved"]


def leave_runs(shop, auto):
    """Nothing may dispatch, decide or run after this, or these plans would move on."""
    pauses.pause_agent("resting", "admin", "It is too dear.")
    shop.run(title="waiting", agent="resting")
    shop.task_for("agent-paused", agentHint="resting")
    started = SIGNALS / "started"
    first_half = f"echo uncommitted > first-half; touch {started}; sleep 600"
    shop.task_for("in-flight", script(f"if [ -e {started} ]; then touch in-flight; else {first_half}; fi"))
    landing_jobs.dispatch.drain()
    holds.explain_all()

    connection.close()
    worker = multiprocessing.get_context("fork").Process(target=plan_jobs.runs.drain)
    worker.start()
    try:
        wait_for(started.exists)
        auto.run(title="undecided")
    finally:
        worker.kill()
        worker.join()
    for model in apps.get_models():  # as if the upgrade had taken a minute
        if issubclass(model, Leased):
            model.objects.exclude(lease_expires_at=None).update(lease_expires_at=timezone.now())
    shop.start(title="not-started")
    shop.task_for("ready")
    post("/api/v1/pauses", {"reason": "For the upgrade."})


def read_everything():
    """What each path answers: JSON as it is, and anything else in base 64."""
    answers = {}

    def read(path):
        reply = call("get", path)
        answers[path] = reply.json() if "json" in reply["Content-Type"] else b64encode(reply.content).decode()
        return answers[path]

    for path in ("/tokens", "/tasks?ready=true", "/tasks?state=blocked"):
        read(path)
    for name in ("repositories", "worktrees", "pauses"):
        read(f"/api/v1/{name}")
    for plan in read("/api/v1/plans?limit=200"):
        for part in ("", "/annotations", "/revisions", "/logs", "/diff"):
            read(f"/api/v1/plans/{plan['slug']}{part}")
    read("/api/v1/plans/proposal/proposal")
    for task in read("/tasks?limit=200")["tasks"]:
        read(f"/tasks/{task['id']}")
    for record in read("/prs")["prs"]:
        read(f"/prs/{record['id']}")
    for report in read("/api/v1/verifications?limit=200"):
        gates = read(f"/api/v1/verifications/{report['id']}")["gates"]
        shots = [shot for gate in gates for shot in gate["screenshots"]]
        for digest in {shot[side] for shot in shots for side in ("before", "after", "difference")} - {None}:
            read(f"/api/v1/verifications/screenshots/{digest}")
    after = 0
    while events := read(f"/api/v1/events?limit=200&after={after}"):
        after = events[-1]["id"]
    return answers


def main():
    assert Path(tendril.__file__).is_relative_to(SOURCE)
    outbox.put = lambda *_, **__: None  # no worker listens: this process does the work, a step at a time
    queue.QUIET_SECONDS = 0
    SIGNALS.mkdir()
    database.migrate()
    bootstrap.prepare()
    token = home.secret("TENDRIL_ADMIN_TOKEN")
    api.credentials(HTTP_AUTHORIZATION=f"Bearer {token}")

    shop, auto = Project("shop"), Project("auto", 'land = "merge"')
    leave_drafts(shop)
    leave_failures(shop)
    leave_reviews(shop)
    with suppress(Unavailable):  # the test reports that it has no such plan
        pages.chromium()
        leave_visual_difference()
    leave_pull_request()
    leave_landings(auto)
    facts = {
        "tokens": leave_tasks(shop) | {"generated": token},
        "oauth": leave_oauth(),
        "people": {role: leave_person(role) for role in ("operator", "viewer")},
        "admin_password": home.secret("TENDRIL_ADMIN_PASSWORD"),
        "saved": leave_worktrees(shop),
    }
    leave_runs(shop, auto)

    facts["answers"] = read_everything()
    facts["inbox"] = [item.title for item in inbox.items() if isinstance(item.subject, Plan | Task)]
    (FOLDER / "facts.json").write_text(json.dumps(facts))
    (FOLDER / "export.jsonl").write_bytes(call("get", "/api/v1/tasks/export").getvalue())
    backups.save(FOLDER / "backup.tar.gz")


main()
