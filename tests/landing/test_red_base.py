"""Nobody pays for repairs that a red base would defeat. The agent is scripted."""

import pytest

from plans import jobs
from plans.models import Pause, Turn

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


def test_lifting_the_pause_by_hand_takes_the_failed_task_through_its_gates_again(red_shop):
    red_shop.add("a")
    red_shop.settle()
    red_shop.repo.commit({"broken": None})

    red_shop.api.post("/api/v1/pauses/resume", {"kind": "base", "name": Pause.objects.get().name})
    red_shop.settle()

    assert (red_shop.task("a")["status"], Turn.objects.count()) == ("merged", 1)


def test_a_task_that_is_the_fix_gets_its_attempts_by_the_command_that_it_names(red_shop):
    red_shop.add("a", *MENDS_ON_ITS_SECOND_TURN, MENDS_ON_ITS_SECOND_TURN[1])
    red_shop.settle()
    slug = red_shop.plan_of("a")["slug"]
    assert f"tendril plans run {slug}" in red_shop.task("a")["blockedReason"]

    red_shop.api.post(f"/api/v1/plans/{slug}/run", {})
    red_shop.settle()

    assert (red_shop.task("a")["status"], Pause.objects.count()) == ("merged", 0)
