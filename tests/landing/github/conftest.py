from dataclasses import dataclass

import pytest
from django.utils import timezone

from plans import jobs
from plans.pull_requests import limits
from plans.pull_requests.following import find_outside_pulls
from plans.pull_requests.models import Pull
from tests.support.fake_github import TOKEN, FakeGitHub
from tests.support.landing import share
from tests.support.repos import Repo
from worktrees.repositories import clones, registry

CONFIG = 'land = "pr"\nname = "acme/shop"\n'


@dataclass
class Team:
    """A shop that lands by pull request, the fake GitHub over its remote, and a teammate's clone."""

    shop: object
    github: FakeGitHub
    origin: Repo
    teammate: Repo

    def poll(self):
        find_outside_pulls()
        Pull.objects.followed().update(not_before=timezone.now())
        jobs.pulls.drain()

    def settle(self):
        self.shop.settle()
        self.poll()
        self.shop.settle()

    def submit(self, *lines, task="T-1", **fields):
        """Work a task as far as its pull request."""
        self.shop.add(task, *lines, **fields)
        self.settle()
        assert self.shop.task(task)["status"] == "pr_open", self.shop.plan_of(task)
        return self.github.prs[self.shop.task(task)["pr"] - 1]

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


@pytest.fixture
def make_team(make_shop, tmp_path, settings, monkeypatch):
    servers = []
    monkeypatch.setattr(limits, "SECONDS_BETWEEN_WRITES", 0)

    def make(top="", **options):
        shop = make_shop(top, **options)
        origin, teammate = share(shop.repo, tmp_path)
        shop.reconfigure(CONFIG + top)
        shop.repo.git("push", "origin", "main")
        clones.open_clone(registry.choose(None)).base()  # as a worker does by itself, to learn its name
        origin.git("config", "receive.denyNonFastForwards", "true")
        servers.append(FakeGitHub(origin))
        settings.TENDRIL_GITHUB_URL, settings.TENDRIL_GITHUB_TOKEN = servers[-1].url, TOKEN
        return Team(shop, servers[-1], origin, teammate)

    yield make
    for server in servers:
        server.server_close()


@pytest.fixture
def team(make_team):
    return make_team()
