"""What was decided about one plan of a stack, or its task, outlasts what happens below it. Agents are scripted."""

import pytest

from plans import jobs
from plans.models import Turn
from tests.landing.test_stacks import changed, codes, landed
from tests.support.landing import script

pytestmark = pytest.mark.slow
HELD_FOR_A_PERSON = "echo '# a note' >> .tendril.toml"


def reject(shop, *names):
    for name in names:
        shop.post(shop.plan_of(name), "reject", {"reason": "No"})
    shop.settle()


@pytest.mark.parametrize("taken_back", [{"status": "cancelled"}, {"hitl": True}])
def test_a_stopped_run_does_not_go_on_once_its_task_is_taken_back(auto_shop, taken_back):
    shop = auto_shop
    shop.add("a", HELD_FOR_A_PERSON)
    shop.settle()
    shop.add("b", dependencies=["a"])
    jobs.dispatch.drain()
    reject(shop, "a")
    shop.change("b", **taken_back)
    shop.merge(shop.plan_of("a"))
    shop.settle()
    assert (landed(shop.repo), codes(shop, "b")) == (["a"], ["CANCELLED"])


@pytest.mark.parametrize("rejected", [(), ("a",)])
def test_an_edit_to_a_task_that_waits_for_its_parent_is_worked_in(auto_shop, rejected):
    shop = auto_shop
    shop.add("a", HELD_FOR_A_PERSON)
    shop.add("b", "echo old > b", dependencies=["a"])
    shop.settle()
    reject(shop, *rejected)
    shop.change("b", description=script("echo new > b"))
    shop.settle()
    shop.merge(shop.plan_of("a"))
    shop.settle()
    assert shop.repo.show("main", "b").strip() == "new"


def test_a_redo_leaves_out_what_was_rejected_itself(auto_shop):
    shop = auto_shop
    shop.add("a", HELD_FOR_A_PERSON)
    for before, name in zip("abc", "bcd", strict=True):
        shop.add(name, dependencies=[before])
    shop.settle()
    reject(shop, "c", "a")
    shop.post(shop.plan_of("a"), "descendants/redo")
    shop.settle()
    assert (landed(shop.repo), codes(shop, "c", "d")) == (["b"], ["TURNED_DOWN", "PARENT_REJECTED"])
    shop.post(shop.plan_of("c"), "descendants/redo")
    shop.settle()
    assert landed(shop.repo) == ["b", "d"]


def test_work_on_two_rejected_plans_is_offered_for_each(shop):
    shop.add("a")
    shop.add("b")
    shop.add("c", dependencies=["a", "b"])
    shop.settle()
    reject(shop, "a", "b")
    for name in "ab":
        shop.post(shop.plan_of(name), "descendants/redo")
        shop.settle()
    assert (codes(shop, "c"), shop.plan_of("c")["parents"]) == (["REVIEW"], [])


def test_work_that_a_redo_left_stopped_goes_on_after_what_is_redone(auto_shop):
    shop = auto_shop
    for name in "ax":
        shop.add(name, f"touch {name} tox.ini")
    shop.add("b", dependencies=["a"])
    shop.add("c", dependencies=["b", "x"])
    shop.settle()
    reject(shop, "a", "x")
    shop.post(shop.plan_of("a"), "descendants/redo")
    shop.change("b", hitl=True)
    shop.merge(shop.plan_of("x"))
    shop.settle()
    assert landed(shop.repo) == ["x"]
    shop.change("b", hitl=False)
    shop.settle()
    assert landed(shop.repo) == ["x", "b", "c"]


def test_a_conflict_that_a_plan_below_has_resolved_is_over(shop):
    shop.add("a", "echo a > shared")
    shop.add("b", "echo b > shared")
    shop.add("c", "echo both > shared", dependencies=["a", "b"])
    shop.add("d", "grep -qx both shared && touch d", dependencies=["a", "c"])
    shop.settle()
    assert (codes(shop, "d"), changed(shop, shop.plan_of("d"))) == (["REVIEW"], ["d"])
    shop.revise("a", "touch more")
    assert (codes(shop, "c", "d"), Turn.objects.count()) == (["REVIEW", "REVIEW"], 5)
