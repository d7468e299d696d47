"""Nobody pays for repairs that a red base would defeat. The agent is scripted."""

import pytest

from plans import jobs
from plans.models import Turn

MENDS_ON_ITS_SECOND_TURN = ("touch a", 'grep -q "^tests fails without your change too" "$PROMPT" && rm broken; true')


@pytest.fixture
def red_shop(make_shop):
    return make_shop('land = "merge"', files={"broken": ""})


def test_a_task_stops_after_one_turn_and_lands_without_another_once_the_base_is_green(red_shop):
    red_shop.add("a")
    red_shop.settle()
    assert (red_shop.task("a")["status"], Turn.objects.count()) == ("blocked", 1)
    assert "also fails on the base" in red_shop.task("a")["blockedReason"]

    red_shop.repo.commit({"broken": None})
    red_shop.settle()

    assert (red_shop.task("a")["status"], Turn.objects.count()) == ("merged", 1)


def test_a_task_that_was_taken_back_meanwhile_stays_where_it_is(red_shop):
    red_shop.add("a")
    red_shop.settle()
    red_shop.change("a", assignee="ann")
    jobs.dispatch.drain()

    red_shop.repo.commit({"broken": None})
    red_shop.settle()

    assert red_shop.plan_of("a")["state"] == "Failed"


def test_a_persons_plan_is_told_and_keeps_its_repairs(red_shop):
    plan = red_shop.completed(*MENDS_ON_ITS_SECOND_TURN)

    assert plan["attempts"] == 2 and "also fails on the base" in plan["logs"]


def test_a_task_that_is_let_through_keeps_its_repairs(red_shop):
    red_shop.add("a", *MENDS_ON_ITS_SECOND_TURN)
    red_shop.tell("a", "let-through")

    red_shop.settle()

    assert (red_shop.task("a")["status"], Turn.objects.count()) == ("merged", 2)


def test_a_stacked_task_is_spared_too(shop):
    shop.add("a")
    shop.settle()
    shop.repo.commit({"broken": ""})
    shop.add("b", dependencies=["a"])
    shop.settle()
    assert "also fails on the base" in shop.task("b")["blockedReason"]

    shop.repo.commit({"broken": None})
    shop.settle()

    assert (shop.plan_of("b")["state"], Turn.objects.count()) == ("Completed", 2)
