"""Tasks start on verified work that has not landed. The agent is scripted."""

import pytest

from plans import jobs
from plans.models import ParentLink, Run, Turn
from tests.support.landing import push, share, trailers
from worktrees.models import Repository
from worktrees.repositories import registry

LINES = "".join(f"{number}\n" for number in range(1, 31))


def chain(shop, *names):
    for before, name in zip(("", *names), names, strict=False):
        needs = f"test -e {before} && " if before else ""
        shop.add(name, f"{needs}echo {name} > {name}", dependencies=[before] if before else [])
    shop.settle()
    return [shop.plan_of(name) for name in names]


def codes(shop, *names):
    return [(shop.plan_of(name)["waiting"] or {"code": shop.plan_of(name)["standing"]})["code"] for name in names]


def changed(shop, plan):
    diff = shop.api.get(f"/api/v1/plans/{plan['id']}/diff").content.decode()
    return [line.split(" b/")[1] for line in diff.splitlines() if line.startswith("diff --git")]


def landed(repo):
    return trailers(repo, "Tendril-Task")


@pytest.fixture(params=["path", "url"])
def any_shop(request, shop, tmp_path):
    shop.origin = shop.repo
    if request.param == "url":
        shop.origin, shop.teammate = share(shop.repo, tmp_path)
        Repository.objects.all().delete()
        registry.register(f"file://{shop.origin.path}", "test")
    return shop


def test_a_chain_is_verified_with_nobody_there_and_one_merge_lands_it(any_shop):
    shop = any_shop
    a, b, c = chain(shop, "a", "b", "c")
    assert codes(shop, "a", "b", "c") == ["REVIEW"] * 3
    assert (a["parents"], b["parents"], c["parents"]) == ([], [a["id"]], [b["id"]])
    assert [changed(shop, plan) for plan in (a, b, c)] == [["a"], ["b"], ["c"]]

    shop.post(c, "merge", {"stack": True})
    shop.settle()
    assert landed(shop.origin) == ["a", "b", "c"]
    assert [shop.origin.git("show", "--name-only", "--format=", f"main~{n}") for n in (2, 1, 0)] == ["a", "b", "c"]
    assert (shop.batches(), Turn.objects.count(), ParentLink.objects.count()) == ([(3, True)], 3, 0)


def test_readiness_on_the_wire_stays_and_a_merged_child_waits_blocked(shop):
    a, b = chain(shop, "a", "b")
    shop.add("outside", assignee=None, dependencies=["a"])
    shop.merge(b)
    shop.settle()
    assert shop.api.get("/tasks", {"ready": "true"}).json()["tasks"] == []
    assert (codes(shop, "b"), shop.task("b")["status"], landed(shop.repo)) == (["PARENT"], "blocked", [])
    shop.merge(a)
    shop.settle()
    assert (landed(shop.repo), shop.task("b")["status"]) == (["a", "b"], "merged")


@pytest.mark.slow
def test_a_child_that_stays_behind_keeps_its_commit_and_its_own_diff(shop):
    a, b = chain(shop, "a", "b")
    shop.merge(a)
    shop.settle()
    assert (shop.get(b)["commit"], shop.get(b)["parents"]) == (b["commit"], [])
    shop.revise("b", "touch more")
    assert changed(shop, b) == ["b", "more"]


@pytest.mark.slow
@pytest.mark.parametrize(("bound", "started"), [(0, 1), (2, 3)])
def test_stack_bounds_how_much_work_rests_on(make_shop, bound, started):
    shop = make_shop(f"stack = {bound}")
    plans = chain(shop, "a", "b", "c", "d")
    assert [plan is not None for plan in plans] == [number < started for number in range(4)]
    shop.merge(plans[0])
    shop.settle()
    assert shop.plan_of("abcd"[started])


def test_a_protected_parent_holds_only_landing_and_needs_its_commit_named(auto_shop):
    shop = auto_shop
    shop.add("a", "echo '# a note' >> .tendril.toml")
    shop.add("b", dependencies=["a"])
    shop.settle()
    a, b = shop.plan_of("a"), shop.plan_of("b")
    assert (codes(shop, "a", "b"), b["protected_changes"]) == (["PROTECTED", "PARENT"], [])
    shop.post(b, "merge", {"stack": True})
    assert shop.post(b, "merge", {"stack": True, "commits": ["0" * 40]}, status=400)["code"] == "COMMIT_CHANGED"
    shop.settle()
    assert landed(shop.repo) == []
    shop.post(b, "merge", {"stack": True, "commits": [a["commit"]]})
    shop.settle()
    assert landed(shop.repo) == ["a", "b"]


def test_a_revision_moves_the_descendants_with_no_agent_and_consent_survives(any_shop):
    shop = any_shop
    shop.add("a", "touch a mistake")
    shop.add("b", dependencies=["a"])
    shop.add("c", dependencies=["b"])
    shop.settle()
    shop.merge(shop.plan_of("b"))
    shop.revise("a", "rm mistake")
    assert (codes(shop, "a", "b", "c"), Turn.objects.count()) == (["REVIEW", "PARENT", "REVIEW"], 4)
    assert "mistake" not in shop.origin.files(shop.plan_of("c")["commit"])
    assert [changed(shop, shop.plan_of(name)) for name in "bc"] == [["b"], ["c"]]
    shop.merge(shop.plan_of("a"))
    shop.settle()
    assert landed(shop.origin) == ["a", "b"] and "mistake" not in shop.origin.files("main")


@pytest.mark.slow
def test_a_plan_that_its_parent_made_red_is_verified_again_when_that_is_revised(make_shop):
    shop = make_shop("attempts = 1")
    shop.add("a", "touch left-x")
    shop.add("b", "touch right-x", dependencies=["a"])
    shop.settle()
    assert codes(shop, "a", "b") == ["REVIEW", "FAILURE"]
    shop.revise("a", "touch more")
    assert (codes(shop, "a", "b"), Turn.objects.count()) == (["REVIEW", "FAILURE"], 4)  # b gets one repair
    shop.revise("a", "rm left-x")
    assert (codes(shop, "a", "b"), Turn.objects.count()) == (["REVIEW", "REVIEW"], 5)
    shop.merge(shop.plan_of("a"), shop.plan_of("b"))
    shop.settle()
    assert (landed(shop.repo), shop.task("b")["status"]) == (["a", "b"], "merged")


@pytest.mark.slow
def test_consent_ends_when_the_move_changes_the_plans_lines(make_shop):
    shop = make_shop(files={"list": LINES})
    shop.add("a")
    shop.add("b", "sed -i 's/^1$/one/; s/^30$/thirty/' list", dependencies=["a"])
    shop.settle()
    shop.merge(shop.plan_of("b"))
    shop.revise("a", "sed -i 's/^1$/one/' list")
    assert (codes(shop, "b"), Turn.objects.count()) == (["REVIEW"], 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("revision", "repair"),
    [("echo other > a", "echo both > a"), ("touch left-x", "rm right-x")],
    ids=["conflict", "red"],
)
def test_a_move_that_conflicts_or_goes_red_gets_the_agent_and_a_new_review(make_shop, revision, repair):
    shop = make_shop("attempts = 1")
    shop.add("a", "test -e a || echo first > a")
    shop.add("b", f"if [ -e b ]; then {repair}; else echo second > a; touch b right-x; fi", dependencies=["a"])
    shop.settle()
    shop.merge(shop.plan_of("b"))
    shop.revise("a", revision)
    assert (codes(shop, "b"), Turn.objects.count()) == (["REVIEW"], 4)


@pytest.mark.slow
def test_several_parents_are_merged_and_their_conflict_goes_to_the_agent(shop):
    shop.add("a", "echo a > shared; touch a")
    shop.add("b", "echo b > shared; touch b")
    shop.add("c", "test -e a -a -e b && grep -q '<<<<' shared && echo both > shared", dependencies=["a", "b"])
    shop.add("idle", dependencies=["a", "b"])
    shop.settle()
    assert (codes(shop, "c"), changed(shop, shop.plan_of("c"))) == (["REVIEW"], ["shared"])
    assert shop.plan_of("c")["protected_changes"] == []
    assert shop.plan_of("idle")["failure"]["code"] == "CONFLICT"


@pytest.mark.slow
def test_a_diamond_lands_on_a_base_that_has_moved(shop):
    shop.add("a")
    shop.add("b", dependencies=["a"])
    shop.add("c", dependencies=["a"])
    shop.settle()
    shop.repo.commit({"theirs": ""})
    shop.add("d", "test -e b -a -e c -a -e theirs && touch d", dependencies=["b", "c"])
    shop.settle()
    assert changed(shop, shop.plan_of("d")) == ["d"]
    shop.post(shop.plan_of("d"), "merge", {"stack": True})
    shop.settle()
    assert landed(shop.repo) == ["a", "b", "c", "d"]


@pytest.mark.slow
def test_a_parent_that_the_queue_sends_back_takes_its_child_along(make_shop, tmp_path):
    shop = make_shop('remote = "origin"')
    origin, teammate = share(shop.repo, tmp_path)
    shop.add("a", "echo mine > a")
    shop.add("b", dependencies=["a"])
    shop.settle()
    push(teammate, {"a": "theirs\n"})
    shop.post(shop.plan_of("b"), "merge", {"stack": True})
    shop.settle()
    assert (codes(shop, "a", "b"), landed(origin)) == (["REVIEW", "PARENT"], [])
    shop.merge(shop.plan_of("a"))
    shop.settle()
    assert landed(origin) == ["a", "b"]


@pytest.mark.slow
def test_a_plan_that_was_taken_out_of_the_queue_stays_out_after_a_move(auto_shop):
    shop = auto_shop
    shop.add("a", "echo '# a note' >> .tendril.toml")
    shop.add("b", dependencies=["a"])
    shop.settle()
    shop.post(shop.plan_of("b"), "cancel")
    shop.revise("a", "git checkout main .tendril.toml; touch a")
    assert (landed(shop.repo), codes(shop, "b")) == (["a"], ["WITHDRAWN"])


@pytest.fixture
def rejected(shop):
    """b is rejected. Below it is a, and on it are c, then d, then e, which has not started."""
    for before, name in zip("_abc", "abcd", strict=True):
        shop.add(name, f"ls | paste -s > {name}", dependencies=[before] if name != "a" else [])
    shop.add("e", dependencies=["d"], hitl=True)
    shop.settle()
    shop.merge(shop.plan_of("c"))
    shop.post(shop.plan_of("b"), "reject", {"reason": "Wrong approach"})
    shop.settle()
    return shop


def test_a_rejection_stops_the_descendants_until_it_is_taken_back(rejected):
    shop = rejected
    assert codes(shop, "b", "c", "d") == ["TURNED_DOWN", "PARENT_REJECTED", "PARENT_REJECTED"]
    assert (shop.task("b")["status"], "Wrong approach" in shop.task("b")["blockedReason"]) == ("blocked", True)
    for body in ({}, {"stack": True}):
        assert shop.post(shop.plan_of("d"), "merge", body, status=400)["code"] == "PARENT_REJECTED"
    assert shop.api.delete(f"/api/v1/plans/{shop.plan_of('b')['id']}").json()["code"] == "PLAN_HAS_DESCENDANTS"
    shop.merge(shop.plan_of("a"), shop.plan_of("b"))
    shop.settle()
    assert (landed(shop.repo), codes(shop, "c", "d")) == (["a", "b"], ["REVIEW", "REVIEW"])


@pytest.mark.slow
def test_the_descendants_are_redone_without_it(rejected):
    shop, old = rejected, rejected.plan_of("c")
    shop.post(shop.plan_of("b"), "descendants/redo")
    assert shop.post(shop.plan_of("b"), "descendants/redo", status=400)["code"] == "NO_DESCENDANTS"
    shop.settle()
    shop.post(shop.plan_of("d"), "merge", {"stack": True})
    shop.settle()
    assert landed(shop.repo) == ["a", "c", "d"]
    assert "b" not in [*shop.repo.files(), *shop.repo.show("main", "d").split()]
    assert shop.repo.head(old["branch"]) == old["commit"]


@pytest.mark.slow
def test_the_descendants_are_cancelled(rejected):
    shop = rejected
    shop.post(shop.plan_of("b"), "descendants/cancel")
    shop.settle()
    assert [shop.task(name)["status"] for name in "abcde"] == ["blocked", "blocked", *["cancelled"] * 3]


@pytest.mark.slow
def test_a_run_on_a_rejected_parent_is_stopped_and_goes_on_after_a_revision(shop):
    (a,) = chain(shop, "a")
    shop.add("b", dependencies=["a"])
    jobs.dispatch.drain()
    shop.post(a, "reject", {"reason": "No"})
    shop.settle()
    assert (codes(shop, "b"), Run.objects.live().count()) == (["PARENT_REJECTED"], 0)
    shop.revise("a", "touch better")
    assert codes(shop, "a", "b") == ["REVIEW", "REVIEW"]
    assert "better" in shop.repo.files(shop.plan_of("b")["commit"])


def test_only_tendrils_own_verified_plans_are_built_on(shop):
    shop.add("broken", "touch broken")
    shop.add("theirs", assignee="bot")
    shop.add("on-broken", dependencies=["broken"])
    shop.add("on-theirs", dependencies=["theirs"])
    shop.settle()
    assert (shop.plan_of("on-broken"), shop.plan_of("on-theirs")) == (None, None)


@pytest.mark.slow
def test_a_move_does_not_clear_the_doubt_about_a_file_that_was_left_out(make_shop):
    shop = make_shop('land = "merge"\nattempts = 1', files={".gitignore": "lib/\n", "web/app.js": ""})
    shop.add("a", "echo '# a note' >> .tendril.toml")
    shop.add("b", "touch b; mkdir -p web/lib; echo 'export {}' > web/lib/api.js", dependencies=["a"])
    shop.settle()
    shop.revise("a", "git checkout main .tendril.toml; touch a")
    assert (landed(shop.repo), codes(shop, "b")) == (["a"], ["DOUBT"])
