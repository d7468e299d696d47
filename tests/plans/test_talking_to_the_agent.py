"""What people and a scripted agent tell each other: notes, comments on a running plan, and plain questions."""

import pytest

from plans import jobs
from plans.models import Turn
from tests.support.waiting import wait_for


def test_a_tasks_notes_and_the_projects_instructions_reach_the_agent(make_factory, provider):
    factory = make_factory('echo "$TENDRIL_EFFORT" > effort; echo 42 > answer', top='instructions = "Spell it colour."')
    task = {"id": "a", "title": "Answer", "status": "pending", "assignee": "tendril"}
    factory.api.post("/tasks", task | {"effortLevel": "high", "issue": "acme/shop#7", "note": "Mind the cache."})
    jobs.dispatch.drain()

    plan = factory.work(factory.api.get("/api/v1/plans").json()[0])

    assert factory.repo.show(plan["branch"], "effort") == "high"
    assert all(words in provider.turns[0].prompt for words in ("Spell it colour.", "acme/shop#7", "Mind the cache."))


def test_the_agents_settings_are_read_from_the_base(make_factory, provider):
    factory = make_factory("echo $((40 + TENDRIL_ATTEMPT)) | tee local > answer", top='copy = ["local"]')
    (factory.repo.path / "local").write_text("mine")

    factory.run()

    assert [provider.turns[1].read_base(path) for path in ("answer", "local", "absent")] == [b"0\n", b"mine", b""]


def test_a_comment_reaches_the_agent_at_work(make_factory):
    agent = "if grep -q 'Make it 42'; then echo 42 > answer; else echo half > notes; echo started; sleep 600; fi"
    factory = make_factory(agent, top="attempts = 1")
    plan, worker = factory.start(), factory.in_background()
    wait_for(lambda: "started" in factory.get(plan)["logs"])

    factory.post(plan, "annotations", {"text": "Make it 42."}, status=201)
    worker.join()

    plan = factory.get(plan)
    assert (plan["state"], plan["attempts"], plan["open_comments"]) == ("Completed", 1, 0), plan["logs"]
    assert factory.repo.show(plan["branch"], "notes") == "half"


def test_a_comment_during_the_gates_stops_them_and_uses_no_attempt(make_factory):
    agent = "if grep -q 'Make it 42'; then echo 42 > answer; else echo 1 > answer; fi"
    factory = make_factory(agent, gate="grep -qx 42 answer || sleep 600", top="attempts = 1")
    plan, worker = factory.start(), factory.in_background()
    wait_for(lambda: factory.get(plan)["phase"] == "gates")

    factory.post(plan, "annotations", {"text": "Make it 42."}, status=201)
    worker.join()

    plan = factory.get(plan)
    assert (plan["state"], plan["attempts"], plan["open_comments"]) == ("Completed", 1, 0), plan["logs"]
    assert list(Turn.objects.values_list("attempt", flat=True)) == [1, 1]


@pytest.mark.parametrize(
    ("words", "waiting"), [("Which number do you want?", "QUESTION"), ("Tell me the number.", "FAILURE")]
)
def test_last_words_without_a_change_are_quoted_and_can_be_answered(make_factory, provider, words, waiting):
    factory = make_factory(f"if grep -q 'The answer: 42'; then echo 42 > answer; else echo '{words}'; fi")

    stopped = factory.run()
    assert (stopped["failure"]["code"], stopped["waiting"]["code"]) == ("NO_CHANGES", waiting)
    assert words in stopped["failure"]["detail"]

    assert factory.then(stopped, "answer", {"text": "42"})["state"] == "Completed"
    assert f"You asked: {words}\nThe answer: 42" in provider.turns[1].prompt
