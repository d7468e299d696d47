"""JSON that is too deep or too large is refused at once, and anything else costs no more than its size."""

import io
import json
import tracemalloc
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tasks import json_stream
from tasks.json_stream import JsonStream
from tasks.models import Task
from tendril.core.errors import Invalid
from tendril.core.http import bodies

IMPORT = "/api/v1/tasks/import"
ROW = '{"id": "a", "title": "t", "status": "pending", "metadata": %s}'
TEXT = st.text('"\\[]{},: é\n🌱')
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=10,
)


def arrays(depth):
    return "[" * depth + "]" * depth


def send(client, path, text):
    """The reply, and the most memory that it took."""
    content = text.encode()
    client.generic("POST", path, b"{")  # loads the code
    tracemalloc.start()
    try:
        return client.generic("POST", path, content), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "deep", [arrays(200_000), '{"a":' * 70_000 + "1" + "}" * 70_000, "[" * 400_000], ids=["arrays", "objects", "open"]
)
@pytest.mark.parametrize("place", ["%s", ROW, f"[{ROW}]", f'{{"tasks": [{ROW}]}}', '{"total": %s}', ROW % 1 + ROW])
def test_a_deep_import_is_refused_in_little_memory(api, place, deep):
    reply, memory = send(api, IMPORT, place % deep)
    assert (reply.status_code, reply.json()["code"]) == (400, "TOO_DEEP")
    assert memory < 4 * 2**20
    assert not Task.objects.exists()


@pytest.mark.parametrize("path", ["/tasks", "/tasks/bulk", "/prs/claim", "/tokens", "/api/v1/plans"])
@pytest.mark.parametrize("depth", [bodies.MAX_DEPTH, 1_020, 200_000])
def test_a_deep_body_is_refused_on_every_api(api, path, depth):
    reply = api.generic("POST", path, '[{"id": %s}]'.replace("%s", arrays(depth)))
    assert reply.status_code == 400
    assert "nested over" in reply.json()["detail"] or "depth" in reply.json()["detail"]


def test_a_long_key_is_not_copied_for_each_value_under_it(api):
    metadata = {"k" * 500_000: {str(number): [] for number in range(20_000)}}
    reply, memory = send(api, IMPORT, ROW % json.dumps(metadata))
    assert reply.json()["inserted"] == 1
    assert memory < 40 * 2**20
    assert Task.objects.get().metadata == metadata


@pytest.mark.parametrize("row", [ROW % f'"{"x" * 1000}"', ROW % f'"{"x" * 1000}', "1" * 1001], ids=range(3))
def test_a_row_over_the_limit_is_named(api, monkeypatch, row):
    monkeypatch.setattr(json_stream, "MAX_VALUE_BYTES", 1000)
    reply = api.generic("POST", IMPORT, f"{ROW % 1}\n{row}")
    assert (reply.status_code, reply.json()["error"][:31]) == (413, "Row 2: this is over 1,000 bytes")


@pytest.mark.slow
def test_the_largest_and_deepest_task_of_a_bulk_is_imported_again(api):
    row = json.loads(ROW % arrays(33)) | {"description": "x" * (bodies.MAX_BULK_BYTES - 1000)}
    assert api.post("/tasks/bulk", [row]).status_code == 200
    saved = b"".join(api.get("/api/v1/tasks/export").streaming_content)
    Task.objects.all().delete()
    assert api.generic("POST", IMPORT, saved).json()["inserted"] == 1
    assert Task.objects.filter(description=row["description"]).exists()


def test_a_flood_of_arrays_is_refused_but_brackets_in_text_are_not(api):
    flood = "[" + "[]," * bodies.MAX_CONTAINERS + "[]]"
    reply, memory = send(api, "/tasks/bulk", f"[{ROW % flood}]")
    assert reply.status_code == 413
    assert memory < 10 * len(flood)
    assert api.generic("POST", "/tasks/bulk", f"[{ROW % json.dumps(flood)}]").json()["inserted"] == 1


def test_a_flood_of_unknown_keys_is_refused_as_one_mistake(api):
    reply = api.post("/tasks/bulk", [dict.fromkeys(map(str, range(5000)))])
    assert "at most 1,000 keys" in reply.json()["error"]


@settings(max_examples=200)
@given(values=st.lists(JSON, max_size=4), indent=st.sampled_from([None, 1]), chunk=st.integers(1, 9))
def test_the_stream_reads_the_same_wherever_a_chunk_ends(values, indent, chunk):
    text = json.dumps(values, indent=indent, ensure_ascii=False).encode()
    with patch.object(json_stream, "CHUNK_BYTES", chunk):
        assert list(JsonStream(io.BytesIO(text)).array_values()) == values


@settings(max_examples=500)
@given(text=st.text('[]{}",:\\ 1a', max_size=10).map("[{}]".format))
def test_the_stream_takes_only_json(text):
    stream = JsonStream(io.BytesIO(text.encode()))
    try:
        read = list(stream.array_values())
    except Invalid:
        with pytest.raises(json.JSONDecodeError):
            json.loads(text)
    else:
        assert read == json.JSONDecoder().raw_decode(text)[0]
