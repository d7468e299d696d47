"""Reopening and editing tasks, and what must not outlast its occasion."""

import pytest

from tasks.models import Task


def test_a_cancelled_task_is_reopened_unheld(api, ann, bob, add):
    add("a")
    ann.post("/tasks/a/claim")
    assert api.post("/tasks/a/reopen").json()["code"] == "NOT_REOPENABLE"
    api.patch("/tasks/a", {"status": "cancelled", "cancelledAt": "2026-01-01T00:00:00Z"})
    assert ann.post("/tasks/a/reopen").status_code == 403
    task = api.post("/tasks/a/reopen").json()
    assert (task["status"], task["claimedBy"], task["cancelledAt"]) == ("pending", None, None)
    assert bob.post("/tasks/a/claim").status_code == 200


def test_an_edit_can_name_what_it_saw(api, add):
    add("a", description="Old")
    edit = {"description": "Mine", "ifUnchanged": {"description": "Old"}}
    api.patch("/tasks/a", {"description": "Theirs"})
    assert api.patch("/tasks/a", edit).json()["code"] == "VERSION_CHANGED"
    assert api.patch("/tasks/a", {"ifUnchanged": {"colour": 1}}).status_code == 400
    assert api.patch("/tasks/a", edit | {"ifUnchanged": {"description": "Theirs"}}).json()["description"] == "Mine"


def ask(agent, question):
    agent.post("/tasks/a/claim")
    assert agent.patch("/tasks/a", {"hitl": True, "status": "blocked", "blockedReason": question}).status_code == 200


def test_an_answer_is_for_the_question_that_was_seen(api, ann, add):
    add("a")
    ask(ann, "May I add a column?")
    seen = api.get("/tasks/a/why").json()["question"]
    api.post("/tasks/a/clear-hitl", {"answer": "Yes", "question": seen})
    ask(ann, "May I drop the orders table?")
    assert api.post("/tasks/a/clear-hitl", {"answer": "Go ahead", "question": seen}).status_code == 409
    assert Task.objects.get().description == "## Question\n\nMay I add a column?\n\n## Answer from token:test\n\nYes"


@pytest.mark.parametrize(
    "fail", [lambda c: c.post("/tasks/a/fail"), lambda c: c.patch("/tasks/a", {"status": "blocked"})]
)
def test_a_new_block_does_not_take_an_old_reason(api, ann, add, fail):
    add("a")
    ann.post("/tasks/a/claim")
    ann.post("/tasks/a/fail", {"reason": "No CI."})
    assert api.post("/tasks/a/release").json()["blockedReason"] == "No CI."
    ann.post("/tasks/a/claim")
    assert fail(ann).json()["blockedReason"] is None


def test_a_reason_that_is_sent_ahead_of_its_block_counts(ann, add):
    add("a")
    ann.post("/tasks/a/claim")
    ann.patch("/tasks/a", {"blockedReason": "No CI."})
    assert ann.patch("/tasks/a", {"status": "blocked"}).json()["blockedReason"] == "No CI."


def test_a_cost_stays_with_its_agent_after_a_release(api, ann, add):
    add("a")
    ann.post("/tasks/a/claim")
    ann.patch("/tasks/a", {"costUsd": 1.5})
    api.post("/tasks/a/release")
    api.patch("/tasks/a", {"costUsd": 1.5, "assignee": "bob"})
    assert list(Task.objects.with_outside_cost().values_list("cost_by", "cost_usd")) == [("ann", 1.5)]
