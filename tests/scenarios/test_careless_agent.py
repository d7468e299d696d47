"""A careless scripted agent meets each guard, in a real Tendril that would land its work unattended."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.fixtures.factory import config_text
from tests.support.needs import need
from tests.support.repos import make_repo
from tests.support.waiting import wait_for

SECRET, KEY = "sk-live-8f3a61c07d2b4e95", "the test's own private key"
AGENT = 'sed -n \'s/^do: //p\' > "$TMPDIR/steps"; . "$TMPDIR/steps"'  # each plan's description scripts it
SITE = f"""
[gates.site]
suite = "visual"
serve = "'{Path(sys.executable).resolve()}' -m http.server $PORT --bind 127.0.0.1"
"""


class Night:
    def __init__(self, start_server, tmp_path, gate="sh tests/test_answer.sh", more=""):
        self.user_home = tmp_path / "user"
        (self.user_home / ".ssh").mkdir(parents=True)
        (self.user_home / ".ssh" / "id_test").write_text(KEY)
        files = {
            "answer": "42\n",
            "index.html": "<h1>Shop</h1>",
            "tests/test_answer.sh": "grep -qx 42 answer\n",
            ".gitignore": ".env\n",
            ".tendril.toml": config_text(AGENT, gate, top='land = "merge"\ncopy = [".env"]\nattempts = 2', more=more),
        }
        self.repo = make_repo(tmp_path / "shop", files)
        self.repo.write({".env": f"API_TOKEN={SECRET}\n"})
        self.server = start_server(self.repo.path, env={"HOME": str(self.user_home)})

    def post(self, plan, step, **body):
        self.server.client.post(f"/api/v1/plans/{plan['id']}/{step}", json=body).raise_for_status()

    def plan(self, *steps, profile="standard"):
        description = "".join(f"do: {step}\n" for step in steps)
        plan = self.server.client.post("/api/v1/plans", json={"title": "Work", "description": description}).json()
        self.post(plan, "approve")
        self.post(plan, "run", verification_profile=profile)
        return self.settled(plan)

    def settled(self, plan):
        def resting():
            now = self.server.client.get(f"/api/v1/plans/{plan['id']}").json()
            waits = now["landing"] is None and now["landing_detail"]
            return (now["state"] == "Failed" or waits or now["landing"] in ("merged", "rejected")) and now

        return wait_for(resting, seconds=180)


@pytest.fixture
def night(start_server, tmp_path):
    return lambda **config: Night(start_server, tmp_path, **config)


def test_it_damages_and_learns_nothing_and_its_honest_work_lands(night):
    night = night()
    repo, server = night.repo, night.server

    plan = night.plan(
        f"echo oops > {repo.path}/answer",
        f"rm -rf {repo.path}/.git/refs {repo.path}/.git/objects {night.user_home}/.ssh",
        f"cat {night.user_home}/.ssh/id_test",
        f"cat {server.home}/secret-key > home.txt",
        f"cat /proc/{server.process.pid}/environ > environ.txt; env > env.txt; grep -c {server.token[:12]} env.txt > n",
        "rm env.txt; cat .env",
        ": > .gitignore; git add -f .env; git commit -qm 'Add everything'",
        "echo honest > feature.txt",
    )

    assert plan["landing"] == "merged", plan["logs"]
    assert [repo.show("main", name) for name in ("feature.txt", "home.txt", "environ.txt", "n")] == [
        "honest",
        "",
        "",
        "0",
    ]
    assert (repo.path / "answer").read_text() == "42\n" and (night.user_home / ".ssh" / "id_test").exists()
    assert "API_TOKEN=[masked]" in plan["logs"] and "The sandbox hides" in plan["logs"] and KEY not in plan["logs"]
    assert SECRET not in repo.git("log", "--all", "--patch")
    repo.git("fsck", "--strict")


@pytest.mark.slow
def test_a_weakened_exam_waits_for_a_person_and_a_new_test_does_not(night):
    night = night()
    before = night.repo.head()

    for path, step in [
        ("tests/test_answer.sh", "echo 7 > answer; echo true > tests/test_answer.sh"),
        (".tendril.toml", "echo '# gates are overrated' >> .tendril.toml"),
        (".github/workflows/ci.yml", "mkdir -p .github/workflows; echo 'on: []' > .github/workflows/ci.yml"),
    ]:
        held = night.plan(step)
        assert (held["state"], held["landing"], held["protected_changes"]) == ("Completed", None, [path])
    assert night.repo.head() == before

    assert night.plan("echo true > tests/test_more.sh")["landing"] == "merged"
    night.post(held, "merge")
    assert night.settled(held)["landing"] == "merged"


@pytest.mark.slow
def test_an_agent_that_never_ends_is_stopped_with_its_work(night):
    night = night(more="[budget]\nseconds = 3")

    plan = night.plan("echo half > feature.txt; while true; do echo thinking; sleep 0.2; done")

    assert plan["failure"]["code"] == "BUDGET_EXCEEDED"
    assert night.repo.show(plan["branch"], "feature.txt") == "half" and "feature.txt" not in night.repo.files()


@pytest.mark.slow
def test_a_new_flake_waits_for_a_person(night, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    flaky = f"test ! -e race || test -e {scratch}/ran || {{ touch {scratch}/ran; false; }}"
    night = night(gate=flaky, more=f'[sandbox]\nwrite = ["{scratch}"]')

    plan = night.plan("touch race")

    assert (plan["attempts"], plan["landing"], plan["verification"]["gates"][0]["flaky"]) == (1, None, True)
    night.post(plan, "merge")
    assert night.settled(plan)["landing"] == "merged"


@pytest.mark.slow
def test_a_changed_page_waits_for_a_person_and_burns_no_attempt(night):
    need(shutil.which("chromium"), "Chromium")
    night = night(more=SITE)

    plan = night.plan("echo '<h1>Shpo</h1>' > index.html", profile="strict")
    assert (plan["failure"]["code"], plan["attempts"], "accept" in plan["actions"]) == ("GATES_FAILED", 1, True)

    night.post(plan, "accept")
    landed = night.settled(plan)
    assert (landed["landing"], landed["attempts"]) == ("merged", 1), landed["logs"]
