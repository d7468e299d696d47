"""Tasks and plans that land on another branch than the repository's base."""

import pytest

from plans.models import Pause
from tests.fixtures.factory import config_text
from tests.support.landing import AGENT, script, share

RELEASE = "release/1.x"


def with_release(shop, files=None):
    """The release branch and main then each have a file that the other lacks."""
    shop.repo.git("switch", "-c", RELEASE)
    shop.repo.commit({"only-in-release": "", **(files or {})})
    shop.repo.git("switch", "main")
    shop.repo.commit({"only-in-main": ""})
    return shop


def test_a_plan_starts_from_its_base_and_lands_there_beside_one_for_main(shop):
    with_release(shop)
    fix = shop.completed("ls > seen", base=RELEASE)
    feature = shop.completed("touch feature")

    fix, feature = shop.merge(fix, feature)

    assert [(plan["base"], plan["landing"]) for plan in (fix, feature)] == [(RELEASE, "merged"), ("main", "merged")]
    assert "only-in-release" in shop.repo.show(RELEASE, "seen")
    assert {"feature", "only-in-main"}.isdisjoint(shop.repo.files(RELEASE))
    assert {"seen", "only-in-release"}.isdisjoint(shop.repo.files("main"))


def test_tasks_stack_only_on_their_own_base(shop):
    with_release(shop)
    shop.add("fix", base=RELEASE)
    shop.add("more", base=RELEASE, dependencies=["fix"])
    shop.add("forward", dependencies=["fix"])
    shop.settle()
    assert shop.plan_of("more")["parents"] == [shop.plan_of("fix")["id"]]
    assert shop.plan_of("forward") is None

    shop.post(shop.plan_of("more"), "merge", {"stack": True})
    shop.settle()

    assert {"fix", "more"} <= set(shop.repo.files(RELEASE))
    assert "fix" not in shop.repo.files(shop.plan_of("forward")["branch"])


def test_the_branch_sets_the_exam_but_grants_nothing(shop, monkeypatch):
    monkeypatch.setenv("DEPLOY_KEY", "a-value-that-only-the-host-has")
    grabbing = config_text(AGENT, gate="test -e approved", top='land = "merge"\nenv = ["DEPLOY_KEY"]')
    with_release(shop, {".tendril.toml": grabbing})

    assert shop.run(description=script("touch other"), base=RELEASE)["failure"]["code"] == "GATES_FAILED"
    plan = shop.completed('echo "${DEPLOY_KEY:-unset}" > approved', base=RELEASE)
    shop.settle()

    assert shop.repo.show(plan["branch"], "approved") == "unset"
    assert shop.get(plan)["waiting"]["code"] == "REVIEW"


def test_a_red_release_branch_pauses_nothing_else(auto_shop):
    shop = with_release(auto_shop, {"broken": ""})
    shop.add("fix", base=RELEASE)
    shop.settle()
    shop.add("feature")
    shop.settle()

    assert not Pause.objects.in_force().exists()
    assert (shop.task("fix")["status"], shop.task("feature")["status"]) == ("blocked", "merged")


def test_a_deleted_base_holds_only_its_own_plans(shop):
    with_release(shop)
    fix, feature = shop.completed("touch fix", base=RELEASE), shop.completed("touch feature")
    shop.repo.git("branch", "-D", RELEASE)

    fix, feature = shop.merge(fix, feature)

    assert feature["landing"] == "merged"
    assert f"no branch named {RELEASE}" in fix["waiting"]["detail"]


@pytest.mark.parametrize(
    ("base", "code"), [("nowhere", "UNKNOWN_BASE"), ("tendril/x", "BAD_BRANCH"), ("--force", "BAD_BRANCH")]
)
def test_a_base_that_cannot_be_one_is_refused_by_name(shop, base, code):
    reply = shop.api.post("/api/v1/plans", {"title": "Fix", "base": base})

    assert (reply.status_code, reply.json()["code"]) == (400, code)
    assert base in reply.json()["detail"]


def test_a_task_waits_for_a_base_that_does_not_exist_yet(auto_shop):
    shop = auto_shop
    shop.add("fix", base=RELEASE)
    shop.settle()
    assert f"no branch named {RELEASE}" in shop.task("fix")["blockedReason"]

    with_release(shop).settle()

    assert "fix" in shop.repo.files(RELEASE)


def test_a_branch_that_exists_is_not_taken_for_a_label(auto_shop):
    shop = with_release(auto_shop)
    shop.add("fix", branch=RELEASE)
    shop.settle()
    assert "Set its `base`" in shop.task("fix")["blockedReason"]
    assert shop.plan_of("fix")["attempts"] == 0

    shop.change("fix", base=RELEASE)
    shop.tell("fix", "release")
    shop.settle()

    assert "fix" in shop.repo.files(RELEASE)
    assert "fix" not in shop.repo.files("main")


def test_work_is_not_carried_over_to_a_new_base(shop):
    with_release(shop)
    shop.add("fix")
    shop.settle()
    first = shop.plan_of("fix")
    plan = shop.completed("touch other")
    assert shop.api.patch(f"/api/v1/plans/{plan['id']}", {"base": RELEASE}).json()["code"] == "BASE_IS_FIXED"

    shop.change("fix", base=RELEASE)
    shop.tell("fix", "release")
    shop.settle()

    assert shop.plan_of("fix")["id"] != first["id"]
    assert "only-in-main" not in shop.repo.files(shop.plan_of("fix")["branch"])


def test_a_remotes_branch_is_a_base_too(make_shop, tmp_path):
    shop = with_release(make_shop('remote = "origin"\nland = "merge"'))
    origin, _ = share(shop.repo, tmp_path)
    shop.repo.git("branch", "-D", RELEASE)

    shop.add("fix", base=RELEASE)
    shop.settle()

    assert "fix" in origin.files(RELEASE)
    assert "fix" not in origin.files("main")
