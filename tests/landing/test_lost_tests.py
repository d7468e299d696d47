"""The merge queue looks for lost tests on the tree that it lands. The agent is scripted."""

import pytest

from tests.support.verdicts import CASES, CASES_GATE
from verification.models import GateResult


@pytest.fixture
def make(make_shop):
    return lambda land: make_shop(f'land = "{land}"', more=CASES_GATE, files=CASES)


def landings(shop, plans):
    shop.settle()
    return [shop.get(plan)["landing"] for plan in plans]


@pytest.mark.slow
@pytest.mark.parametrize("land", ["merge", "review"])
def test_the_plan_that_makes_a_batch_lose_a_test_waits_for_a_person(make, land):
    shop = make(land)
    plans = [shop.completed(f"touch {name}") for name in "axby"]
    if land == "review":
        shop.merge(*plans)
    assert landings(shop, plans) == ["merged", "merged", None, "merged"]
    assert "shy" in shop.get(plans[2])["doubts"][0]
    assert shop.merge(plans[2])[0]["landing"] == "merged"


def test_a_merge_covers_only_the_lost_tests_that_were_shown(make):
    shop = make("merge")
    plan = shop.completed("touch a")
    shop.repo.commit({"b": ""})
    assert landings(shop, [plan]) == [None]
    shop.repo.commit({"cases/later": "a"})
    [held] = shop.merge(plan)
    assert held["landing"] is None and "later" in held["doubts"][0] and "shy" not in held["doubts"][0]
    assert shop.merge(plan)[0]["landing"] == "merged"


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1])
def test_a_test_that_one_plan_adds_and_another_skips_is_lost(make, order):
    shop = make("merge")
    plans = [shop.completed(line) for line in ["echo c > cases/new", "touch c"][::order]]
    assert landings(shop, plans) == ["merged", None]


@pytest.mark.slow
def test_a_loss_that_a_person_has_merged_holds_neither_that_plan_nor_its_batch(make):
    shop = make("review")
    plans = [shop.completed("touch x"), shop.completed("rm cases/shy"), shop.completed("touch y")]
    shop.repo.commit({"moved": ""})
    assert [plan["landing"] for plan in shop.merge(*plans)] == ["merged"] * 3
    assert shop.batches() == [(3, True)]


def test_a_test_that_the_base_has_dropped_is_no_plans_loss(make):
    shop = make("merge")
    plan = shop.completed("touch cases/new")
    shop.repo.commit({"cases/shy": None})
    assert landings(shop, [plan]) == ["merged"]


def test_a_plan_without_gates_of_its_own_is_looked_at_too(make):
    shop = make("merge")
    assert landings(shop, [shop.completed("touch a b", profile="none")]) == [None]


@pytest.mark.slow
def test_looking_again_runs_no_gate_of_its_own(make):
    shop = make("review")
    plans = [shop.completed(f"touch cases/{name}") for name in "xyz"]
    ran = GateResult.objects.filter(name="cases", cached=False)
    before = ran.count()
    shop.merge(plans[0])
    assert ran.count() == before
    shop.merge(*plans[1:])
    assert (landings(shop, plans), ran.count()) == (["merged"] * 3, before + 1)


def make_with_timed_cases(make_shop, land="review"):
    """Each file in cases/ is a case of one test, and has the time in its id."""
    files = CASES | {"run-cases.sh": CASES["run-cases.sh"].replace("${case#cases/}", "expires[$(date +%T.%N)]")}
    return make_shop(f'land = "{land}"', more=CASES_GATE, files=files)


@pytest.mark.slow
def test_ids_that_differ_from_run_to_run_hold_nothing(make_shop):
    shop = make_with_timed_cases(make_shop)
    plans = shop.merge(*[shop.completed(f"touch {name}") for name in ("x", "cases/new", "y")])
    assert landings(shop, plans) == ["merged"] * 3


@pytest.mark.parametrize("line", ["rm cases/shy", "touch a b"])
def test_such_a_test_is_lost_if_fewer_of_its_cases_run(make_shop, line):
    shop = make_with_timed_cases(make_shop, "merge")
    plan = shop.completed(line)
    assert landings(shop, [plan]) == [None]
    assert shop.merge(plan)[0]["landing"] == "merged"
