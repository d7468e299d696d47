"""Cancels, budgets, pauses and lost workers: each stops a run without losing its work."""

import json
import os
from datetime import timedelta

import psutil
import pytest
from django.utils import timezone

from plans import pauses
from plans.models import Pause, Plan, Run, Turn
from tendril.core.errors import Invalid
from tendril.core.jobs import lanes
from tests.support.waiting import wait_for

HANGS = "echo half > answer; echo started; exec sleep 600"


@pytest.fixture
def scripted_claude(tmp_path, monkeypatch):
    """Put a scripted stand-in for the `claude` CLI on PATH. It runs `shell`, and `report` prints a result event."""

    def install(shell):
        program = tmp_path / "bin" / "claude"
        program.parent.mkdir(exist_ok=True)
        program.write_text(f"#!/bin/sh\n{shell}\n")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")

    return install


def report(cost=0.25):
    usage = {"input_tokens": 100, "output_tokens": 20}
    reply = {"type": "assistant", "message": {"id": "m1", "content": [{"type": "text", "text": "Done."}]}}
    result = {"type": "result", "session_id": "s1", "result": "Done.", "total_cost_usd": cost, "usage": usage}
    return "; ".join(f"echo '{json.dumps(event)}'" for event in (reply, result))


def refuse(message, status=None):
    event = {"type": "result", "is_error": True, "result": message, "api_error_status": status}
    return f"echo '{json.dumps(event)}'; exit 1"


def start_and_see_it_work(factory):
    plan, worker = factory.start(), factory.in_background()
    wait_for(lambda: "started" in factory.get(plan)["logs"])
    return plan, worker


def test_cancel_ends_the_agent_and_keeps_its_work(make_factory):
    factory = make_factory("echo half > answer; setsid sleep 600 & echo $! > pid; echo started; wait")
    plan, worker = start_and_see_it_work(factory)

    factory.post(plan, "cancel")
    worker.join()

    assert factory.get(plan)["failure"]["code"] == "CANCELLED"
    assert factory.repo.show(plan["branch"], "answer") == "half"
    assert not psutil.pid_exists(int(factory.repo.show(plan["branch"], "pid")))


def test_cancel_stops_the_gates_too(make_factory, tmp_path):
    factory = make_factory(gate="sleep 600")
    plan, worker = factory.start(), factory.in_background()
    wait_for(lambda: factory.get(plan)["phase"] == "gates")

    factory.post(plan, "cancel")
    worker.join()

    assert factory.get(plan)["failure"]["code"] == "CANCELLED"


def test_a_queued_run_is_cancelled_at_once(make_factory):
    factory = make_factory()

    plan = factory.post(factory.start(), "cancel")

    assert (plan["state"], plan["failure"]["code"]) == ("Failed", "CANCELLED")
    assert factory.work(plan)["commit"] is None


def test_a_stopping_worker_hands_the_run_back_and_uses_no_attempt(make_factory):
    factory = make_factory(f"if grep -q half answer; then echo 42 > answer; else {HANGS}; fi", top="attempts = 1")
    plan, worker = start_and_see_it_work(factory)

    try:
        lanes.draining.set()
        lanes.stopping.set()
        worker.join()
    finally:
        lanes.draining.clear()
        lanes.stopping.clear()

    assert (factory.get(plan)["state"], factory.get(plan)["phase"]) == ("Running", "waiting")
    assert (factory.work(plan)["state"], factory.get(plan)["attempts"]) == ("Completed", 1)


def test_a_worker_that_lost_its_lease_writes_nothing_more(make_factory, settings):
    settings.TENDRIL_RUN_LEASE_SECONDS = 8
    factory = make_factory(HANGS)
    plan, worker = start_and_see_it_work(factory)
    tip = factory.repo.head(plan["branch"])

    Run.objects.update(lease_token="another worker's", lease_expires_at=timezone.now() + timedelta(hours=1))
    worker.join()

    assert factory.get(plan)["state"] == "Running"
    assert factory.repo.head(plan["branch"]) == tip


@pytest.mark.parametrize(("key", "words"), [("seconds", "budget.seconds"), ("idle_seconds", "of silence")])
def test_a_time_limit_stops_the_agent_and_keeps_its_work(make_factory, key, words):
    factory = make_factory(HANGS, more=f"[budget]\n{key} = 2")

    plan = factory.run()

    assert plan["failure"]["code"] == "BUDGET_EXCEEDED" and words in plan["failure"]["detail"]
    assert factory.repo.show(plan["branch"], "answer") == "half"


@pytest.mark.parametrize("limit", ["usd = 0.1", "tokens = 100"])
def test_a_spent_budget_allows_no_further_turn(make_factory, scripted_claude, limit):
    scripted_claude(f"echo half > answer; {report()}")
    factory = make_factory(more=f"[budget]\n{limit}")

    plan = factory.run(agent="claude-code")

    assert plan["failure"]["code"] == "BUDGET_EXCEEDED" and limit.split()[0] in plan["failure"]["detail"]
    assert (plan["attempts"], plan["cost_usd"], plan["input_tokens"], plan["output_tokens"]) == (1, 0.25, 100, 20)
    assert factory.repo.show(plan["branch"], "answer") == "half"


def test_the_daily_budget_makes_work_wait(make_factory, scripted_claude):
    scripted_claude(f"echo 42 > answer; {report(cost=1.5)}")
    factory = make_factory(more="[budget]\nusd_per_day = 1")
    first = factory.run(agent="claude-code")
    assert first["state"] == "Completed"
    factory.api.delete(f"/api/v1/plans/{first['id']}")

    waiting = factory.run()
    assert (waiting["state"], waiting["phase"]) == ("Running", "waiting")
    assert "$1.50 of the daily budget" in waiting["phase_detail"]

    Turn.objects.update(reported_at=timezone.now() - timedelta(days=1))
    Run.objects.update(not_before=None)
    assert factory.work(waiting)["state"] == "Completed"


def test_a_rate_limit_backs_off_and_uses_no_attempt(make_factory, scripted_claude):
    limited = refuse("Rate limit exceeded", 429)
    scripted_claude(f"if test -e tried; then echo 42 > answer; {report()}; else touch tried; {limited}; fi")
    factory = make_factory(top="attempts = 1")

    waiting = factory.run(agent="claude-code")
    assert (waiting["state"], waiting["phase"]) == ("Running", "waiting")
    assert "rate limit" in waiting["phase_detail"]

    Run.objects.update(not_before=None)
    assert (factory.work(waiting)["state"], factory.get(waiting)["attempts"]) == ("Completed", 1)


def test_a_lost_conversation_starts_anew_with_the_diff(make_factory, scripted_claude):
    unknown = refuse("No conversation found with session ID: s1")
    scripted_claude(
        f'case "$*" in *--resume*) {unknown};; esac\n'
        f"head -n 1 > prompt.txt; echo $((40 + TENDRIL_ATTEMPT)) > answer; {report()}"
    )
    factory = make_factory()

    plan = factory.run(agent="claude-code", description="It is 42.")

    assert (plan["state"], plan["attempts"]) == ("Completed", 2), plan["logs"]
    prompt = factory.repo.show(plan["branch"], "prompt.txt")
    assert "It is 42." in prompt and "+41" in prompt and "expected 42, got 41" in prompt


def test_three_failed_logins_pause_the_agent_until_one_succeeds(make_factory, scripted_claude):
    scripted_claude(refuse("Invalid API key", 401))
    factory = make_factory()

    for _ in range(3):
        assert not pauses.holding("local/shop", "claude-code")
        plan = factory.run(agent="claude-code")
        assert plan["failure"]["code"] == "AGENT_LOGIN_FAILED"

    (pause,) = pauses.holding("local/shop", "claude-code")
    assert len(pause.failed_plans) == 3 and not pauses.holding("local/shop", "codex")
    assert not pauses.take_probe(pause)
    Pause.objects.update(probe_at=timezone.now())
    assert [pauses.take_probe(pause), pauses.take_probe(pause)] == [True, False]

    scripted_claude(f"echo 42 > answer; {report()}")
    assert factory.then(plan, "run")["state"] == "Completed"
    assert not Pause.objects.exists()


def test_a_paused_factory_starts_no_agent(make_factory):
    factory = make_factory()
    factory.api.post("/api/v1/pauses", {"reason": "release day"})

    waiting = factory.run()
    assert waiting["phase"] == "waiting" and "release day" in waiting["phase_detail"]
    assert [pause["kind"] for pause in factory.api.get("/api/v1/pauses").json()] == ["factory"]

    assert factory.api.post("/api/v1/pauses/resume", {}).status_code == 204
    assert factory.work(waiting)["state"] == Plan.objects.get().state == "Completed"


def test_a_success_does_not_lift_an_operators_pause(make_factory):
    factory = make_factory()
    pauses.pause_agent("scripted", "operator")

    pauses.count_success("agent", "scripted")

    assert "scripted is paused" in factory.run()["phase_detail"]


def test_a_remote_that_is_down_makes_the_run_wait(make_factory, tmp_path):
    factory = make_factory()
    factory.repo.git("clone", "--bare", ".", tmp_path / "remote.git")
    factory.repo.git("remote", "add", "origin", tmp_path / "remote.git")
    factory.configure("echo 42 > answer", top='remote = "origin"')
    factory.repo.git("push", "origin", "main")
    plan = factory.start()
    (tmp_path / "remote.git").rename(tmp_path / "away.git")

    assert "cannot be reached" in factory.work(plan)["phase_detail"]

    (tmp_path / "away.git").rename(tmp_path / "remote.git")
    Run.objects.update(not_before=None)
    assert factory.work(plan)["state"] == "Completed"


def test_only_an_agent_that_tendril_runs_can_be_paused(make_factory):
    make_factory()

    with pytest.raises(Invalid, match="no agent 'claud'"):
        pauses.pause_agent("claud", "operator")

    assert not Pause.objects.exists()


def test_a_paused_factory_gives_outside_agents_nothing_new(api, transactional_db):
    api.post("/tasks/bulk", [{"id": name, "title": name, "status": "pending"} for name in "ab"])
    as_ann = {"claimedBy": "ann"}
    assert api.post("/tasks/a/claim", as_ann).status_code == 200
    api.post("/api/v1/pauses", {"reason": "release day"})

    assert api.post("/tasks/claim-next", as_ann).status_code == 204
    refused = api.post("/tasks/b/claim", as_ann)
    assert refused.status_code == 409 and "release day" in refused.text
    assert api.post("/tasks/a/complete", {}).status_code == 200

    api.post("/api/v1/pauses/resume", {})
    assert api.post("/tasks/claim-next", as_ann).json()["id"] == "b"
