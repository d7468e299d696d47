from datetime import timedelta
from functools import partial

import pytest
from django.utils import timezone

from plans import jobs
from plans.dispatch import holds
from plans.dispatch.models import Assignment
from plans.merge_queue import red_base
from plans.models import Pause, Plan, Run, Turn
from tasks import reaper
from tasks.models import Task
from tests.support.landing import script, trailers
from tests.support.repos import make_repo
from tests.support.waiting import wait_for
from worktrees.repositories import registry


def statuses(shop, ids):
    return [shop.task(task_id)["status"] for task_id in ids]


def test_a_task_becomes_one_plan_and_everything_flows_back(auto_shop):
    shop = auto_shop
    shop.add("T", "cp $PROMPT prompt", acceptanceCriteria=["It hums"], agentHint="scripted", model="opus")
    jobs.dispatch.drain()
    task, plan = shop.task("T"), shop.plan_of("T")
    assert (task["status"], task["claimedBy"], task["branch"]) == ("in_progress", "tendril", plan["branch"])
    assert task["startedAt"]
    assert (plan["state"], plan["agent"], plan["model"]) == ("Running", "scripted", "opus")

    jobs.runs.drain()
    Plan.objects.update(input_tokens=7, output_tokens=5, cost_usd=0.25)  # a scripted agent reports none
    shop.settle()

    task = shop.task("T")
    assert (task["status"], task["mergeCommit"], task["ciFixAttempts"]) == ("merged", shop.repo.head(), 0)
    assert (task["inputTokens"], task["outputTokens"], task["costUsd"]) == (7, 5, 0.25)
    assert task["mergedAt"]
    assert "- It hums" in shop.repo.show("main", "prompt")
    assert trailers(shop.repo, "Tendril-Task") == ["T"]
    assert (Plan.objects.count(), Assignment.objects.count()) == (1, 0)


def test_tasks_start_in_claim_next_order_and_only_as_slots_are_free(auto_shop, settings):
    shop, settings.TENDRIL_WORKERS = auto_shop, 2
    for task_id, priority in (("low", "low"), ("old", None), ("new", None), ("urgent", "critical")):
        shop.add(task_id, priority=priority)
    shop.add("outside", assignee="somebody")
    shop.add("pool", assignee=None)
    jobs.dispatch.drain()
    assert [plan.task for plan in Plan.objects.order_by("created_at")] == ["urgent", "old"]
    shop.settle()
    assert trailers(shop.repo, "Tendril-Task") == ["urgent", "old", "new", "low"]
    assert statuses(shop, ["outside", "pool"]) == ["pending", "pending"]


def test_a_task_says_so_while_no_worker_takes_agents(auto_shop, settings):
    settings.TENDRIL_WORKERS = 0
    auto_shop.add("one")
    holds.explain_all()
    assert "No worker takes agents" in Task.objects.get().waiting_reason

    settings.TENDRIL_WORKERS = 1
    auto_shop.settle()
    assert statuses(auto_shop, ["one"]) == ["merged"]


def test_a_change_wakes_dispatch_and_outside_work_does_not(shop, wake_ups):
    wake_ups.clear()
    shop.add("outside", assignee="somebody")
    assert not wake_ups
    shop.add("T", dependencies=["outside"])
    wake_ups.clear()
    shop.tell("outside", "complete")
    assert ("dispatch", "tendril") in wake_ups


def test_without_stacks_a_dependent_starts_from_a_base_that_holds_the_change_once_a_person_merges_it(make_shop):
    shop = make_shop("stack = 0")
    shop.add("first")
    shop.add("second", "cp first copy", dependencies=["first"])
    shop.settle()
    assert statuses(shop, ["first", "second"]) == ["blocked", "pending"]
    assert "merge it" in shop.task("first")["blockedReason"]

    shop.merge(shop.plan_of("first"))
    shop.settle()

    assert (shop.task("first")["status"], shop.task("first")["blockedReason"]) == ("merged", None)
    assert "copy" in shop.repo.files(shop.plan_of("second")["branch"])


@pytest.mark.slow
def test_tasks_on_one_branch_take_turns_and_leave_it_alone(auto_shop):
    shop = auto_shop
    shop.repo.git("branch", "feature")
    theirs = shop.repo.head("feature")
    shop.add("a", branch="feature", base="main")
    shop.add("b", "cp a b", branch="feature", base="main")
    jobs.dispatch.drain()
    assert statuses(shop, "ab") == ["in_progress", "pending"]
    shop.settle()
    assert statuses(shop, "ab") == ["merged", "merged"]
    assert (shop.task("a")["branch"], shop.repo.head("feature")) == ("feature", theirs)


def test_a_failure_blocks_the_task_and_release_goes_on_from_the_work_so_far(make_shop):
    shop = make_shop('land = "merge"\nattempts = 1')
    shop.add("T", "if [ -e broken ]; then mv broken mended; else touch broken; fi")
    shop.settle()
    task = shop.task("T")
    assert (task["status"], task["blockedReason"]) == ("blocked", "GATES_FAILED: tests failed after 1 attempt.")
    assert task["blockedAt"]
    shop.tell("T", "release")
    shop.settle()
    assert (shop.task("T")["status"], Plan.objects.count()) == ("merged", 1)
    assert "mended" in shop.repo.files()


@pytest.mark.slow
def test_releasing_a_rejected_task_hands_the_agent_the_reason(make_shop):
    shop = make_shop('land = "merge"\nattempts = 1')
    shop.add("left-1")
    shop.add("T", 'if grep -q "partner clash$" $PROMPT; then mv right-1 mended; else touch right-1; fi')
    shop.settle()
    assert "rejected" in shop.task("T")["blockedReason"]
    shop.tell("T", "release")
    shop.settle()
    assert "mended" in shop.repo.files()


@pytest.mark.parametrize("moment", ["before it starts", "while it runs"])
def test_hitl_waits_for_a_person_whose_answer_reaches_the_agent(auto_shop, moment):
    shop = auto_shop
    shop.add("T", "cp $PROMPT prompt", hitl=moment == "before it starts")
    jobs.dispatch.drain()
    shop.change("T", hitl=True)
    shop.settle()
    assert shop.task("T")["status"] == "pending"
    assert not Turn.objects.exists()
    shop.tell("T", "clear-hitl", {"answer": "Paint it blue."})
    shop.settle()
    assert "Paint it blue." in shop.repo.show("main", "prompt")


def test_a_question_blocks_the_task_and_the_answer_resumes_it(auto_shop):
    shop = auto_shop
    shop.add("T", 'grep -q "answer: Blue$" $PROMPT && touch blue || echo "TENDRIL-QUESTION: Which colour?"')
    shop.settle()
    assert "Which colour?" in shop.task("T")["blockedReason"]
    shop.post(shop.plan_of("T"), "answer", {"text": "Blue"})
    jobs.dispatch.drain()
    assert (shop.task("T")["status"], shop.task("T")["blockedReason"]) == ("in_progress", None)
    shop.settle()
    assert shop.task("T")["status"] == "merged"


TAKING_BACK = {
    "cancelled": lambda shop: shop.change("T", status="cancelled"),
    "done": lambda shop: shop.tell("T", "complete"),
    "blocked": lambda shop: shop.tell("T", "fail", {"reason": "Not now"}),
    "pending": lambda shop: shop.change("T", assignee="somebody"),
    None: lambda shop: shop.api.delete("/tasks/T"),
}


@pytest.mark.parametrize("status", TAKING_BACK)
@pytest.mark.parametrize("moment", ["waiting for a worker", "completed", "in the merge queue's gates"])
def test_taking_a_task_back_stops_its_run_and_its_merge(auto_shop, after_the_gates, moment, status):
    shop, start = auto_shop, auto_shop.repo.head()
    shop.add("T")
    jobs.dispatch.drain()
    if moment == "completed":
        jobs.runs.drain()
    if moment == "in the merge queue's gates":
        after_the_gates(lambda: TAKING_BACK[status](shop))
    else:
        TAKING_BACK[status](shop)
    shop.settle()
    assert (shop.task("T").get("status") if status else None) == status
    assert (shop.plan_of("T")["landing"], shop.repo.head()) == (None, start)
    assert Turn.objects.exists() == (moment != "waiting for a worker")


def test_cancelling_a_task_ends_its_agent_and_keeps_the_work(auto_shop):
    shop = auto_shop
    shop.add("T", "touch draft; echo at work; sleep 1000")
    jobs.dispatch.drain()
    worker = shop.in_background()
    wait_for(lambda: "at work" in shop.plan_of("T")["logs"])
    shop.change("T", status="cancelled")
    jobs.dispatch.drain()
    worker.join()
    plan = shop.plan_of("T")
    assert plan["failure"]["code"] == "CANCELLED"
    assert "draft" in shop.repo.files(plan["branch"])


@pytest.mark.slow
def test_a_task_made_anew_or_reopened_gets_a_new_plan(auto_shop):
    shop = auto_shop
    shop.add("T", "touch unwanted")
    jobs.dispatch.drain()
    jobs.runs.drain()
    shop.api.delete("/tasks/T")
    shop.add("T", "echo x >> count")
    shop.settle()
    shop.tell("T", "release")
    shop.settle()
    assert "unwanted" not in shop.repo.files()
    assert (shop.repo.show("main", "count"), Plan.objects.count()) == ("x\nx", 3)


def test_deleting_the_plan_blocks_the_task_until_it_is_released(shop):
    shop.add("T")
    shop.settle()
    shop.api.delete(f"/api/v1/plans/{shop.plan_of('T')['id']}")
    shop.settle()
    assert "plan was deleted" in shop.task("T")["blockedReason"]
    shop.tell("T", "release")
    shop.settle()
    assert shop.plan_of("T")["state"] == "Completed"


def test_the_claim_is_kept_alive_and_one_that_lapsed_is_taken_again(auto_shop):
    shop = auto_shop
    shop.add("T")
    jobs.dispatch.drain()
    assert not jobs.dispatch.waiting()
    long_ago = timezone.now() - timedelta(days=1)
    Task.objects.update(heard_at=long_ago)
    assert jobs.dispatch.waiting()
    jobs.dispatch.drain()
    assert not Task.objects.abandoned().exists()

    Task.objects.update(heard_at=long_ago)
    reaper.reap()
    shop.settle()
    assert (shop.task("T")["status"], Run.objects.count()) == ("merged", 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"repo": "acme/unknown"}, "acme/unknown"), ({"agentHint": "codx"}, "codx"), ({"repo": None}, "Several")],
)
def test_a_task_that_nobody_can_take_says_so_and_holds_up_no_other(auto_shop, tmp_path, fields, cause):
    shop = auto_shop
    registry.register(make_repo(tmp_path / "other").path, "test")
    shop.add("odd", **{"repo": "local/shop", "priority": "high"} | fields)
    shop.add("usual", repo="local/shop")
    shop.settle()
    assert statuses(shop, ["odd", "usual"]) == ["pending", "merged"]
    assert cause in shop.task("odd")["blockedReason"]
    shop.change("odd", repo="local/shop", agentHint=None)
    shop.settle()
    assert (shop.task("odd")["status"], shop.task("odd")["blockedReason"]) == ("merged", None)


def test_a_broken_config_holds_tasks_instead_of_failing_them(auto_shop):
    shop = auto_shop
    shop.reconfigure("nonsense = 1")
    shop.add("T")
    shop.settle()
    assert "nonsense" in shop.task("T")["blockedReason"]
    shop.reconfigure('land = "merge"')
    shop.settle()
    assert shop.task("T")["status"] == "merged"


def test_a_cancelled_dependency_holds_a_ready_task_for_a_person(auto_shop):
    shop = auto_shop
    shop.add("gone", status="cancelled")
    shop.add("T", dependencies=["gone"])
    shop.settle()
    jobs.explain_waits()
    assert Task.objects.ready().get().pk == "T"
    assert "cancelled" in shop.task("T")["blockedReason"]
    shop.tell("T", "let-through")
    shop.settle()
    assert shop.task("T")["status"] == "merged"


def test_a_dependency_in_review_on_the_same_branch_is_waited_for(auto_shop):
    shop = auto_shop
    shop.add("first", status="pr_open", branch="feature", assignee="somebody")
    shop.add("T", dependencies=["first"], branch="feature")
    shop.settle()
    assert shop.plan_of("T") is None


def test_nothing_is_dispatched_while_the_factory_is_paused_or_the_day_is_spent(auto_shop):
    shop = auto_shop
    shop.api.post("/api/v1/pauses", {"reason": "lunch"})
    shop.add("T")
    shop.settle()
    assert "lunch" in shop.task("T")["blockedReason"]
    spent = Turn.objects.create(repository=registry.choose(None), agent="scripted", attempt=1, cost_usd=100)
    shop.api.post("/api/v1/pauses/resume", {})
    shop.settle()
    assert "daily budget" in shop.task("T")["blockedReason"]
    assert not Plan.objects.exists()
    spent.delete()
    shop.settle()
    assert shop.task("T")["status"] == "merged"


def test_runs_that_wait_do_not_draw_in_the_whole_queue(auto_shop, settings):
    shop, settings.TENDRIL_WORKERS = auto_shop, 1
    shop.add("a")
    shop.add("b")
    jobs.dispatch.drain()
    Run.objects.update(not_before=timezone.now() + timedelta(hours=1))
    jobs.dispatch.drain()
    assert statuses(shop, "ab") == ["in_progress", "pending"]
    assert "runs before it are waiting" in shop.task("b")["blockedReason"]


@pytest.mark.slow
@pytest.mark.parametrize("step", ["agent", "setup"])
def test_an_outage_returns_tasks_to_the_queue_and_is_probed_by_one_at_a_time(make_shop, settings, tmp_path, step):
    settings.TENDRIL_WORKERS, ids = 1, "abcde"
    (outage := tmp_path / "outage").touch()
    fails = f"if [ -e {outage} ]; then exit 1; fi"
    shop = make_shop(f'land = "merge"\nsetup = "{fails if step == "setup" else ""}"')
    for task_id in ids:
        shop.add(task_id, fails, f"touch {task_id}")
    shop.settle()
    jobs.explain_waits()
    assert (statuses(shop, ids), Run.objects.count()) == (["pending"] * 5, 3)
    assert all("3 times in a row" in shop.task(task_id)["blockedReason"] for task_id in ids)

    settings.TENDRIL_WORKERS = 4
    for _ in range(2):
        Pause.objects.update(probe_at=timezone.now())
        jobs.dispatch.drain()
    assert [run.plan.task for run in Run.objects.live()] == ["d"], "one probe, by a task that has not failed yet"
    shop.settle()
    assert statuses(shop, ids) == ["pending"] * 5

    outage.unlink()
    Pause.objects.update(probe_at=timezone.now())
    shop.settle()
    assert (statuses(shop, ids), Plan.objects.count()) == (["merged"] * 5, 5)


@pytest.mark.slow
@pytest.mark.parametrize("cure", ["a push", "a fixing task", "time"])
def test_a_red_base_holds_dispatch_until_it_is_green(make_shop, settings, tmp_path, monkeypatch, cure):
    settings.TENDRIL_WORKERS = 1
    (outage := tmp_path / "outage").touch()
    gate = f"test ! -e broken || test ! -e {outage}"
    shop = make_shop('land = "merge"\nattempts = 1', gate=gate, files={"broken": ""})
    shop.add("a")
    shop.add("b")
    shop.settle()
    shop.repo.commit({"unrelated": ""})
    shop.settle()
    assert statuses(shop, "ab") == ["blocked", "pending"]
    assert "also fails on the base" in shop.task("a")["blockedReason"]
    assert shop.repo.head()[:10] in shop.task("b")["blockedReason"]

    if cure == "a push":
        shop.repo.commit({"broken": None})
    elif cure == "time":
        outage.unlink()
        monkeypatch.setattr(red_base, "RECHECK", timedelta(0))
    else:
        shop.add("fix", "rm broken")
        shop.tell("fix", "let-through")
    shop.settle()
    assert shop.task("b")["status"] == "merged"


@pytest.mark.slow
def test_an_edited_task_reaches_its_plan_on_release_and_a_persons_edit_of_the_plan_survives_otherwise(auto_shop):
    shop = auto_shop
    shop.add("a", "true")
    shop.add("b", "true")
    shop.settle()
    shop.change("a", description=script("touch from-task"))
    shop.api.patch(f"/api/v1/plans/{shop.plan_of('b')['id']}", {"description": script("touch from-plan")})
    shop.tell("a", "release")
    shop.tell("b", "release")
    shop.settle()
    assert {"from-task", "from-plan"} <= set(shop.repo.files())


def test_a_title_longer_than_a_plans_is_kept_whole_for_the_agent(auto_shop):
    auto_shop.add("T", "cp $PROMPT prompt", title="word " * 200 + "end", model="m" * 300)
    auto_shop.settle()
    assert "word end" in auto_shop.repo.show("main", "prompt")


@pytest.mark.parametrize("moment", ["waiting for a worker", "in the merge queue's gates"])
def test_a_task_edited_under_way_lands_with_its_new_text(auto_shop, after_the_gates, moment):
    shop = auto_shop
    shop.add("T", "touch old")
    jobs.dispatch.drain()
    edit = partial(shop.change, "T", description=script("rm -f old; touch new"))
    edit() if moment == "waiting for a worker" else after_the_gates(edit)
    shop.settle()
    assert (shop.task("T")["status"], set(shop.repo.files()) & {"old", "new"}) == ("merged", {"new"})
    assert len(trailers(shop.repo, "Tendril-Task")) == 1


@pytest.mark.slow
def test_a_dependency_added_under_way_is_waited_for_and_a_note_disturbs_nothing(auto_shop):
    shop = auto_shop
    shop.add("first", hitl=True)
    shop.add("second")
    shop.add("other")
    jobs.dispatch.drain()
    shop.change("second", dependencies=["first"])
    shop.change("other", note="Thanks", priority="high")
    shop.settle()
    assert (shop.task("second")["status"], shop.task("other")["claimEpoch"]) == ("pending", 1)
    shop.tell("first", "clear-hitl")
    shop.settle()
    assert trailers(shop.repo, "Tendril-Task") == ["other", "first", "second"]


def test_a_task_that_waits_for_merge_can_be_claimed_by_its_new_assignee(shop, api_for):
    shop.add("T")
    shop.settle()
    shop.change("T", assignee="bob")
    shop.settle()
    claimed = api_for(agent_id="bob").post("/tasks/claim-next").json()
    assert (claimed["id"], claimed["claimedBy"], claimed["blockedReason"]) == ("T", "bob", None)


@pytest.mark.parametrize("was", ["imported", "blocked", "cancelled"])
def test_a_task_in_progress_that_no_plan_works_is_taken_up(auto_shop, was):
    shop = auto_shop
    if was == "imported":
        shop.add("T", status="in_progress", claimedBy="tendril", heartbeatAt=timezone.now().isoformat())
    else:
        shop.add("T")
        jobs.dispatch.drain()
        shop.change("T", status=was)
        shop.settle()
        shop.change("T", status="in_progress")
    shop.settle()
    assert (shop.task("T")["status"], trailers(shop.repo, "Tendril-Task")) == ("merged", ["T"])
