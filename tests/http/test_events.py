import psycopg
import pytest

from tendril.core import events

EVENTS = "/api/v1/events"


@pytest.fixture
def history(db):
    for subject_type in ("plan", "task", "worktree", "plan"):
        events.record(subject_type, f"{subject_type}-1", "created", "ada", note="first")


def test_a_follower_sees_each_event_once(api, history):
    seen, cursor = [], 0
    while page := api.get(EVENTS, {"after": cursor, "limit": 3, "actor": "ada"}).json():
        seen, cursor = seen + page, page[-1]["id"]
    assert [event["subject_type"] for event in seen] == ["plan", "task", "worktree", "plan"]
    assert (seen[0]["action"], seen[0]["detail"], seen[0]["at"][-1]) == ("created", {"note": "first"}, "Z")
    assert len(api.get(EVENTS, {"subject_id": "plan-1"}).json()) == 2
    assert api.get(EVENTS, {"after": "yesterday"}).status_code == 400


def test_callers_see_only_what_their_token_may(api_for, history):
    def kinds(**powers):
        return {event["subject_type"] for event in api_for(**powers).get(EVENTS).json()}

    assert kinds() == {"plan", "task", "worktree", "token"}
    assert kinds(scopes=["plans:read"]) == {"plan"}
    assert kinds(agent_id="a", scopes=["worktrees:read", "plans:write"]) == {"worktree"}
    assert api_for(agent_id="a").get(EVENTS).status_code == 403


def test_the_cursor_does_not_pass_a_late_commit(start_serve, shared_env):
    client = start_serve().client
    insert = """INSERT INTO core_event (at, actor, subject_type, subject_id, action, detail)
                VALUES (now(), 'ada', 'plan', '1', %s, '{}')"""
    url = shared_env["TENDRIL_DATABASE_URL"]
    with psycopg.connect(url) as slow, psycopg.connect(url, autocommit=True) as quick:
        quick.execute(insert, ["before"])
        slow.execute(insert, ["slow"])
        quick.execute(insert, ["quick"])
        assert [event["action"] for event in client.get(f"{EVENTS}?actor=ada").json()] == ["before"]
    assert [event["action"] for event in client.get(f"{EVENTS}?actor=ada").json()] == ["before", "slow", "quick"]
