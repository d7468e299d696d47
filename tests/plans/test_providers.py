"""A run outlasts its provider's trouble: it waits, or the next agent takes over. All agents here are scripted."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from plans import jobs, pauses
from plans.agents import TurnEnding, Usage
from plans.models import Pause, Plan, Run, Turn
from plans.running import refusals
from tendril.core.back_off import BackOff

SOLVES = "echo 42 > answer"
BUSY = {"ending": TurnEnding.RATE_LIMITED, "detail": "Overloaded."}
NO_LOGIN = {"ending": TurnEnding.LOGIN_FAILED, "detail": "Log in first."}
FULL = {"ending": TurnEnding.CONTEXT_FULL, "detail": "Prompt is too long.", "session": None}


def no_quota(**wait):
    return BUSY | {"out_of_quota": True, "retry_at": timezone.now() + timedelta(**wait)}


def after_the_wait(factory, plan):
    assert factory.get(plan)["waiting"]["code"] == "RATE_LIMIT"
    Run.objects.update(not_before=None)
    return factory.work(plan)


def start_task(factory, task_id="a"):
    factory.api.post("/tasks", {"id": task_id, "title": "Answer", "status": "pending", "assignee": "tendril"})
    jobs.dispatch.drain()
    return factory.work({"id": Plan.objects.get(task=task_id).pk})


@pytest.mark.parametrize("refusal", [no_quota(days=5), NO_LOGIN], ids=["quota", "login"])
def test_the_next_agent_takes_over_from_the_work_so_far(make_team, provider, refusal):
    factory = make_team("attempts = 1", first="echo half > notes", second=SOLVES)
    provider.will_report("first", **refusal, session={"id": "the-firsts"})

    plan = factory.run()

    assert (plan["state"], plan["agent"], plan["attempts"]) == ("Completed", "second", 1), plan["logs"]
    assert factory.repo.show(plan["branch"], "notes") == "half"
    assert "+half" in provider.turns[1].prompt and provider.turns[1].session is None
    assert "second takes over from first" in plan["logs"]


def test_a_custom_agent_says_try_later_with_exit_code_75(make_team, monkeypatch):
    monkeypatch.setattr(refusals, "RETRY", BackOff(timedelta(hours=1), timedelta(hours=1)))  # however slow the machine
    factory = make_team(first=f"if test -e tried; then {SOLVES}; else touch tried; exit 75; fi", second="exit 75")

    waiting = factory.run()
    assert list(Turn.objects.order_by("id").values_list("agent", flat=True)) == ["first", "second"]

    plan = after_the_wait(factory, waiting)
    assert (plan["state"], plan["agent"], plan["attempts"]) == ("Completed", "first", 1)


def test_resuming_ends_a_wait_for_a_reset(make_team, provider):
    factory = make_team(first=SOLVES, second=SOLVES)
    provider.will_report("first", **no_quota(days=5))
    provider.will_report("second", **no_quota(days=2))
    waiting = factory.run()
    assert "`tendril resume`" in waiting["waiting"]["detail"]
    assert factory.work(waiting)["waiting"]["code"] == "RATE_LIMIT"

    factory.api.post("/api/v1/pauses/resume", {})

    assert factory.work(waiting)["state"] == "Completed"
    assert not Turn.objects.filter(retry_at__gt=timezone.now()).exists()


def test_each_agent_has_its_own_attempts(make_team, provider):
    counts = "echo $TENDRIL_ATTEMPT > answer"
    plan = make_team("attempts = 2", first=counts, second=counts).run()

    assert (plan["failure"]["code"], plan["attempts"]) == ("GATES_FAILED", 4)
    assert provider.asked == ["first", "first", "second", "second"]
    assert "expected 42, got 2" in provider.turns[2].prompt and "attempt 3 of 4" in plan["logs"]


def test_a_plan_that_names_its_agent_keeps_to_it(make_team, provider):
    factory = make_team("attempts = 1", first="echo 1 > answer", second=SOLVES)

    assert factory.run(agent="first")["failure"]["code"] == "GATES_FAILED"
    assert factory.run(agent="second, first")["state"] == "Completed"
    assert provider.asked == ["first", "second"]


def test_passing_trouble_is_waited_out_before_anybody_takes_over(make_team, provider):
    factory = make_team(first="true", second=SOLVES)
    provider.will_report("first", 3, **BUSY)

    plan = after_the_wait(factory, after_the_wait(factory, factory.run()))

    assert (plan["state"], provider.asked) == ("Completed", ["first", "first", "first", "second"])
    assert not Pause.objects.exists()


def test_other_runs_spare_an_agent_that_is_out_of_quota_but_not_for_ever(make_team, provider):
    factory = make_team(first=SOLVES, second=SOLVES)
    provider.will_report("first", **no_quota(days=5))
    factory.run()

    assert factory.run()["agent"] == "second"
    Turn.objects.update(reported_at=timezone.now() - timedelta(hours=1))
    assert factory.run()["agent"] == "first"


def test_an_agent_without_credit_is_asked_ever_more_rarely(make_team):
    factory, rests = make_team(first="exit 75", second=SOLVES), []

    for _ in range(3):
        Turn.objects.exclude(retry_at=None).update(retry_at=timezone.now())
        factory.run()
        refused = Turn.objects.filter(agent="first").last()
        rests.append(refused.retry_at - refused.reported_at)

    assert all(rest >= timedelta(seconds=least) for rest, least in zip(rests, (5, 10, 20), strict=True))


def test_when_all_are_out_the_run_waits_for_the_earliest_reset(make_team, provider):
    factory = make_team(first=SOLVES, second=SOLVES)
    soon = no_quota(days=2)
    provider.will_report("first", **soon)
    provider.will_report("second", **no_quota(days=6))

    waiting = factory.run()

    assert f"Trying first again on {soon['retry_at']:%Y-%m-%d at %H:%M:%S} UTC" in waiting["waiting"]["detail"]
    assert abs(Run.objects.get().not_before - soon["retry_at"]) < timedelta(minutes=1)
    assert after_the_wait(factory, waiting)["agent"] == "first"


@pytest.mark.parametrize(("given", "waited"), [(-1, 0), (7, 7), (9000, 8)])
def test_a_reset_is_believed_within_reason(make_factory, provider, given, waited):
    provider.will_report("scripted", **no_quota(days=given))

    make_factory().run()

    wait = Run.objects.get().not_before - timezone.now()
    assert abs(wait - timedelta(days=waited)) < timedelta(minutes=1) and len(provider.asked) == 1


def test_refusals_end_at_last(make_factory, monkeypatch):
    monkeypatch.setattr(refusals, "MOST_REFUSALS", 1)
    factory = make_factory("exit 75")

    assert after_the_wait(factory, factory.run())["failure"]["code"] == "AGENT_RATE_LIMITED"


def test_a_paused_agent_is_passed_over(make_team):
    factory = make_team(first=SOLVES, second=SOLVES)
    pauses.pause_agent("first", "operator")

    assert factory.run()["agent"] == "second"


def test_a_login_that_has_just_worked_gets_a_few_more_tries(make_factory, provider):
    factory = make_factory()
    factory.run()
    provider.will_report("scripted", 4, **NO_LOGIN)

    plan = factory.run()
    for _ in range(3):
        plan = after_the_wait(factory, plan)

    assert plan["failure"]["code"] == "AGENT_LOGIN_FAILED"


def test_a_task_never_takes_the_blame_for_a_login(make_factory, provider):
    factory = make_factory()
    provider.will_report("scripted", 3, **NO_LOGIN)

    after_the_wait(factory, after_the_wait(factory, start_task(factory)))
    jobs.dispatch.drain()

    task = factory.api.get("/tasks/a").json()
    assert task["status"] == "pending" and "Log in first." in task["blockedReason"]


def test_a_person_hears_at_once_when_no_agent_can_log_in(make_team, provider):
    for agent in ("first", "second"):
        provider.will_report(agent, 9, **NO_LOGIN)

    plan = make_team(first="true", second="true").run()

    assert (plan["failure"]["code"], provider.asked) == ("AGENT_LOGIN_FAILED", ["first", "second"])


def test_a_second_agent_that_cannot_log_in_buys_the_first_no_further_attempts(make_team, provider):
    gate = "test ! -e wrong"
    factory = make_team("attempts = 1", gate=gate, first="touch wrong", second="true")
    provider.will_report("second", 9, **NO_LOGIN)

    after_the_wait(factory, after_the_wait(factory, start_task(factory)))
    jobs.dispatch.drain()

    assert (factory.api.get("/tasks/a").json()["status"], provider.asked.count("first")) == ("blocked", 1)


def test_an_agent_that_is_added_takes_the_queue_while_runs_wait_for_a_reset(make_team, provider, settings):
    settings.TENDRIL_WORKERS = 1
    factory = make_team(first=SOLVES)
    provider.will_report("first", **no_quota(days=5))
    start_task(factory)
    config = factory.repo.show("main", ".tendril.toml").replace('["first"]', '["first", "second"]')
    factory.repo.commit({".tendril.toml": f'{config}\n[agents.second]\ncommand = ["sh", "-c", "{SOLVES}"]'})

    assert start_task(factory, "b")["agent"] == "second"


def test_a_reviewer_that_never_logs_in_leaves_a_tasks_plan_to_a_person(make_factory, provider):
    provider.will_report("critic", 9, **NO_LOGIN)
    factory = make_factory(more='[review]\nagent = "critic"\n[agents.critic]\ncommand = ["true"]')

    plan = start_task(factory)
    for _ in range(3):
        plan = after_the_wait(factory, plan)

    assert plan["state"] == "Completed" and "Log in first." in plan["doubts"][0]


def test_the_next_reviewer_takes_over(make_factory, provider):
    approves = json.dumps(["echo", json.dumps({"verdict": "approve", "summary": "Fine.", "comments": []})])
    critics = "".join(f"[agents.{name}]\ncommand = {approves}\n" for name in ("one", "two"))
    provider.will_report("one", **NO_LOGIN)

    plan = make_factory(more=f'[review]\nagent = ["one", "two"]\n{critics}').run()

    assert (plan["agent"], plan["review"]["agent"], plan["doubts"]) == ("scripted", "two", [])
    assert provider.asked == ["scripted", "one", "two"]


def test_a_full_conversation_starts_anew_from_the_work_so_far(make_factory, provider):
    provider.will_report("scripted", session={"id": "long"})
    provider.will_report("scripted", **FULL)

    plan = make_factory("echo $(($(cat answer) + 14)) > answer", top="attempts = 2").run()

    assert (plan["state"], plan["attempts"]) == ("Completed", 2)
    assert [turn.session for turn in provider.turns] == [None, {"id": "long"}, None]
    assert "+28" in provider.turns[2].prompt


@pytest.mark.parametrize(("usage", "calls"), [(Usage(), 1), (Usage(output_tokens=5), 3)])
def test_a_task_that_fits_no_conversation_fails(make_factory, provider, usage, calls):
    provider.will_report("scripted", 9, **FULL, usage=usage)

    failure = make_factory().run()["failure"]

    assert (failure["code"], len(provider.asked)) == ("AGENT_FAILED", calls) and "split the task" in failure["detail"]
    assert not Pause.objects.exists()
