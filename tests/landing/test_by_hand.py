"""A person takes a plan over, or submits a branch of their own."""

from pathlib import Path

import pytest

from plans import jobs
from plans.models import Turn
from tests.landing.conftest import Shop
from tests.support.landing import script, share, trailers
from tests.support.repos import Repo
from worktrees import remote_calls
from worktrees.models import Repository
from worktrees.repositories import registry

ADA = "Ada Example <ada@example.com>"


@pytest.fixture(autouse=True)
def a_worker_answers(monkeypatch):
    """In place of waiting for one, the caller does its work."""
    monkeypatch.setattr(
        remote_calls, "rest", lambda seconds: [remote_calls.lane.drain(), remote_calls.slow_lane.drain()]
    )


def commit_as_ada(repo, files, message="Mend it by hand"):
    repo.write(files)
    repo.git("add", "--all", "--", *files)
    repo.git("commit", "--author", ADA, "-m", message)
    return repo.head()


def failed(shop):
    plan = shop.run(description=script("touch broken feature"))
    assert plan["state"] == "Failed"
    return plan


def check_out(shop, plan):
    return Repo(Path(shop.post(plan, "checkout")["path"]))


def submit(shop, branch="ada/work", **fields):
    reply = shop.api.post("/api/v1/plans", {"from_branch": branch, **fields})
    assert reply.status_code == 201, reply.content
    shop.settle()
    return shop.get(reply.json())


def work_on_a_branch(repo, files, branch="ada/work"):
    repo.git("switch", *(() if repo.git("branch", "--list", branch) else ("-c",)), branch)
    tip = commit_as_ada(repo, files, "Add my feature")
    repo.git("switch", "main")
    return tip


def by_url(shop, tmp_path):
    origin, teammate = share(shop.repo, tmp_path)
    Repository.objects.all().delete()
    registry.register(f"file://{origin.path}", "test")
    return Shop(shop.api, origin), teammate


def test_a_failed_plan_that_is_fixed_by_hand_lands_with_its_co_author(make_shop):
    shop = make_shop('attempts = 1\nsetup = "echo ready > installed"')
    plan = failed(shop)
    checkout = check_out(shop, plan)
    assert (checkout.path / "installed").read_text() == "ready\n"
    assert check_out(shop, plan) == checkout
    commit_as_ada(checkout, {"broken": None})

    shop.post(plan, "verify")
    verified = shop.then(plan, "verify")  # sent twice
    [landed] = shop.merge(verified)

    assert (verified["state"], landed["landing"]) == ("Completed", "merged")
    assert Turn.objects.count() == 1
    assert "installed" not in shop.repo.files("main")
    assert shop.repo.git("log", "-1", "--format=%(trailers:key=Co-authored-by,valueonly)") == ADA
    assert trailers(shop.repo, "Tendril-Plan") == [plan["id"]]


def test_verifying_never_calls_the_agent(shop):
    plan = shop.completed("touch feature")
    commit_as_ada(check_out(shop, plan), {"broken": ""})

    assert shop.then(plan, "verify")["failure"]["code"] == "GATES_FAILED"
    assert Turn.objects.count() == 1


def test_a_blocked_task_follows_the_fix(make_shop):
    shop = make_shop('attempts = 1\nland = "merge"')
    shop.add("one", "touch broken feature")
    shop.add("two", dependencies=["one"])
    shop.settle()
    commit_as_ada(check_out(shop, shop.plan_of("one")), {"broken": None})

    shop.post(shop.plan_of("one"), "verify")
    shop.settle()

    assert [shop.task(name)["status"] for name in ("one", "two")] == ["merged", "merged"]


def test_edits_that_are_not_committed_are_named(shop):
    plan = shop.completed("touch feature")
    check_out(shop, plan).write({"feature": "more"})

    refusal = shop.post(plan, "verify", status=400)

    assert (refusal["code"], "feature" in refusal["detail"]) == ("UNCOMMITTED_EDITS", True)


def test_a_broken_setup_still_gives_a_checkout(make_shop):
    shop = make_shop('attempts = 1\nsetup = "test ! -e broken"')

    made = shop.post(failed(shop), "checkout")

    assert "not set up" in made["notes"][0]
    assert Path(made["path"], "broken").exists()


def test_a_draft_cannot_get_round_its_approval(shop):
    plan = shop.create()

    assert [shop.post(plan, step, status=400)["code"] for step in ("checkout", "verify")] == ["PLAN_NOT_APPROVED"] * 2


def test_a_checkout_of_a_url_is_pushed_but_never_with_a_secret(make_shop, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "s3cr3t-value-0123456789")
    shop, _ = by_url(make_shop('attempts = 1\nenv = ["SHOP_TOKEN"]'), tmp_path)
    plan = failed(shop)
    checkout = check_out(shop, plan)
    commit_as_ada(checkout, {"broken": None, "notes": "s3cr3t-value-0123456789"})
    assert shop.post(plan, "verify", status=400)["code"] == "SECRET_IN_CHANGE"
    assert shop.repo.head(plan["branch"]) == plan["commit"]

    checkout.git("rm", "notes")
    checkout.git("commit", "--amend", "--no-edit")
    verified = shop.then(plan, "verify")

    assert (verified["state"], verified["commit"], verified["co_authors"]) == ("Completed", checkout.head(), [ADA])


def test_a_submitted_branch_lands_only_on_merge_and_is_left_as_it_is(auto_shop):
    shop = auto_shop
    tip = work_on_a_branch(shop.repo, {"feature": ""})

    plan = submit(shop)
    assert (plan["title"], plan["waiting"]["code"], plan["co_authors"]) == ("Add my feature", "REVIEW", [ADA])
    assert "feature" not in shop.repo.files("main")
    [plan] = shop.merge(plan)

    assert plan["landing"] == "merged"
    assert shop.repo.head("ada/work") == tip
    assert not Turn.objects.exists()


def test_submitting_again_takes_up_new_and_rewritten_commits_in_the_same_plan(shop):
    work_on_a_branch(shop.repo, {"broken": ""})
    first = submit(shop)
    assert first["failure"]["code"] == "GATES_FAILED"

    shop.repo.git("branch", "-f", "ada/work", "main")
    tip = work_on_a_branch(shop.repo, {"feature": ""})
    second = submit(shop)

    assert (second["id"], second["state"], second["commit"]) == (first["id"], "Completed", tip)
    assert not Turn.objects.exists()


def test_a_branch_that_has_landed_is_not_offered_again_unless_it_was_reverted(shop):
    work_on_a_branch(shop.repo, {"feature": ""})
    [landed] = shop.merge(submit(shop))
    assert submit(shop)["id"] == landed["id"]

    shop.post(landed, "revert")
    shop.settle()
    assert submit(shop)["standing"] == "held"


def test_whoever_resolves_a_conflict_in_a_merge_is_a_co_author(shop):
    plan = shop.completed("echo 1 > answer")
    shop.repo.commit({"answer": "2\n"})
    checkout = check_out(shop, plan)
    checkout.git("merge", "--no-commit", "--strategy=ours", "main")
    commit_as_ada(checkout, {"answer": "3\n"})

    assert shop.then(plan, "verify")["co_authors"] == [ADA]


def test_a_merge_that_a_later_commit_has_voided_is_explained_in_the_log(shop):
    plan = shop.completed("touch feature")
    commit_as_ada(check_out(shop, plan), {"more": ""})

    [plan] = shop.merge(plan)
    shop.settle()

    assert "Sent back: Its branch has changed since it passed." in shop.get(plan)["logs"]


def test_a_conflict_goes_back_to_the_person_and_not_to_an_agent(shop):
    work_on_a_branch(shop.repo, {"answer": "1\n"})
    plan = submit(shop)
    shop.repo.commit({"answer": "2\n"})

    [plan] = shop.merge(plan)
    jobs.runs.drain()

    assert plan["landing"] == "rejected"
    assert "Bring ada/work up to date" in plan["landing_detail"]
    assert not Turn.objects.exists()


def test_an_agent_that_is_asked_works_on_the_plans_own_branch(shop):
    tip = work_on_a_branch(shop.repo, {"broken": "", "feature": ""})
    plan = submit(shop, description=script("rm broken"))

    plan = shop.then(plan, "run")

    assert (plan["state"], shop.repo.head("ada/work")) == ("Completed", tip)


def test_a_branch_on_the_remote_can_be_submitted(shop, tmp_path):
    shop, teammate = by_url(shop, tmp_path)
    tip = work_on_a_branch(teammate, {"feature": ""})
    assert submit(shop)["failure"]["code"] == "UNKNOWN_REF"
    teammate.git("push", "origin", "ada/work")

    [plan] = shop.merge(submit(shop))

    assert (plan["landing"], shop.repo.head("ada/work")) == ("merged", tip)
    assert f"has landed already, as the plan {plan['slug']}" in submit(shop)["failure"]["detail"]


@pytest.mark.parametrize(
    ("branch", "code"), [("main", "BAD_BRANCH"), ("nowhere", "UNKNOWN_REF"), ("a b", "BAD_BRANCH")]
)
def test_what_cannot_be_submitted_is_refused(shop, branch, code):
    assert shop.api.post("/api/v1/plans", {"from_branch": branch}).json()["code"] == code


def test_a_comment_is_edited_or_deleted_until_the_agent_has_read_it(shop):
    plan = shop.completed("touch feature")
    paths = [
        f"/api/v1/plans/{plan['id']}/annotations/{shop.post(plan, 'annotations', {'text': text}, 201)['id']}"
        for text in ("$ touch typo", "$ touch unwanted")
    ]

    assert shop.api.patch(paths[0], {"text": "x", "was": "older"}).json()["code"] == "COMMENT_CHANGED"
    assert shop.api.patch(paths[0], {"text": "Name it well."}).json()["edited_at"]
    assert [shop.api.delete(paths[1]).status_code for _ in range(2)] == [204, 404]
    assert shop.then(plan, "revise")["annotations"] == ["Name it well."]
    assert shop.api.patch(paths[0], {"text": "Too late"}).json()["code"] == "COMMENT_ALREADY_READ"
