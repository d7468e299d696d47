import time
from datetime import timedelta

import pytest
from django.utils import timezone

from plans.forges import api, connecting
from plans.forges.errors import Refused
from plans.forges.models import Backoff
from plans.models import Run
from plans.pull_requests import following
from plans.pull_requests.models import Pull
from tendril.core.db import leases
from tests.support.fake_github import FakeGitHub, problem
from worktrees.models import Repository

KEEP_PROMPT = 'cp "$PROMPT" prompt-$TENDRIL_ATTEMPT'


def test_approved_then_merged_frees_the_dependent_task(make_team):
    team = make_team("stack = 0")
    pr = team.submit("echo 1 > one")
    team.shop.add("T-2", "cp one two", dependencies=["T-1"])
    team.forge.review(pr, "reader", "APPROVED")
    team.settle()
    assert team.task()["status"] == "pr_open"

    team.forge.review(pr, "maintainer", "APPROVED")
    team.forge.review(pr, "maintainer", "COMMENTED")
    team.settle()
    assert team.task()["status"] == team.record()["reviewState"] == "approved"
    assert team.task("T-2")["status"] == "pending"
    assert [request[:2] for request in team.forge.requests if request[0] != "GET"] == [
        ("POST", "/api/v3/repos/acme/shop/pulls"),
        ("POST", f"/api/v3/repos/acme/shop/statuses/{team.forge.tip(pr)}"),
    ]

    commit = team.forge.squash(pr)
    team.poll()
    assert team.record()["state"] == team.plan()["landing"] == "merged"
    team.settle()
    assert (team.task()["status"], team.task()["mergeCommit"]) == ("merged", commit)
    assert team.origin.show(team.forge.prs[1].head, "two") == "1"
    assert [pull.number for pull in Pull.objects.followed()] == [2]


@pytest.mark.slow
def test_an_approval_belongs_to_its_commit(team):
    pr = team.submit()
    team.forge.review(pr, "owner", "APPROVED")
    team.settle()
    team.push_to(pr.head, {"later": "x"})
    team.settle()
    assert (team.task()["status"], team.record()["reviewState"]) == ("pr_open", "pending")


@pytest.mark.slow
def test_only_writers_steer_the_agent_and_each_review_goes_back_once(team, monkeypatch):
    pr = team.submit(KEEP_PROMPT)
    monkeypatch.setattr(api, "PER_PAGE", 2)  # the fifth review starts a page that no ETag tells of
    for login in ("reader", "stranger", "owner"):
        team.forge.review(pr, login, "CHANGES_REQUESTED", f"Order of {login}", [("a", 1, f"Order of {login}")])
    team.forge.review(pr, "owner", "APPROVED")
    team.settle()
    assert Run.objects.count() == 1

    team.forge.review(pr, "maintainer", "CHANGES_REQUESTED", "Rename it", [("answer", 1, "Why zero?")])
    team.settle()
    team.settle()
    prompt = team.origin.show(pr.head, "prompt-2")
    assert "Rename it" in prompt and "answer:1: Why zero?" in prompt and "Order of" not in prompt
    assert Run.objects.count() == 2 and team.task()["status"] == "pr_open"
    assert "waits for maintainer" in team.plan()["landing_detail"]


@pytest.mark.slow
def test_failed_checks_go_back_unless_the_base_fails_them_too(make_team):
    team = make_team("attempts = 2")
    pr, github, main = team.submit(KEEP_PROMPT), team.forge, team.origin.head("main")
    for commit, unit in ((main, None), (github.tip(pr), "failure")):
        github.status(commit, "legacy", "failure")
        github.check(commit, "unit", unit, "One test failed", log="setting up\nAssertionError: 41 is not 42")
    team.settle()
    assert Run.objects.count() == 1 and "main has not passed either" in team.plan()["landing_detail"]

    github.check(main, "unit", "success")
    team.settle()
    prompt = team.origin.show(pr.head, "prompt-2")
    assert "One test failed" in prompt and "41 is not 42" in prompt and "legacy" not in prompt
    assert (team.task()["status"], team.task()["ciFixAttempts"]) == ("pr_open", 1)

    github.status(github.tip(pr), "coverage", "error", "Too low")
    team.settle()
    assert team.task()["status"] == "blocked" and "no attempt left" in team.task()["blockedReason"]
    assert "Too low" in team.task()["blockedReason"]

    github.squash(pr)
    team.settle()
    assert team.task()["status"] == "merged"


def test_a_cancelled_task_gets_no_more_runs(team):
    pr = team.submit()
    team.shop.change("T-1", status="cancelled")
    team.forge.review(pr, "maintainer", "CHANGES_REQUESTED", "More")
    team.poll()
    assert Run.objects.count() == 1 and team.task()["status"] == "cancelled"


@pytest.mark.slow
@pytest.mark.parametrize("reopened_by", ["a person on GitHub", "releasing the task"])
def test_closed_is_reported_and_can_be_undone(team, reopened_by):
    pr = team.submit()
    team.forge.close(pr)
    team.settle()
    assert team.task()["status"] == "blocked" and "closed without being merged" in team.task()["blockedReason"]
    assert (team.plan()["landing"], team.record()["state"]) == ("rejected", "closed")

    if reopened_by == "releasing the task":
        team.shop.tell("T-1", "release")
    else:
        pr.state = "open"
    team.settle()
    assert team.forge.prs == [pr]
    assert (pr.state, team.task()["status"], team.record()["state"]) == ("open", "pr_open", "open")


@pytest.mark.slow
def test_work_that_missed_the_merge_stays_on_its_branch(team):
    pr = team.submit(KEEP_PROMPT)
    team.forge.review(pr, "maintainer", "CHANGES_REQUESTED", "More")
    team.poll()
    plan = team.shop.work(team.plan())
    team.forge.squash(pr)
    team.settle()

    assert team.task()["status"] == "merged" and "stays on the branch" in team.plan()["landing_detail"]
    assert team.forge.prs == [pr] and "prompt-2" in team.shop.repo.files(plan["branch"])


def test_outside_agents_pull_requests_are_followed(team):
    for name in ("a", "b"):
        team.push_to(name, {name: "x"})
    first, second = team.forge.open("a"), team.forge.open("b")
    outside = {"status": "pr_open", "assignee": "someone", "repo": "acme/shop"}
    team.shop.add("A", pr=1, **outside)
    team.shop.add("B", pr=2, **outside)
    team.shop.add("elsewhere", pr=1, prUrl="https://example.test/other/repo/pull/1", **outside)
    team.shop.add("unregistered", pr=1, **outside | {"repo": "other/repo"})
    team.shop.add("C", dependencies=["A"], assignee="someone")
    team.forge.review(first, "maintainer", "APPROVED")
    team.forge.close(second)
    team.poll()
    assert [team.task(name)["status"] for name in "AB"] == ["approved", "blocked"]

    commit = team.forge.squash(first)
    team.poll()
    assert (team.task("A")["status"], team.task("A")["mergeCommit"]) == ("merged", commit)
    assert team.task("elsewhere")["status"] == team.task("unregistered")["status"] == "pr_open"
    assert team.task("C")["blockedBy"] == []


def test_a_task_says_why_its_outside_pull_request_cannot_be_followed(team):
    def why():
        team.poll()
        return team.shop.api.get("/tasks/A/why").json()["reasons"][0]

    team.push_to("a", {"a": "x"})
    team.shop.add("A", pr=1, status="pr_open", assignee="someone", repo="acme/shop")
    assert "cannot be followed" in why() and "404" in why()
    team.forge.open("a")
    assert why() == "It waits for its pull request (#1) to be merged."


def test_an_unchanged_pull_request_costs_no_quota_and_one_worker_has_it(team):
    team.submit()
    team.poll()  # it has just published its status
    team.forge.requests.clear()
    with leases.take(Pull.objects.all()):
        team.poll()
    assert not team.forge.requests
    team.poll()
    assert [status for *_, status in team.forge.requests] == [304] * 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("status", "message", "headers", "waits"),
    [
        (403, "API rate limit exceeded", {"x_ratelimit_remaining": "0"}, [900, 900]),
        (429, "Slow down", {"retry_after": "300"}, [300, 300]),
        (403, "You have exceeded a secondary rate limit", {}, [60, 120]),
    ],
)
def test_a_rate_limit_stops_all_requests(team, status, message, headers, waits):
    team.submit()
    for wait in waits:
        start = timezone.now()
        team.forge.next_replies = [problem(status, message, x_ratelimit_reset=int(time.time()) + 901, **headers)]
        team.poll()
        assert start <= Backoff.objects.get().until - timedelta(seconds=wait) <= timezone.now() + timedelta(seconds=2)
        assert "rate limit" in team.plan()["landing_detail"]
        Backoff.objects.update(until=start)

    Backoff.objects.update(until=timezone.now() + timedelta(hours=1))
    team.forge.requests.clear()
    team.shop.add("T-2")
    team.settle()
    assert not team.forge.requests and not following.waiting()
    assert "rate limit" in team.plan("T-2")["landing_detail"]

    Backoff.objects.update(until=timezone.now())
    team.settle()
    assert team.task("T-2")["status"] == "pr_open" and "waits for a review" in team.plan()["landing_detail"]


def test_the_token_goes_to_no_other_server(team, monkeypatch):
    pr, other = team.forge.open("main"), FakeGitHub(team.origin)
    team.forge.links_to = other.site
    monkeypatch.setattr(api, "PER_PAGE", 1)
    for _ in range(2):
        team.forge.review(pr, "maintainer", "APPROVED")
    with connecting.connect(Repository.objects.get()) as forge:
        assert len(forge.reviews(forge.pull(1))) == 2 and not other.requests
        team.forge.next_replies = [(302, b"", {"location": f"{other.url}/log"})]
        with pytest.raises(Refused, match="401"):
            forge.api.end_of("actions/jobs/1/logs")
    other.server_close()
