"""Writers that share a commit keep their own outcomes."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import IntegrityError, OperationalError, connection, transaction

from tasks.models import Dependency, Task
from tendril.core import events
from tendril.core.db import sql, transactions
from tests.support.waiting import wait_for

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(connection.vendor != "sqlite", reason="only SQLite's writers share commits"),
]


@transactions.writes
def add(task_id, then=lambda: None):
    Task.objects.create(id=task_id, title="t")
    then()
    return task_id


def stored():
    return set(Task.objects.values_list("id", flat=True))


def together(*calls):
    """Hold the writer until all the calls wait, so that they form one batch. Return their futures."""
    holding, release = threading.Event(), threading.Event()
    with ThreadPoolExecutor(len(calls) + 1) as pool:
        pool.submit(transactions.writes(lambda: holding.set() or release.wait(60)))
        holding.wait(60)
        futures = []
        for call in calls:
            futures.append(pool.submit(call))
            wait_for(lambda: transactions._writer._waiting.qsize() == len(futures))
        release.set()
    return futures


def test_one_failure_undoes_only_its_own_write():
    heard = []

    def announce(name):
        transaction.on_commit(lambda: heard.append((name, threading.current_thread().name != "writer")))

    good, clash, late = together(
        lambda: add("a", lambda: announce("a")),
        lambda: add("b", lambda: (announce("b"), Task.objects.create(id="a"))),
        lambda: add("c"),
    )
    assert (good.result(), late.result()) == ("a", "c")
    assert isinstance(clash.exception(), IntegrityError)
    assert stored() == {"a", "c"}
    assert heard == [("a", True)]


def test_nobody_is_told_of_success_when_the_commit_fails():
    orphan = sql.build(Dependency, task_id="missing", needs_id="a")  # its foreign key is checked at the commit
    futures = together(lambda: add("a"), lambda: add("b", lambda: sql.insert([orphan])))
    assert all(isinstance(future.exception(), IntegrityError) for future in futures)
    assert stored() == set()
    assert add("c") == "c"


def test_a_write_that_was_given_up_on_never_happens(monkeypatch):
    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        monkeypatch.setattr(transactions, "PATIENCE_SECONDS", 0.05)
        assert isinstance(pool.submit(add, "late").exception(), OperationalError)
        monkeypatch.undo()
    add("next")
    assert stored() == {"next"}


def test_a_write_joins_its_callers_transaction():
    with transaction.atomic():
        add("a")
        transaction.set_rollback(True)
    assert stored() == set()


def test_a_failing_subscriber_does_not_fail_a_committed_write(api, monkeypatch, caplog):
    monkeypatch.setitem(events._subscribers, "task", [(lambda event: 1 / 0, False)])
    assert api.post("/tasks", {"id": "a", "title": "t", "status": "pending"}).status_code == 201
    assert stored() == {"a"}
    assert "ZeroDivisionError" in caplog.text
