"""Compiled statements read and write what the ORM does."""

from datetime import UTC, datetime, timedelta, timezone

import pytest
from django.db import connection
from django.forms import model_to_dict

from tasks.models import Task
from tendril.core.db import sql

pytestmark = pytest.mark.django_db
TIMES = [datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 6, 1, 1, 2, 3, 4000, timezone(timedelta(hours=9)))]


def state(task):
    return model_to_dict(task) | {"heard_at": task.heard_at, "waiting_reason": task.waiting_reason}


@pytest.mark.parametrize("many_rows", [1, 1000])
@pytest.mark.parametrize("time", TIMES)
def test_rows_are_the_same_either_way(time, many_rows, monkeypatch):
    monkeypatch.setattr(sql, "MANY_ROWS", many_rows)
    fields = {"title": "50% 's\t\\N\n", "hitl": False, "hours": 0.5, "metadata": {"a": [None, "é"]}, "heard_at": time}
    Task.objects.create(id="orm", **fields)
    sql.insert([sql.build(Task, id="compiled", **fields)])
    at_that_time = sql.Query(Task.objects.filter(heard_at=sql.Param("time"), title__contains="%").order_by("id"))
    expected = [state(Task(id=key, **fields)) for key in ("compiled", "orm")]
    assert [state(task) for task in Task.objects.filter(heard_at=time).order_by("id")] == expected
    assert [state(task) for task in at_that_time.all(time=time)] == expected
    assert at_that_time.count(time=time + timedelta(microseconds=1)) == 0


@pytest.mark.parametrize("value", [["caf\udce9"], {"\ud83c": "\0"}, {1: 2}, 2**70], ids=ascii)
def test_json_that_the_orm_takes_goes_both_ways(value):
    if connection.vendor == "postgresql" and "\\u" in ascii(value):
        pytest.skip("PostgreSQL stores no such text")
    Task.objects.create(id="orm", title="t", metadata=value)
    sql.insert([sql.build(Task, id="compiled", title="t", metadata=value)])
    expected = [Task.objects.get(id="orm").metadata] * 2
    assert [task.metadata for task in sql.Query(Task.objects.all()).all()] == expected


def test_a_list_of_any_length_is_one_statement():
    ids = ["plain", "it's", '"quoted", {too}', "back\\slash", "%s", "NULL"]
    sql.insert([sql.build(Task, id=key, title="t") for key in ids])
    query = sql.Query(Task.objects.filter(sql.AnyOf("id", "ids")).values_list("id"))
    for size in range(len(ids) + 1):
        assert {key for (key,) in query.all(ids=ids[:size])} == set(ids[:size])


@pytest.mark.parametrize(
    "one_more",
    [
        lambda task: sql.Query(Task.objects.all()).first(),
        lambda task: sql.Query(Task.objects.all()).count(),
        lambda task: sql.insert([sql.build(Task, id="second", title="t")]),
        lambda task: sql.update(task, ["title"]),
    ],
    ids=["select", "count", "insert", "update"],
)
def test_one_more_compiled_statement_breaks_a_query_budget(one_more, django_assert_max_num_queries):
    with pytest.raises(pytest.fail.Exception, match="but 2 were done"), django_assert_max_num_queries(1):
        one_more(Task.objects.create(id="first", title="t"))
