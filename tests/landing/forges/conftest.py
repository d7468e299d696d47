from dataclasses import dataclass
from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from plans import jobs
from plans.forges import limits
from plans.intake import polling
from plans.intake.jobs import intake
from plans.intake.models import Allowance, Issue, Tracker
from plans.pull_requests.following import find_outside_pulls
from plans.pull_requests.models import Pull
from tests.support import gitea as gitea_server
from tests.support.fake_github import FakeGitHub
from tests.support.fake_gitlab import FakeGitLab
from tests.support.gitea_project import GiteaProject
from tests.support.landing import script, share
from tests.support.repos import Repo
from worktrees.repositories import clones, registry

CONFIG = 'land = "pr"\nname = "acme/shop"\n'
FAKES = {"github": FakeGitHub, "gitlab": FakeGitLab}


def on(*kinds):
    """Gitea is the real server, and the other two are fakes."""
    marks = {"gitea": pytest.mark.slow}
    return pytest.mark.parametrize("kind", [pytest.param(kind, marks=marks.get(kind, ())) for kind in kinds])


on_every_forge = on("github", "gitlab", "gitea")


def let_time_pass(seconds):
    times = {
        Tracker: ("not_before", "checked_at", "watched_at"),
        Issue: ("visit_at", "visited_at"),
        Allowance: ("spent_until",),
    }
    for model, names in times.items():
        model.objects.update(**{name: F(name) - timedelta(seconds=seconds) for name in names})


@dataclass
class Team:
    """A shop that lands by pull request, its forge, and a teammate's clone."""

    shop: object
    forge: object
    origin: Repo
    teammate: Repo

    def poll(self):
        find_outside_pulls()
        Pull.objects.followed().update(not_before=timezone.now())
        jobs.pulls.drain()

    def poll_issues(self, later=5):
        """As if `later` seconds had passed."""
        polling.track_repositories()
        let_time_pass(later)
        Tracker.objects.update(not_before=timezone.now())
        Allowance.objects.all().delete()
        intake.drain()

    def take_in(self, later=5):
        """Poll the issues, do all the work, and let the issues hear of it."""
        self.poll_issues(later)
        self.settle()
        self.poll_issues()

    def labelled(self, *lines, title="Add a file", by="maintainer"):
        number = self.forge.file(by, title, script(*lines))
        self.forge.label(number)
        return number

    def settle(self):
        self.shop.settle()
        self.poll()
        self.shop.settle()

    def submit(self, *lines, task="T-1", **fields):
        """Work a task as far as its pull request."""
        self.shop.add(task, *lines, **fields)
        self.settle()
        assert self.shop.task(task)["status"] == "pr_open", self.shop.plan_of(task)
        return self.forge.pr(self.shop.task(task)["pr"])

    def push_to(self, branch, files):
        self.teammate.git("fetch", "origin")
        exists = self.teammate.git("branch", "--remotes", "--list", f"origin/{branch}")
        self.teammate.git("checkout", "--detach", f"origin/{branch if exists else 'main'}")
        commit = self.teammate.commit(files, "A teammate's change")
        self.teammate.git("push", "origin", f"HEAD:refs/heads/{branch}")
        return commit

    def plan(self, task="T-1"):
        return self.shop.plan_of(task)

    def task(self, task="T-1"):
        return self.shop.task(task)

    def record(self):
        (record,) = self.shop.api.get("/prs").json()["prs"]
        return record


@pytest.fixture(scope="session")
def gitea(tmp_path_factory):
    with gitea_server.running(tmp_path_factory.mktemp("gitea")) as server:
        yield server


@pytest.fixture
def kind():
    """The forge under test. `on_every_forge` and `on` choose others."""
    return "github"


@pytest.fixture
def put_on_forge(kind, request, tmp_path, settings, monkeypatch):
    """Make a new repository on the forge this one's `origin`. Return the forge's side, and a teammate's clone."""
    monkeypatch.setattr(limits, "SECONDS_BETWEEN_WRITES", {})

    def put(repo):
        if kind == "gitea":
            forge, teammate = GiteaProject(request.getfixturevalue("gitea")), Repo(tmp_path / "teammate")
            repo.git("remote", "add", "origin", forge.remote)
            repo.git("push", forge.remote_for("maintainer"), "main")
            repo.git("clone", forge.remote_for("maintainer"), teammate.path)
        else:
            origin, teammate = share(repo, tmp_path)
            origin.git("config", "receive.denyNonFastForwards", "true")
            forge = FAKES[kind](origin)
            request.addfinalizer(forge.server_close)
        for name, value in forge.variables.items():
            setattr(settings, name, value)
        return forge, teammate

    return put


@pytest.fixture
def make_team(make_shop, put_on_forge):
    def make(top="", config=CONFIG, **options):
        shop = make_shop(top, **options)
        shop.reconfigure(config + top, **{name: options[name] for name in options.keys() & {"gate", "more"}})
        forge, teammate = put_on_forge(shop.repo)
        clones.open_clone(registry.choose(None)).base()  # as a worker does by itself, to learn its name
        return Team(shop, forge, forge.origin, teammate)

    return make


@pytest.fixture
def team(make_team):
    return make_team()
