import pytest

from plans.pull_requests import opening
from plans.pull_requests.models import Submission
from tests.landing.forges.conftest import on
from tests.support.fake_github import TOKEN
from tests.support.landing import script
from worktrees.models import Repository
from worktrees.repositories import registry

AGAIN = 'if grep -q "Say more" "$PROMPT"; then echo more >> note; else echo first > note; fi'


def revise(team, text="Say more"):
    plan = team.plan()
    team.shop.post(plan, "annotations", {"text": text}, status=201)
    team.shop.post(plan, "revise")


def test_a_task_becomes_one_pull_request_with_evidence(team):
    main = team.origin.head("main")
    pr = team.submit("touch note", title="Add a note")

    task, plan, url = team.task(), team.plan(), f"{team.forge.site}/acme/shop/pull/1"
    assert (task["pr"], task["prUrl"], task["prCreatedAt"]) == (1, url, "2026-01-02T03:04:05.000Z")
    assert (pr.title, pr.head, pr.base) == ("Add a note", task["branch"], "main")
    assert plan["landing"] == "pr_open" and url in plan["landing_detail"]
    assert "tests: passed" in pr.body and plan["verification"]["tree"] in pr.body
    assert team.origin.head(f"{pr.head}^{{tree}}") == plan["verification"]["tree"]
    assert team.origin.head("main") == team.origin.head(f"{pr.head}^") == main
    record = team.record()
    assert (record["repo"], record["taskId"], record["commitSha"]) == ("acme/shop", "T-1", team.forge.tip(pr))


@pytest.mark.slow
def test_a_missing_token_is_a_wait_that_names_the_fix(team, settings):
    settings.TENDRIL_GITHUB_TOKEN = ""
    team.shop.add("T-1")
    team.settle()
    assert team.plan()["landing"] == "queued" and "Set TENDRIL_GITHUB_TOKEN" in team.plan()["landing_detail"]

    settings.TENDRIL_GITHUB_TOKEN = "a-wrong-token"
    team.settle()
    assert "401" in team.plan()["landing_detail"] and "a valid token" in team.plan()["landing_detail"]

    settings.TENDRIL_GITHUB_TOKEN = TOKEN
    team.settle()
    assert team.task()["status"] == "pr_open"


@pytest.mark.slow
@pytest.mark.parametrize("step", ["push", "create", "row", "row, and merged meanwhile"])
def test_a_crash_leaves_one_commit_and_one_pull_request(team, monkeypatch, step):
    def crash(*_):
        raise OSError("the worker died")

    team.shop.add("T-1")
    with monkeypatch.context() as patch:
        if step == "create":
            team.forge.lose_reply_to = "POST"
        else:
            patch.setattr(*((opening.wording, "section") if step == "push" else (opening, "_record")), crash)
        team.shop.settle()
    if "merged" in step:
        team.forge.squash(team.forge.prs[0])
    team.settle()

    (pr,) = team.forge.prs
    assert (team.task()["status"], team.task()["pr"]) == ("merged" if "merged" in step else "pr_open", 1)
    assert team.origin.git("rev-list", "--count", f"main..{pr.head}") == "1"


@pytest.mark.slow
def test_a_revision_updates_the_pull_request_and_keeps_what_people_added(team):
    pr = team.submit(AGAIN)
    theirs = team.push_to(pr.head, {"note": "theirs\n"})
    pr.body = f"Above\n{pr.body}\nBelow"
    revise(team)
    team.settle()

    assert team.forge.prs == [pr] and team.task()["status"] == "pr_open"
    assert team.origin.show(pr.head, "note") == "theirs\nmore"
    assert team.origin.head(f"{pr.head}^") == theirs
    assert pr.body.startswith("Above\n") and pr.body.endswith("\nBelow") and pr.body.count("Verified tree") == 1
    assert team.plan()["verification"]["tree"] in pr.body


@on("github", "gitea")
@pytest.mark.slow
def test_a_rebase_merge_keeps_a_revision_that_was_made_after_the_base_moved(team):
    pr = team.submit(AGAIN)
    team.push_to("main", {"theirs": "x"})
    revise(team)
    team.settle()
    team.forge.merge(pr, "rebase")
    assert team.origin.head("main^{tree}") == team.plan()["verification"]["tree"]
    assert team.origin.show("main", "note") == team.origin.show(pr.head, "note") == "more\nmore"


@pytest.mark.slow
def test_a_commit_pushed_during_a_run_is_kept_and_verified(team):
    pr = team.submit(AGAIN)
    revise(team)
    team.shop.work(team.plan())
    team.push_to(pr.head, {"theirs": "x"})
    team.settle()

    assert {"note", "theirs"} <= set(team.origin.files(pr.head))
    assert team.origin.head(f"{pr.head}^{{tree}}") == team.plan()["verification"]["tree"]


@pytest.mark.slow
def test_conflict_markers_never_reach_the_pull_request(team):
    pr = team.submit('if grep -q "<<<<<<<" answer; then echo both > answer; else echo ours > answer; fi')
    main = team.push_to("main", {"answer": "theirs\n"})
    pr.mergeable = False
    team.poll()
    pr.mergeable = None
    team.settle()

    assert team.origin.show(pr.head, "answer") == "both"
    assert team.origin.git("merge-base", "main", pr.head) == main
    assert "<<<<<<<" in team.shop.repo.show(f"{team.plan()['commit']}^", "answer")
    for commit in team.origin.git("rev-list", pr.head).split():
        assert "<<<<<<<" not in team.origin.show(commit, "answer")


@pytest.mark.slow
def test_the_tasks_branch_is_built_on_and_shared(team):
    theirs = team.push_to("feature/x", {"theirs": "x"})
    pr = team.submit("cp theirs one", branch="feature/x")
    second = team.submit("cp one two", task="T-2", branch="feature/x", dependencies=["T-1"])

    assert second is pr and pr.head == "feature/x" and pr.body.count("Verified tree") == 2
    assert team.origin.head("feature/x~2") == theirs and team.origin.show("feature/x", "two") == "x"
    team.forge.squash(pr)
    team.settle()
    assert team.task()["status"] == team.task("T-2")["status"] == "merged"

    team.push_to("main", {"one": "changed"})
    third = team.submit("touch three", task="T-3", branch="feature/x")
    assert third is not pr and team.origin.git("diff", "--name-only", "main...feature/x") == "three"


def test_a_task_that_names_the_base_does_not_push_to_it(team):
    main = team.origin.head("main")
    assert team.submit(branch="main").head.startswith("tendril/")
    assert team.origin.head("main") == main


@pytest.mark.slow
def test_unpushed_commits_stay_private(team):
    repo = team.shop.repo
    repo.commit({"private": "x"})
    assert "private" not in team.origin.files(team.submit().head)

    team.shop.reconfigure('name = "acme/shop"')
    plan = team.shop.completed("touch other")
    team.shop.reconfigure('name = "acme/shop"\nland = "pr"')
    (plan,) = team.shop.merge(plan)
    assert "does not publish your commits" in plan["landing_detail"] and len(team.forge.prs) == 1

    repo.git("push", "origin", "main")
    team.settle()
    assert team.shop.get(plan)["landing"] == "pr_open"


def test_profile_none_still_meets_the_standard_gates(make_team):
    team = make_team("attempts = 1")
    plan = team.shop.run(profile="none", description=script("touch broken"))
    team.settle()
    assert "found the file broken" in team.shop.get(plan)["landing_detail"] and not team.forge.prs


@pytest.mark.slow
def test_a_protected_branch_refuses_and_the_rest_go_on(team):
    hook = team.origin.path / "hooks" / "update"
    team.origin.write({"hooks/update": '#!/bin/sh\n[ "$1" != refs/heads/release ] || { echo protected; exit 1; }\n'})
    hook.chmod(0o755)
    team.shop.add("T-0", branch="release")
    team.submit()
    assert team.plan("T-0")["landing"] == "queued" and "protected" in team.plan("T-0")["landing_detail"]


@pytest.mark.slow
@pytest.mark.parametrize("registered_by", ["path", "url"])
def test_the_token_signs_git_in_at_githubs_host(team, registered_by):
    url = f"{team.forge.site}/acme/shop.git"
    team.shop.repo.git("remote", "set-url", "origin", url)
    if registered_by == "url":
        Repository.objects.all().delete()
        registry.register(url, "test")
    pr = team.submit("env > seen; git config --list >> seen")

    assert ("POST", "/acme/shop.git/git-receive-pack", 200) in team.forge.requests
    assert TOKEN not in team.origin.show(pr.head, "seen") + (team.shop.repo.path / ".git/config").read_text()
    assert team.task()["branch"] == pr.head == Submission.objects.get().head
    assert pr.head.endswith("-pr") == (registered_by == "url")


@pytest.mark.slow
def test_conflicts_use_no_attempt_and_have_their_own_bound(make_team, monkeypatch):
    def conflict_with(text):
        team.push_to("main", {"answer": text})
        pr.mergeable = False
        team.poll()
        pr.mergeable = None
        team.settle()

    monkeypatch.setattr("plans.merge_queue.conflicts.MOST_CONFLICTS", 1)
    team = make_team("attempts = 1")
    pr = team.submit('if grep -q "<<<<<<<" answer; then echo both > answer; else echo ours > answer; fi')
    conflict_with("theirs\n")
    assert (team.origin.show(pr.head, "answer"), team.task()["status"]) == ("both", "pr_open")
    conflict_with("theirs again\n")
    assert "others keep changing those lines" in team.task()["blockedReason"]
