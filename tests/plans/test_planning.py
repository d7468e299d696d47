import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plans.drafting.documents import Outline, read_reply

OUTLINE = {"title": "Answer it", "summary": "Why.", "steps": ["Edit answer"], "acceptance_criteria": ["It says 42"]}
GRAPH = {"tasks": [{"key": "a", "title": "First"}, {"key": "b", "title": "Second", "depends_on": ["a"]}]}


def says(document):
    return f"echo '{json.dumps(document)}'"


def test_draft_writes_the_plan_out_and_comments_lead_to_a_revision(make_factory):
    shorter = says(OUTLINE | {"summary": "Short."})
    factory = make_factory(f"if grep -q 'Be brief'; then {shorter}; else {says(OUTLINE)}; fi")

    plan = factory.then(factory.create("an idea"), "draft")
    assert (plan["state"], plan["title"], plan["failure"]) == ("Draft", "Answer it", None)
    assert "1. Edit answer" in plan["description"] and "- It says 42" in plan["description"]

    factory.post(plan, "annotations", {"text": "Be brief."}, status=201)
    revised = factory.then(plan, "revise")
    assert revised["state"] == "Draft" and revised["description"].startswith("Short.")
    assert [old["description"] for old in factory.get(plan, "/revisions")] == ["", plan["description"]]
    assert factory.repo.git("branch", "--list", "tendril/*") == ""


def test_a_drafting_agent_cannot_write(make_factory):
    factory = make_factory(f"if echo 1 > answer; then exit 1; fi; {says(OUTLINE)}")

    assert factory.then(factory.create(), "draft")["title"] == "Answer it"


def test_an_unusable_reply_is_asked_for_once_more(make_factory):
    factory = make_factory(f"if grep -q 'steps: Field required'; then {says(OUTLINE)}; else {says({'title': 'x'})}; fi")

    plan = factory.then(factory.create(), "draft")

    assert (plan["title"], plan["attempts"]) == ("Answer it", 2)


def test_a_second_unusable_reply_is_shown_and_leaves_the_plan_unapproved(make_factory):
    factory = make_factory(says({"tasks": [{"key": "a", "title": "Loop", "depends_on": ["a"]}]}))

    plan = factory.then(factory.create(), "split")

    assert (plan["state"], plan["failure"]["code"], plan["attempts"]) == ("Draft", "BAD_AGENT_OUTPUT", 2)
    assert "cycle: a -> a" in plan["failure"]["detail"]
    assert factory.post(plan, "run", status=400)["code"] == "PLAN_NOT_APPROVED"


def test_a_question_while_drafting_resumes_the_drafting(make_factory):
    factory = make_factory(f"if grep -q 'The answer: All'; then {says(OUTLINE)}; else echo TENDRIL-QUESTION: Who?; fi")
    asked = factory.then(factory.create(), "draft")
    assert (asked["state"], asked["question"]) == ("Draft", "Who?")

    assert factory.then(asked, "answer", {"text": "All"})["title"] == "Answer it"


def test_proposed_tasks_are_queued_only_once_a_person_approves(make_factory):
    factory = make_factory(says(GRAPH))
    plan = factory.then(factory.create("Goal", model="small"), "split")
    url = f"/api/v1/plans/{plan['id']}/proposal"
    assert factory.api.get("/tasks").json()["total"] == 0

    tasks = factory.api.get(url).json()["tasks"]
    assert "no task's key" in factory.api.put(url, {"tasks": tasks[1:]}).json()["detail"]
    misnamed = {"key": "b", "title": "Second", "dependencies": ["a"]}
    assert "tasks.1.dependencies" in factory.api.put(url, {"tasks": [tasks[0], misnamed]}).json()["detail"]
    assert factory.api.put(url, {"tasks": [tasks[0] | {"title": "Edited"}, tasks[1]]}).status_code == 200
    approved = factory.post(plan, "proposal/approve")

    assert "2 tasks will wait for a person" in approved["notice"]
    queued = factory.api.get("/tasks").json()["tasks"]
    assert [(task["id"], task["title"], task["dependencies"]) for task in queued] == [
        ("goal.a", "Edited", []),
        ("goal.b", "Second", ["goal.a"]),
    ]
    assert {(task["assignee"], task["repo"], task["model"]) for task in queued} == {("tendril", "local/shop", "small")}
    factory.post(plan, "proposal/approve", status=400)


def test_a_task_id_that_is_taken_queues_nothing(make_factory):
    factory = make_factory(says(GRAPH))
    plan = factory.then(factory.create("Goal"), "split")
    factory.api.post("/tasks", {"id": "goal.a", "title": "Someone else's", "status": "done"})

    assert "goal.a" in factory.post(plan, "proposal/approve", status=400)["detail"]
    assert factory.api.get("/tasks").json()["total"] == 1


words = st.text(st.characters(codec="utf-8", exclude_characters="\0`"))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@given(before=words, after=words, summary=st.sampled_from(["plain", "has ```code``` and {braces}\n```\n"]))
def test_the_document_is_found_among_any_words(newline, before, after, summary):
    document = json.dumps(OUTLINE | {"summary": summary}, indent=1)

    reply = f"{before}\n```json\n{document}\n```\n{after}".replace("\n", newline)

    assert read_reply(reply, Outline).summary == summary.strip()
