"""An open comment reaches the (scripted) agent before anything lands by itself, and Merge says when one is open."""

import re

import pytest

from plans import jobs
from plans.models import Plan
from tendril.core.admin.display import url_of
from tests.support.landing import script
from tests.support.verdicts import HEEDS_A_STOP, STOP
from verification import verify
from worktrees.pool.checkouts import Checkout

NOTICE = "1 open comment"


def comment(shop, plan):
    shop.post(plan, "annotations", {"text": STOP}, status=201)


def assert_landed_with_the_comment_heeded(shop, plan):
    plan = shop.get(plan)
    assert (plan["landing"], plan["open_comments"]) == ("merged", 0)
    assert shop.repo.git("log", "--format=%s", "main", "--", "approach") == plan["title"]  # in one landing
    assert shop.repo.show("main", "approach") == "right"


@pytest.mark.parametrize(("owner", "step"), [(Checkout, "commit_work"), (verify, "verify")], ids=["turn", "gates"])
def test_a_comment_during_the_last_attempt_gets_a_turn(make_shop, monkeypatch, owner, step):
    shop = make_shop('land = "merge"\nattempts = 1')
    plan, real = shop.start(description=script(HEEDS_A_STOP)), getattr(owner, step)

    def comment_first(*args, **options):
        monkeypatch.setattr(owner, step, real)
        comment(shop, plan)
        return real(*args, **options)

    monkeypatch.setattr(owner, step, comment_first)
    shop.settle()
    assert_landed_with_the_comment_heeded(shop, plan)


def test_a_comment_in_the_queue_sends_a_tasks_plan_back(make_shop):
    shop = make_shop('land = "merge"\nattempts = 1')
    shop.add("T-1", HEEDS_A_STOP)
    for lane in (jobs.dispatch, jobs.runs, jobs.admissions):
        lane.drain()
    plan = shop.plan_of("T-1")
    assert plan["landing"] == "queued"
    comment(shop, plan)
    shop.settle()
    assert_landed_with_the_comment_heeded(shop, plan)
    assert shop.task("T-1")["status"] == "merged"


@pytest.mark.slow
def test_a_comment_during_the_queues_gates_stops_that_plan_alone(auto_shop, after_the_gates):
    shop = auto_shop
    plan, other = shop.completed(HEEDS_A_STOP), shop.completed("touch other")
    after_the_gates(lambda: comment(shop, plan))
    shop.settle()
    assert_landed_with_the_comment_heeded(shop, plan)
    assert (shop.get(other)["landing"], shop.get(other)["attempts"]) == ("merged", 1)


def test_a_comment_after_a_merge_goes_to_the_agent_and_needs_a_new_merge(shop):
    plan = shop.completed(HEEDS_A_STOP)
    shop.post(plan, "annotations", {"text": "A remark that the Merge passes over."}, status=201)
    shop.post(plan, "merge")
    comment(shop, plan)
    shop.settle()
    assert (shop.get(plan)["landing"], "approach" in shop.repo.files()) == (None, False)
    shop.merge(plan)
    assert_landed_with_the_comment_heeded(shop, plan)


def test_merge_lands_over_an_open_comment_and_says_so(shop):
    plan = shop.completed(HEEDS_A_STOP)
    comment(shop, plan)
    assert "OPEN_COMMENTS" in str(shop.post(plan, "merge", {"despite_comments": False}, status=400))
    reply = shop.post(plan, "merge")
    assert reply["open_comments"] == 1 and NOTICE in reply["landing_detail"]
    shop.settle()
    assert shop.repo.show("main", "approach") == "wrong"
    assert NOTICE in shop.get(plan)["landing_detail"]


def test_a_comment_on_a_merged_plan_is_refused(shop):
    [plan] = shop.merge(shop.completed("touch a"))
    assert "PLAN_ALREADY_MERGED" in str(shop.post(plan, "annotations", {"text": STOP}, status=400))


def test_the_console_shows_an_open_comment_beside_merge_and_refuses_a_page_without_it(shop, operator):
    plan = shop.completed(HEEDS_A_STOP)
    shop.settle()
    row = Plan.objects.get()

    def shown():
        return re.search(r'do/merge/".*?name="seen" value="([^"]+)"', operator.get(url_of(row)).text)[1]

    before = shown()
    comment(shop, plan)
    assert NOTICE in operator.get(url_of(row)).text
    assert NOTICE in operator.get("/", follow=True).text
    assert "has changed since" in operator.do(row, "merge", seen=before)
    assert shop.get(plan)["landing"] is None
    assert NOTICE in operator.do(row, "merge", seen=shown())
    assert shop.get(plan)["landing"] == "queued"
