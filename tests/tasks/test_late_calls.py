"""Once an agent's claim has ended, its calls change nothing, with no Claim-Epoch needed."""

from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection
from django.test import override_settings

from tasks import reaper
from tasks.models import PullRequest, Task

TASK = "/tasks/a"
PR = {"repo": "acme/shop", "prNumber": 1, "commitSha": "aaa"}
FINDING = {"ref": "r", "evidence": "e", "disposition": "resolved", "source": "review"}


def reap():
    with override_settings(TENDRIL_CLAIM_TTL_SECONDS=-1):
        reaper.reap()


def task_writes(client, **headers):
    actions = ("heartbeat", "complete", "fail", "release", "skip", "skip/reset")
    replies = [client.post(f"{TASK}/{action}", **headers) for action in actions]
    changes = ({"status": "in_progress"}, {"status": "pr_open", "pr": 7}, {"hitl": True})
    replies += [client.patch(TASK, change, **headers) for change in changes]
    return {reply.status_code for reply in (*replies, client.delete(TASK, **headers))}


def pr_writes(client, path):
    actions = ("heartbeat", "complete", "patch", "release", "skip", "skip/reset")
    replies = [client.post(f"{path}/{action}") for action in actions]
    replies += [client.patch(path, change) for change in ({"reviewState": "approved"}, {"state": "open"})]
    return {reply.status_code for reply in (*replies, client.post(f"{path}/findings", FINDING))}


@pytest.fixture
def held(ann, add):
    add("a")
    assert ann.post(f"{TASK}/claim").status_code == 200


@pytest.fixture
def pr(ann):
    return f"/prs/{ann.post('/prs/claim', PR).json()['id']}"


@pytest.fixture(params=["cancel", "release", "pending", "unclaim", "reap", "console cancel", "console release"])
def ended(request, api, operator, held):
    {
        "cancel": lambda: api.patch(TASK, {"status": "cancelled"}),
        "release": lambda: api.post(f"{TASK}/release"),
        "pending": lambda: api.patch(TASK, {"status": "pending"}),
        "unclaim": lambda: api.patch(TASK, {"claimedBy": None}),
        "reap": reap,
        "console cancel": lambda: operator.do(Task.objects.get(), "cancel"),
        "console release": lambda: operator.do(Task.objects.get(), "release"),
    }[request.param]()


def test_late_calls_are_refused_until_the_agent_claims_again(api, ann, ended):
    before = api.get(TASK).json()
    assert task_writes(ann) == task_writes(ann, HTTP_CLAIM_EPOCH="1") == task_writes(api, HTTP_CLAIM_EPOCH="1") == {409}
    assert ann.get(TASK).json() == before
    problem = ann.post(f"{TASK}/heartbeat").json()
    assert (problem["code"], problem["hint"][:12]) == ("STALE_CLAIM", "Stop working")

    api.post(f"{TASK}/release")
    assert task_writes(ann) == {409}
    assert ann.post("/tasks/claim-next").json()["id"] == "a"
    assert ann.post(f"{TASK}/heartbeat").status_code == 200
    assert ann.post(f"{TASK}/complete").json()["status"] == "done"


def test_another_agents_claim_does_not_make_them_good(api, api_for, ann, bob, held):
    reap()
    bob.post(f"{TASK}/claim")
    assert task_writes(ann) == {403}
    api.post(f"{TASK}/release")
    assert task_writes(ann) == task_writes(bob) == {409}
    assert api_for(agent_id="cy", repos=["acme/shop"]).post(f"{TASK}/complete").status_code == 200


def test_an_agent_that_lets_go_may_tidy_up_but_not_report(ann, held):
    ann.post(f"{TASK}/release")
    assert {ann.post(f"{TASK}/{action}").status_code for action in ("heartbeat", "complete", "fail")} == {409}
    assert ann.patch(TASK, {"status": "done"}).status_code == 409
    assert ann.post(f"{TASK}/release").status_code == ann.post(f"{TASK}/skip").status_code == 200
    assert ann.patch(TASK, {"costUsd": 0.5}).json()["status"] == "pending"


def test_an_agent_may_repeat_its_own_cancel(ann, held):
    assert [ann.patch(TASK, {"status": "cancelled"}).status_code for _ in range(2)] == [200, 200]
    assert ann.post(f"{TASK}/complete").status_code == 409


@pytest.mark.parametrize("how", ["release", "pending", "cancelled"])
def test_an_assignee_that_never_claimed_is_stopped_too(api, ann, add, how):
    add("a", assignee="ann")
    assert ann.patch(TASK, {"status": "in_progress"}).status_code == 200
    api.post(f"{TASK}/release") if how == "release" else api.patch(TASK, {"status": how})
    assert task_writes(ann) == {409}
    api.patch(TASK, {"status": "in_progress"})
    assert ann.post(f"{TASK}/complete").status_code == 200


def test_an_assignee_that_never_claimed_may_take_up_what_it_put_down(ann, add):
    add("a", assignee="ann", status="in_progress")
    ann.post(f"{TASK}/release")
    assert ann.patch(TASK, {"status": "in_progress"}).status_code == 200


@pytest.mark.parametrize("claims", [True, False])
@pytest.mark.parametrize("how", ["console", "done", "merged"])
def test_a_task_that_an_admin_has_closed_stays_closed(api, ann, add, operator, how, claims):
    add("a", assignee="ann")
    ann.post(f"{TASK}/claim") if claims else ann.patch(TASK, {"status": "in_progress"})
    operator.do(Task.objects.get(), "complete") if how == "console" else api.patch(TASK, {"status": how})
    assert {ann.post(f"{TASK}/{action}").status_code for action in ("heartbeat", "fail", "release")} == {409}
    assert ann.patch(TASK, {"status": "pr_open"}).status_code == 409
    assert ann.patch(TASK, {"costUsd": 0.5}).status_code == 200


def test_a_holder_may_deploy_what_another_has_merged(api, ann, held):
    api.patch(TASK, {"status": "merged"})
    assert [ann.patch(TASK, {"status": status}).status_code for status in ("deploying", "deployed")] == [200, 200]


def test_an_admin_can_undo_a_cancel(api, ann, held):
    api.patch(TASK, {"status": "cancelled"})
    api.patch(TASK, {"status": "in_progress"})
    assert ann.post(f"{TASK}/complete").status_code == 200


def test_an_imported_cancel_holds(api, ann):
    api.post("/api/v1/tasks/import", [{"id": "a", "title": "t", "status": "cancelled", "claimedBy": "ann"}])
    assert task_writes(ann) == {409}


def test_a_cancel_from_before_the_upgrade_holds(ann, held):
    Task.objects.update(status="cancelled")
    migration = import_module("tasks.migrations.0002_ended_claims")
    migration.revoke_claims_on_cancelled_tasks(apps, connection.schema_editor())
    assert task_writes(ann) == {409}


@pytest.mark.parametrize("how", ["release", "console release", "close", "reap", "takeover"])
def test_late_calls_on_a_pr_are_refused_until_the_agent_claims_again(api, ann, bob, operator, pr, how):
    {
        "release": lambda: api.post(f"{pr}/release"),
        "console release": lambda: operator.do(PullRequest.objects.get(), "release"),
        "close": lambda: api.patch(pr, {"state": "closed"}),
        "reap": reap,
        "takeover": lambda: (bob.post("/prs/claim", PR | {"commitSha": "bbb"}), bob.post(f"{pr}/complete")),
    }[how]()
    before = api.get(pr).json()
    assert pr_writes(ann, pr) == {409}
    assert ann.get(pr).json() == before
    ann.post("/prs/claim", PR)
    assert ann.post(f"{pr}/complete").status_code == 200


def test_a_holder_may_record_a_merge_that_another_saw_first(api, ann, pr):
    api.patch(pr, {"state": "merged", "reviewState": "approved"})
    assert {ann.post(f"{pr}/{action}").status_code for action in ("heartbeat", "complete", "patch")} == {409}
    assert ann.patch(pr, {"reviewState": "posted"}).status_code == 409
    assert ann.patch(pr, {"state": "merged", "mergedAt": "2026-01-01T00:00:00Z"}).status_code == 200


def test_a_reviewer_goes_on_after_finishing_but_not_after_releasing(ann, pr):
    ann.post(f"{pr}/release")
    assert ann.post(f"{pr}/complete").status_code == 409
    ann.post("/prs/claim", PR)
    ann.post(f"{pr}/complete")
    assert ann.patch(pr, {"reviewState": "approved"}).status_code == 200
