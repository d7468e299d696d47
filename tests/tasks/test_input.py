import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tasks import bodies, pr_bodies, wire
from tasks.models import Task

TASK = {"title": "t", "status": "pending"}
SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(allow_nan=False, allow_infinity=False)
JSON = st.recursive(
    SCALARS | st.text(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=4
)
shared_fixtures = settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])


def nested(depth):
    return [nested(depth - 1)] if depth else 1


@shared_fixtures
@given(key=st.sampled_from([key for key in wire.task.fields if key not in bodies._IGNORED]), value=JSON)
def test_any_value_is_stored_as_sent_or_refused_by_name(api, key, value):
    Task.objects.all().delete()
    reply = api.post("/tasks", TASK | {key: value})
    stored = api.get("/tasks").json()["tasks"]
    if reply.status_code == 201:
        assert stored[0][key] == reply.json()[key]
        assert stored[0][key] == (float(value) if isinstance(stored[0][key], float) else value)
    else:
        assert (reply.status_code, stored) == (400, [])
        assert key in reply.json()["error"]


@pytest.mark.slow
@shared_fixtures
@given(key=st.sampled_from([*pr_bodies.WRITABLE, "prNumber", "repo", "claimedBy", "maxConcurrent"]), value=JSON)
def test_no_value_breaks_a_pr_call(api, key, value):
    claim = {"repo": "a/b", "prNumber": 1, "commitSha": "aaa", "claimedBy": "ann"}
    api.post("/prs/claim", claim)
    path = f"/prs/{api.get('/prs?limit=1').json()['prs'][0]['id']}"
    assert api.patch(path, {key: value}).status_code in (200, 400)
    assert api.post("/prs/claim", claim | {key: value}).status_code in (200, 201, 400, 409)
    assert api.post("/prs/claim-next", {"agentId": "bob", key: value}).status_code in (200, 204, 400)


@shared_fixtures
@given(
    path=st.sampled_from(["/tasks", "/prs"]),
    key=st.sampled_from(
        [
            "limit",
            "offset",
            "pr",
            "prNumber",
            "hitl",
            "ready",
            "state",
            "status",
            "updatedSince",
            "org",
            "repo",
            "session",
            "sort",
        ]
    ),
    value=st.text() | st.integers().map(str) | st.sampled_from(["0001-01-01T00:00+23:00", "9999-12-31", "%", "true"]),
)
def test_any_query_is_answered_or_refused_by_name(api, path, key, value):
    reply = api.get(path, {key: value})
    assert reply.status_code == 200 or (reply.status_code == 400 and key in reply.json()["error"])


@pytest.mark.parametrize(
    ("key", "allowed", "refused"),
    [
        ("id", "é ?%#" * 51, "x" * 256),
        ("id", "Bulk", "bulk"),
        ("id", "claim", "claim-next"),
        ("id", "a.b", "a/b"),
        ("title", " ", ""),
        ("branch", "🌱" * 500, "x" * 501),
        ("pr", 2**31 - 1, 2**31),
        ("pr", 7, True),
        ("inputTokens", 2**53 - 1, 2**53),
        ("note", "a\tb", "a\0b"),
        ("heartbeatAt", "2026-01-01T00:00:00+02:00", "yesterday"),
        ("metadata", nested(32), nested(33)),
        ("dependencies", [f"T{n}" for n in range(1000)], ["T"] * 1001),
    ],
    ids=lambda value: str(value)[:12],
)
def test_limits(api, key, allowed, refused):
    assert api.post("/tasks", TASK | {key: allowed}).json()[key] == allowed
    reply = api.post("/tasks/bulk", [TASK, TASK | {key: refused}])
    assert reply.status_code == 400
    assert key in reply.json()["error"]
    assert reply.json()["error"].startswith(("Row 1", "[1]"))
    assert Task.objects.count() == 1


def test_too_many_rows_are_refused(api):
    assert "10000 rows" in api.post("/tasks/bulk", [TASK] * 10_001).json()["error"]
    assert api.get("/tasks?limit=999999").json()["limit"] == 10_000


def test_a_task_that_was_read_can_be_sent_back(api, add):
    add("a", dependencies=["b"])
    task = api.get("/tasks/a").json()
    assert api.patch("/tasks/a", task | {"createdAt": "2020-01-01T00:00:00Z"}).json()["createdAt"] == task["createdAt"]
    assert "id" in api.patch("/tasks/a", task | {"id": "c"}).json()["error"]


def test_an_id_repeated_in_a_bulk_is_skipped(api):
    rows = [TASK | {"id": "a"}, TASK | {"id": "a", "dependencies": ["a"]}]
    assert api.post("/tasks/bulk", rows).json() == {"inserted": 1, "updated": 0, "skipped": ["a"]}


def test_an_unreadable_epoch_is_named(api, add):
    add("a")
    assert "Claim-Epoch" in api.post("/tasks/a/complete", HTTP_CLAIM_EPOCH="soon").json()["error"]
    assert Task.objects.get().status == "pending"
