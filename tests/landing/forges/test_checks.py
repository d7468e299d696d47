"""Checks and Tendril's own status, as the forges document them. The agent is scripted; GitHub and GitLab are fakes."""

import pytest

from plans.models import Turn
from tests.landing.forges.conftest import on, on_every_forge

KEEP_PROMPT = 'cp "$PROMPT" prompt-$TENDRIL_ATTEMPT'
TIMED_OUT = "The job has exceeded the maximum execution time of 10m0s"
pytestmark = pytest.mark.slow


def detail(team):
    return team.plan()["landing_detail"]


def test_a_token_without_checks_still_brings_reviews_and_failed_jobs(team):
    team.forge.forbidden = "check-runs|POST .*/statuses/"
    pr = team.submit(KEEP_PROMPT)
    team.forge.review(pr, "maintainer", "CHANGES_REQUESTED", "Rename it")
    team.forge.check(team.forge.tip(pr), "unit", "failure", log="AssertionError: 41 is not 42")
    team.settle()
    prompt = team.origin.show(pr.head, "prompt-2")
    assert "Rename it" in prompt and "41 is not 42" in prompt

    team.forge.forbidden += "|actions"
    team.poll()
    team.forge.requests.clear()
    team.poll()
    assert "sees only commit statuses" in detail(team) and "cannot publish its verdict" in detail(team)
    assert {status for *_, status in team.forge.requests} == {304}


def test_only_a_checks_latest_real_failure_is_repaired(team):
    pr = team.submit(KEEP_PROMPT)
    head = team.forge.tip(pr)
    team.forge.check(head, "unit", "failure", log="old", suite=1)
    team.forge.check(head, "unit", "success", log="new", suite=2)
    team.forge.check(head, "matrix", "cancelled", log="x", annotation="The run was canceled by @maintainer.")
    team.settle()
    assert Turn.objects.count() == 1 and detail(team).endswith("waits for a review. Cancelled there: matrix.")

    team.forge.check(head, "unit", "cancelled", log="still in test_loop", suite=3, annotation=TIMED_OUT)
    team.settle()
    prompt = team.origin.show(pr.head, "prompt-2")
    assert TIMED_OUT in prompt and "still in test_loop" in prompt


def test_a_failure_is_compared_with_the_bases_present_tip(team):
    pr, old_main = team.submit(KEEP_PROMPT), team.origin.head("main")
    new_main = team.push_to("main", {"theirs": "x"})
    for commit, state in ((old_main, "success"), (new_main, "failure"), (team.forge.tip(pr), "failure")):
        team.forge.status(commit, "unit", state)
    team.settle()
    assert pr.last_base == old_main and Turn.objects.count() == 1 and "main has not passed either" in detail(team)


@on("gitlab")
def test_gitlab_judges_the_trial_merge_and_skips_jobs_that_may_fail(team):
    pr, gitlab = team.submit(KEEP_PROMPT), team.forge
    trial = team.origin.git("commit-tree", f"{pr.head}^{{tree}}", "-p", "main", "-p", pr.head, "-m", "Merge")
    gitlab.pipelines[pr.number] = {"sha": trial, "ref": f"refs/merge-requests/{pr.number}/merge"}
    gitlab.may_fail.add("audit")
    gitlab.status(trial, "audit", "failure")
    gitlab.status(trial, "unit", "failure")
    gitlab.logs[str(gitlab.statuses[trial]["unit"][0])] = "\x1b[31mAssertionError: 41 is not 42\x1b[0m"
    team.settle()
    team.settle()
    prompt = team.origin.show(pr.head, "prompt-2")
    assert "\nAssertionError: 41 is not 42" in prompt and "audit" not in prompt and Turn.objects.count() == 2


@on("github", "gitea")
def test_the_status_vouches_only_for_a_verified_tree(make_team):
    team = make_team("attempts = 1")
    pr = team.submit()
    assert team.forge.states(team.forge.tip(pr)) == {"tendril": "success"}

    theirs = team.push_to(pr.head, {"theirs": "x"})
    assert team.forge.tip(pr) == theirs
    team.poll()
    assert team.forge.states(theirs) == {"tendril": "pending"}
    team.settle()
    assert (team.forge.tip(pr), team.forge.states(theirs)) == (theirs, {"tendril": "success"})

    broken = team.push_to(pr.head, {"broken": "x"})
    assert team.forge.tip(pr) == broken
    team.forge.status(broken, "tendril", "success")  # somebody else's word
    team.poll()
    team.settle()
    assert team.forge.states(broken) == {"tendril": "failure"}


@on("gitea")
def test_a_draft_is_no_conflict(team):
    pr = team.submit()
    pr.title = "WIP: not yet"
    team.settle()
    assert not pr.mergeable and Turn.objects.count() == 1 and "conflicts" not in detail(team)


@on_every_forge
def test_a_pull_request_targets_its_plans_own_base(team):
    team.push_to("release", {"released": "x"})
    a = team.submit("cp released a", task="a", base="release")
    b = team.submit("cp a b", task="b", base="release", dependencies=["a"])
    assert (a.base, b.base) == ("release", a.head)
    team.forge.squash(a)
    team.poll()
    team.settle()
    assert b.base == "release" and "is to be merged first" not in team.plan("b")["landing_detail"]
    team.forge.squash(b)
    team.settle()
    assert team.task("b")["status"] == "merged" and "b" not in team.origin.files("main")
