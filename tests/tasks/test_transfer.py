import codecs
import io
import json
import tracemalloc

import pytest

from tasks import transfer
from tasks.models import Task

MOMENT = "2024-01-15T10:00:00.123Z"
ROWS = [
    {
        "id": key,
        "title": f"Tâche\u2028{key}",
        "status": "pending",
        "createdAt": MOMENT,
        "updatedAt": MOMENT,
        "hours": 0.1,
    }
    for key in "cab"
]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
LISTED = [row | {"blockedBy": []} for row in ROWS]


def export(client):
    return b"".join(client.get("/api/v1/tasks/export").streaming_content)


def send(client, content):
    return client.generic("POST", "/api/v1/tasks/import", content.encode() if isinstance(content, str) else content)


def test_an_export_comes_back_identical_and_only_once(api, ann, add, monkeypatch):
    monkeypatch.setattr(transfer, "BATCH", 2)
    add("later", dependencies=["z"], metadata={"n": [1, 2.5, None, {"big": 2**64 - 1}]}, costUsd=0.1, hitl=False)
    api.post("/tasks/bulk", [{"id": key, "title": key, "status": "pending", "assignee": "ann"} for key in "zyxw"])
    ann.post("/tasks/z/claim")
    saved = export(api)
    Task.objects.all().delete()
    assert send(api, saved).json() == {"inserted": 5, "skipped": 0}
    assert send(api, saved).json() == {"inserted": 0, "skipped": 5}
    assert export(api) == saved
    assert [task["id"] for task in api.get("/tasks?state=blocked").json()["tasks"]] == ["later"]
    assert ann.post("/tasks/z/heartbeat", HTTP_CLAIM_EPOCH="1").status_code == 200


@pytest.mark.parametrize(
    "dress", [str.encode, lambda text: codecs.BOM_UTF8 + f"\n{text}\n\n".replace("\n", "\r\n").encode()]
)
@pytest.mark.parametrize(
    "text",
    [
        LINES,
        LINES.replace("\n", "\n\n").strip(),
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
        json.dumps(ROWS, indent=2),
        json.dumps({"tasks": LISTED, "total": 3, "limit": 50, "offset": 0, "scopeDegraded": False}),
        json.dumps({"tasks": LISTED, "total": 3, "limit": 50}, sort_keys=True, indent=2),
        json.dumps({"tasks": LISTED[:2], "total": 3}) + json.dumps({"tasks": LISTED[2:], "total": 3}),
    ],
    ids=["lines", "blank lines", "indented objects", "array", "list reply", "sorted reply", "two pages"],
)
def test_every_format_gives_the_same_tasks(api, text, dress):
    assert send(api, dress(text)).json() == {"inserted": 3, "skipped": 0}
    assert [{key: task[key] for key in ROWS[0]} for task in api.get("/tasks").json()["tasks"]] == ROWS


@pytest.mark.parametrize("content", [b"", b"\r\n", codecs.BOM_UTF8, b"[]", b'{"tasks": [], "total": 0}'])
def test_an_empty_store_can_be_imported(api, content):
    assert send(api, content).json() == {"inserted": 0, "skipped": 0}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (LINES + '{"id": "d", "title": "t", "status": "someday"}', "Row 4 (id d): status"),
        (LINES + '{"title": "t", "status": "done"}', "Row 4: id"),
        (LINES + '{"id": "d", "title": "a\\u0000", "status": "done"}', "Row 4 (id d): title"),
        (LINES + '{"id": "d", "title": "t", "status": "done", "createdAt": "then"}', "Row 4 (id d): createdAt"),
        (LINES + '{"id": "d", "title": "t", "status": "done", "dependencies": ["d"]}', "d -> d"),
        (LINES + '{"id": "d", "title": "cut o', "Row 4: this is not valid JSON"),
        (LINES + "oops\n" + LINES, "Row 4: this is not valid JSON"),
        (LINES + "7", "Row 4: Expected a JSON object"),
        (json.dumps(ROWS)[:-1], "not valid JSON"),
        (json.dumps({"tasks": ROWS, "total": 70, "limit": 3}), "3 of 70"),
        ('{"tasks": "none"}', "tasks"),
        ('{"error": "Unauthorized"}', "Row 1"),
        ('{"id": "d", "title": "t", "status": "done", "metadata": 1e999}', "Row 1: this is not valid JSON (a number"),
        ('{"metadata": ' + "[" * 5000 + "]" * 5000 + "}", "nested too deep"),
        ("id,title\n", "Row 1: this is not valid JSON"),
        (LINES.encode("utf-16"), "UTF-16"),
        (LINES.encode("latin-1", "replace"), "UTF8"),
    ],
    ids=range(17),
)
def test_a_bad_file_is_named_and_writes_nothing(api, monkeypatch, content, words):
    monkeypatch.setattr(transfer, "BATCH", 2)
    reply = send(api, content)
    assert reply.status_code == 400
    assert words in reply.json()["error"]
    assert not Task.objects.exists()


def test_only_admins_move_tasks(ann):
    assert ann.get("/api/v1/tasks/export").status_code == send(ann, LINES).status_code == 403


@pytest.mark.slow
@pytest.mark.django_db
def test_memory_does_not_grow_with_the_file(monkeypatch):
    monkeypatch.setattr(transfer, "BATCH", 50)

    def peak(rows):
        tasks = (
            ROWS[0] | {"id": f"{rows}-{n}", "dependencies": [f"{rows}-{n - 1}"], "note": "x" * 999} for n in range(rows)
        )
        source = io.BytesIO("\n".join(map(json.dumps, tasks)).encode())
        tracemalloc.start()
        try:
            assert transfer.import_tasks(source, "test") == (rows, 0)
            assert sum(chunk.count(b"\n") for chunk in transfer.export_tasks()) >= rows
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(300) * 1.5 > peak(3000)
