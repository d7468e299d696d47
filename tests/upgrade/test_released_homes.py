"""Today's code opens what a release stored, and carries its work on.

Today's side is reached only through `tendril` commands, HTTP and git, so that no renaming touches this file. It is one
test with subtests, because the home takes long to fill and parallel test workers would each fill their own.
"""

import html
import re
import time
from base64 import b64encode
from pathlib import Path

import httpx
import pytest

from tests.support.needs import need
from tests.support.repos import Repo
from tests.support.servers import Program, Server, tendril

PATIENCE_SECONDS = 120
# Lists to which today's code may add. Every other list must keep its length and order.
MAY_GROW = re.compile(r".*\.actions|/api/v1/events[^.]*")

# What each plan of the old home is there for: its state, phase, landing and failure, as the old API gave them.
STANDINGS = {
    "Draft": ["draft", "drafted", "proposal"],
    "Draft NEEDS_ANSWER": ["draft-question"],
    "Approved": ["approved"],
    "Icebox": ["icebox"],
    "Running queued": ["not-started"],
    "Running waiting": ["waiting"],
    "Running agent": ["in-flight"],
    "Completed": ["undecided", "review", "protected", "flaky", "withdrawn", "task-cancelled"],
    "Completed queued": ["queued", "stuck"],
    "Completed rejected": ["rejected"],
    "Completed merged": ["merged"],
    "Completed pr_open": ["pull-request"],
    "Failed GATES_FAILED": ["red"],
    "Failed NEEDS_ANSWER": ["question"],
    "Failed CANCELLED": ["cancelled"],
}
HELD = ("protected", "flaky", "withdrawn", "task-cancelled", "rejected")  # in a repository that needs no Merge
GO_ON = "Please go on."  # the scripted agents look for these words


@pytest.mark.slow
def test_a_released_home_opens_whole_and_its_work_goes_on(old, launch, new_deployment, subtests):
    for standing, slugs in STANDINGS.items():
        for slug in slugs:
            assert standing_of(old.facts["answers"][f"/api/v1/plans/{slug}"]) == standing, slug

    def check(*steps, on):
        for step in steps:
            with subtests.test(step.__name__, home=on.server.home.name):
                step(on)

    # No worker runs at first, so that nothing moves while it is compared.
    today = Today(old, launch(Server(["serve"], home=old.folder / "home", env=old.env)), old.env)
    check(every_answer_is_the_same, the_inbox_is_the_same, tokens_work, people_keep_their_access, on=today)

    home, env = old.folder / "restored", new_deployment()
    with subtests.test("the backup restores"):
        succeeds(tendril("restore", old.folder / "backup.tar.gz", home=home, env=env))
        restored = Today(old, launch(Server(["serve"], home=home, env=env)), env)
        check(the_backup_gives_the_same_answers, the_inbox_is_the_same, tokens_work, the_export_imports, on=restored)

    worker = launch(Program(["worker"], home=today.server.home, env=old.env))
    check(
        work_under_way_goes_on_and_held_work_stays,
        an_outside_agent_keeps_its_claim,
        a_worktree_is_removed_with_its_edits_saved,
        the_pull_request_is_followed,
        a_visual_difference_is_accepted,
        drafts_go_on,
        a_settled_flake_frees_its_plan,
        a_person_moves_the_rest_on,
        each_plan_landed_once,
        on=today,
    )
    assert "Traceback" not in today.server.output() + worker.output()


# What was stored


def every_answer_is_the_same(today):
    assert today.changed_answers(today.facts["answers"]) == []


def the_backup_gives_the_same_answers(today):
    # A new home is a new host, which has none of the old one's worktrees.
    assert today.changed_answers(today.facts["answers"].keys() - {"/api/v1/worktrees"}) == []


def the_inbox_is_the_same(today):
    answers = today.facts["answers"]
    plans, tasks = answers["/api/v1/plans?limit=200"], answers["/tasks?limit=200"]["tasks"]
    titles = {row["title"] for row in plans + tasks}
    with today.browser(today.facts["people"]["operator"]["cookies"]) as browser:
        links = re.findall(r'<a [^>]*href="([^"]+)"[^>]* data-item[^>]*>([^<]*)</a>', browser.get("/admin/").text)
        assert sorted(title for _, title in links if title in titles) == sorted(today.facts["inbox"])
        pages = {html.unescape(url) for url, _ in links} | {f"/admin/plans/plan/{plan['id']}/change/" for plan in plans}
        assert [page for page in pages if browser.get(page).status_code != 200] == []


def tokens_work(today):
    oauth = today.facts["oauth"]
    with today.browser() as client:
        granted = client.post("/oauth/token", data=oauth["login"] | {"grant_type": "client_credentials"})
    tokens = today.facts["tokens"] | {"oauth": oauth["token"], "new oauth": granted.json()["access_token"]}

    def statuses(token):
        paths = ("/api/v1/plans", "/tasks/after-claimed", "/tokens")
        return [today.api.get(path, headers=bearer(token)).status_code for path in paths]

    assert {name: statuses(token) for name, token in tokens.items()} == {
        "generated": [200, 200, 200],
        "admin": [200, 200, 200],
        "agent": [403, 200, 403],
        "reader": [200, 403, 403],
        "oauth": [200, 403, 403],
        "new oauth": [200, 403, 403],
        "revoked": [401, 401, 401],
    }


def people_keep_their_access(today):
    people = today.facts["people"] | {"admin": {"username": "admin", "password": today.facts["admin_password"]}}
    for role, person in people.items():
        with today.browser() as browser:
            form = {"username": person["username"], "password": person["password"]}
            form["csrfmiddlewaretoken"] = browser.get("/admin/login/").cookies["csrftoken"]
            assert browser.post("/admin/login/", data=form).status_code == 302, role
            assert browser.get("/admin/plans/plan/").status_code == 200, role
            assert browser.get("/admin/plans/plan/add/").status_code == (403 if role == "viewer" else 200), role


def the_export_imports(today):
    path = "/tasks?limit=200"
    for task in today.get(path)["tasks"]:
        today.api.delete(f"/tasks/{task['id']}").raise_for_status()
    assert today.get(path)["tasks"] == []
    today.run("import", today.folder / "export.jsonl")
    assert today.changed_answers([path]) == []


# What goes on


def work_under_way_goes_on_and_held_work_stays(today):
    today.repo("auto").write({"stuck": None})
    today.run("resume")
    today.wait_until("Completed merged", "queued", "stuck", "undecided")
    today.wait_until("Completed", "in-flight", "not-started", "ready")
    assert today.repo("shop").show(today.plan("in-flight")["branch"], "first-half") == "uncommitted"
    assert today.plan("in-flight")["attempts"] == 1

    for slug in (*HELD, "review", "red", "question", "cancelled", "waiting"):
        assert standing_of(today.plan(slug)) == standing_of(today.facts["answers"][f"/api/v1/plans/{slug}"]), slug
    for task in ("hitl", "after-cancelled", "unknown-repo", "agent-paused"):
        assert today.get(f"/api/v1/plans?task={task}") == [], task


def an_outside_agent_keeps_its_claim(today):
    agent = bearer(today.facts["tokens"]["agent"])
    epoch = {"Claim-Epoch": str(today.facts["answers"]["/tasks/claimed"]["claimEpoch"])}
    assert today.api.post("/tasks/claim-next", headers=agent).status_code == 204
    for step in ("heartbeat", "complete"):
        today.post(f"/tasks/claimed/{step}", headers=agent | epoch)
    assert today.post("/tasks/claim-next", headers=agent)["id"] == "after-claimed"


def a_worktree_is_removed_with_its_edits_saved(today):
    (worktree,) = [worktree for worktree in today.get("/api/v1/worktrees") if worktree["branch"] == "kept"]
    (saved,) = today.api.delete(f"/api/v1/worktrees/{worktree['id']}").raise_for_status().json()["saved"]
    (saved_before,) = today.facts["saved"]
    shop = today.repo("shop")
    assert shop.show(saved["ref"], "edit") == "An edit in kept"
    assert shop.show(saved_before["ref"], "edit") == "An edit in removed"
    assert not Path(worktree["path"]).exists()


def the_pull_request_is_followed(today):
    (pull_request,) = today.github.prs
    commit = today.github.squash(pull_request)
    today.wait_until("Completed merged", "pull-request")
    assert today.plan("pull-request")["landed_commit"] == commit


def a_visual_difference_is_accepted(today):
    need("/api/v1/plans/visual" in today.facts["answers"], "Chromium")
    assert any("/screenshots/" in path for path in today.facts["answers"])
    today.step("visual", "accept")
    today.wait_until("Completed", "visual")
    assert today.plan("visual")["verification"]["success"]


def drafts_go_on(today):
    today.step("draft-question", "answer", text=GO_ON)
    today.wait_until("Draft", "draft-question")
    assert "In short." in today.plan("draft-question")["description"]
    for slug in ("draft", "drafted", "icebox"):
        assert today.step(slug, "approve")["state"] == "Approved"
    today.step("proposal", "proposal/approve")
    assert today.get("/tasks/proposal.b")["dependencies"] == ["proposal.a"]
    today.wait_until("Completed", "proposed-a")


def a_settled_flake_frees_its_plan(today):
    (today.folder / "signals/flake-auto").touch()
    today.post("/api/v1/plans", json={"title": "flaky-too", "description": "$ touch flaky-too", "repo": "acme/auto"})
    today.step("flaky-too", "approve")
    today.step("flaky-too", "run")
    today.wait_until("Completed merged", "flaky", "flaky-too")


def a_person_moves_the_rest_on(today):
    today.run("plans", "merge", "review", "--commit", today.plan("review")["commit"], "--detach")
    today.step("question", "answer", text=GO_ON)
    for slug in ("red", "rejected"):
        today.step(slug, "annotations", text=GO_ON)
        today.step(slug, "revise")
    for slug in ("approved", "cancelled"):
        today.step(slug, "run")
    today.post("/api/v1/pauses/resume", json={"kind": "agent", "name": "resting"})
    today.post("/tasks/hitl/clear-hitl", json={"answer": GO_ON})
    today.post("/tasks/after-cancelled/let-through")

    tasks = ["in-flight", "ready", "question", "red", "hitl", "after-cancelled", "agent-paused", "dependent"]
    plans = ["not-started", "waiting", "approved", "cancelled", "withdrawn", "task-cancelled", "protected"]
    today.wait_until("Completed", *tasks, *plans)
    for slug in (*tasks, *plans):
        today.step(slug, "merge")
    today.wait_until("Completed merged", *tasks, *plans, "review", "rejected")
    tasks += ["review", "queued", "pull-request"]
    eventually(lambda: {task: today.get(f"/tasks/{task}")["status"] for task in tasks}, dict.fromkeys(tasks, "merged"))


def each_plan_landed_once(today):
    for name in ("shop", "auto"):
        repo, plans = today.repo(name), today.get(f"/api/v1/plans?repo=acme/{name}&limit=200")
        merged = [plan for plan in plans if plan["landing"] == "merged"]
        landed = repo.git("log", "--format=%(trailers:key=Tendril-Plan,valueonly)", "main").split()
        assert sorted(landed) == sorted(plan["id"] for plan in merged)
        assert {plan["slug"] for plan in merged} <= set(repo.files("main"))  # each agent made a file of that name
        assert repo.git("status", "--porcelain") == ""
        repo.git("fsck")


class Today:
    """Today's server, on data that the release left."""

    def __init__(self, old, server, env):
        self.folder, self.facts, self.github = old.folder, old.facts, old.github
        self.server, self.env, self.api = server, env, server.client
        self.api.headers.update(bearer(self.facts["tokens"]["generated"]))

    def run(self, *args):
        succeeds(tendril(*args, home=self.server.home, env=self.env))

    def repo(self, name):
        return Repo(self.folder / name)

    def browser(self, cookies=None):
        return httpx.Client(base_url=self.server.url, cookies=cookies, timeout=120, trust_env=False)

    def get(self, path):
        return content_of(self.api.get(path))

    def post(self, path, **options):
        return content_of(self.api.post(path, **options))

    def plan(self, slug):
        return self.get(f"/api/v1/plans/{slug}")

    def step(self, slug, name, **body):
        return self.post(f"/api/v1/plans/{slug}/{name}", json=body)

    def changed_answers(self, paths):
        return [line for path in paths for line in losses(self.facts["answers"][path], self.get(path), path)]

    def wait_until(self, standing, *slugs):
        def standings():
            return {
                plan["slug"]: standing_of(plan) for plan in self.get("/api/v1/plans?limit=200") if plan["slug"] in slugs
            }

        eventually(standings, dict.fromkeys(slugs, standing))


def losses(old, new, place):
    """Name each old value that is not given again. Objects may have gained keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        if old.get("landing") == "pr_open":  # Merge was listed for it, and always refused
            old = old | {"actions": [step for step in old["actions"] if step != "merge"]}
        if place.endswith("/proposal") and "notice" in new:  # advice on today's rules, which is not stored
            old = old | {"notice": new["notice"]}
        for key, value in old.items():
            yield from losses(value, new[key], f"{place}.{key}") if key in new else [f"{place}.{key} is gone"]
    elif isinstance(old, list) and isinstance(new, list) and MAY_GROW.fullmatch(place):
        for item in old:
            if item not in new and all(any(losses(item, candidate, "")) for candidate in new):
                yield f"{place} has lost {item!r}"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for number, item in enumerate(old):
            yield from losses(item, new[number], f"{place}.{number}")
    elif old != new:
        yield f"{place} was {old!r}, and is {new!r}"


def standing_of(plan):
    return " ".join(filter(None, (plan["state"], plan["phase"], plan["landing"], (plan["failure"] or {}).get("code"))))


def eventually(read, expected):
    """Unlike `wait_for`, a failure shows how the last reading differs."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (found := read()) != expected and time.monotonic() < deadline:
        time.sleep(0.5)
    assert found == expected


def content_of(reply):
    assert reply.is_success, f"{reply.request.url}: {reply.text}"
    is_json = reply.content and "json" in reply.headers["content-type"]
    return reply.json() if is_json else b64encode(reply.content).decode()


def succeeds(command):
    assert command.returncode == 0, command.stdout + command.stderr


def bearer(token):
    return {"Authorization": f"Bearer {token}"}
