"""A person's decision that meets a stack in the middle of a step. The agent is scripted."""

import pytest

from plans import jobs, pauses
from plans.merge_queue import restacking
from plans.models import Turn
from tests.landing.test_stacks import chain, codes, landed
from worktrees.errors import GitError
from worktrees.repositories.clones import Clone


def start_moving_the_child(shop):
    """Revise a, and stop when b's move is about to run."""
    shop.post(shop.plan_of("a"), "annotations", {"text": "Please:\n$ touch better"}, status=201)
    shop.post(shop.plan_of("a"), "revise")
    jobs.runs.drain()
    restacking.tend_all()
    assert codes(shop, "b") == ["WORKER"]


def reject_and_merge_after_all(shop, name):
    shop.post(shop.plan_of(name), "reject", {"reason": "No"})
    shop.settle()
    shop.merge(shop.plan_of(name))
    shop.settle()


def test_a_move_that_a_rejection_cut_short_resumes_with_no_agent_and_stays_withdrawn(auto_shop):
    shop = auto_shop
    shop.add("a", "grep -q note .tendril.toml || echo '# a note' >> .tendril.toml")
    shop.add("b", dependencies=["a"])
    shop.settle()
    shop.post(shop.plan_of("b"), "cancel")
    start_moving_the_child(shop)
    reject_and_merge_after_all(shop, "a")
    assert (landed(shop.repo), codes(shop, "b"), Turn.objects.count()) == (["a"], ["WITHDRAWN"], 3)


def test_consent_that_survived_a_move_does_not_outlive_a_withdrawal(shop):
    _, b = chain(shop, "a", "b")
    shop.merge(b)
    start_moving_the_child(shop)
    jobs.runs.drain()
    shop.post(b, "merge")
    shop.post(b, "cancel")
    reject_and_merge_after_all(shop, "a")
    assert (landed(shop.repo), codes(shop, "b")) == (["a"], ["WITHDRAWN"])


def test_no_step_seems_to_stop_a_plan_that_is_being_pushed(shop, monkeypatch):
    (a,) = chain(shop, "a")
    move_branch, refusals, url = Clone.move_branch, set(), f"/api/v1/plans/{a['id']}"

    def stop_first(*args):
        replies = [shop.api.post(f"{url}/{step}") for step in ("cancel", "revise", "verify", "icebox")]
        replies += [shop.api.post(f"{url}/reject", {"reason": "No"}), shop.api.patch(url, {"title": "Other"})]
        refusals.update(reply.json().get("code") for reply in (*replies, shop.api.delete(url)))
        move_branch(*args)

    monkeypatch.setattr(Clone, "move_branch", stop_first)
    shop.merge(a)
    assert (refusals, landed(shop.repo)) == ({"PLAN_IS_LANDING"}, ["a"])


def hang_up(*_, **__):
    raise GitError("push", "the remote end hung up unexpectedly")


def test_a_plan_whose_push_keeps_failing_can_be_rejected(shop, monkeypatch):
    (a,) = chain(shop, "a")
    monkeypatch.setattr(Clone, "move_branch", hang_up)
    shop.post(a, "merge")
    shop.look()

    assert codes(shop, "a") == ["ERROR"]
    assert shop.post(a, "reject", {"reason": "No"})["waiting"]["code"] == "TURNED_DOWN"


@pytest.mark.parametrize("has_arrived", [True, False])
def test_a_plan_whose_push_broke_off_can_be_cancelled_while_the_base_is_out_of_reach(shop, monkeypatch, has_arrived):
    (a,) = chain(shop, "a")
    move_branch = Clone.move_branch

    def break_off(*args):
        if has_arrived:
            move_branch(*args)
        outage.setattr(Clone, "base", hang_up)
        hang_up()

    with monkeypatch.context() as outage:
        outage.setattr(Clone, "move_branch", break_off)
        shop.post(a, "merge")
        shop.look()
        assert shop.post(a, "reject", {"reason": "No"}, status=400)["code"] == "PLAN_IS_LANDING"
        assert "may have reached the base" in shop.post(a, "cancel")["waiting"]["detail"]
    shop.look()

    assert (shop.get(a)["standing"], landed(shop.repo)) == (("merged", ["a"]) if has_arrived else ("held", []))


@pytest.mark.parametrize("is_refusal", [True, False])
def test_a_plan_whose_push_has_failed_can_be_withdrawn_although_the_factory_is_paused(shop, monkeypatch, is_refusal):
    def fail(*_):
        pauses.pause_factory("an operator")
        raise GitError("push", "[remote rejected] (frozen)" if is_refusal else "the remote end hung up unexpectedly")

    (a,) = chain(shop, "a")
    monkeypatch.setattr(Clone, "move_branch", fail)
    shop.merge(a)
    shop.look()
    assert shop.post(a, "cancel")["waiting"]["code"] == "WITHDRAWN"
