"""On PostgreSQL, compiled statements travel together, and yet behave as if each had been sent at once."""

from contextlib import suppress

import psycopg
import pytest
from django.db import DataError, IntegrityError, NotSupportedError, connection, transaction
from django.db.transaction import TransactionManagementError

from tasks.models import Dependency, Task
from tendril.core.db import connections, pipeline, sql, transactions

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(connection.vendor != "postgresql", reason="only PostgreSQL has round trips"),
]
TITLE = sql.Query(Task.objects.filter(pk=sql.Param("id")).values_list("title"))
PREPARED = sql.Statement("SELECT count(*) FROM pg_prepared_statements")


def insert(task_id, title="t"):
    sql.insert([sql.build(Task, id=task_id, title=title)])


def write(*steps):
    return transactions.writes(lambda: [step() for step in steps])()


def stored():
    return set(Task.objects.values_list("id", flat=True))


@pytest.mark.parametrize(
    ("method", "path", "body", "trips"),
    [
        ("post", "/tasks", {"title": "t", "status": "pending", "repo": "acme/shop"}, 2),
        ("post", "/tasks/claim-next", None, 3),
        ("post", "/tasks/held/heartbeat", None, 3),
        ("patch", "/tasks/held", {"note": "n"}, 3),
    ],
)
def test_a_write_takes_few_round_trips_with_its_tokens(method, path, body, trips, add, ann, monkeypatch):
    add("held")
    add("free")
    ann.post("/tasks/held/claim")
    sent, exchange = [], pipeline.Pipeline._exchange
    monkeypatch.setattr(
        pipeline.Pipeline, "_exchange", lambda own, commands: sent.append(commands) or exchange(own, commands)
    )
    assert getattr(ann, method)(path, body).status_code in (200, 201)
    assert len(sent) == trips
    assert sent[-1][-1][0] == "COMMIT"


def test_later_reads_see_the_statements_that_wait():
    many = [sql.build(Task, id=f"many-{n}", title="t") for n in range(sql.MANY_ROWS)]
    seen = write(lambda: insert("a"), stored, lambda: insert("b", "B"), lambda: TITLE.first(id="b"))
    assert seen[1::2] == [{"a"}, ("B",)]
    write(lambda: insert("c"), lambda: sql.insert(many))
    assert len(stored()) == 3 + sql.MANY_ROWS


def orphan():
    sql.insert([sql.build(Dependency, task_id="missing", needs_id="a")])  # its key is checked at the commit


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (lambda: insert("a"), IntegrityError),
        (orphan, IntegrityError),
        (lambda: insert("b", "\0"), DataError),
        (lambda: 1 / 0, ZeroDivisionError),
    ],
)
def test_a_failure_undoes_the_whole_write_and_spares_the_next(fault, error):
    heard = []
    with pytest.raises(error):
        write(lambda: insert("a"), lambda: transaction.on_commit(lambda: heard.append("a")), fault)
    write(lambda: insert("next"))
    assert (stored(), heard) == ({"next"}, [])


def test_a_write_commits_nothing_of_its_callers_transaction_or_of_one_marked_to_be_undone():
    with transaction.atomic():
        write(lambda: insert("a"))
        transaction.set_rollback(True)
    write(lambda: insert("b"), lambda: transaction.set_rollback(True))
    assert stored() == set()


@pytest.mark.parametrize("block", [transaction.atomic, transactions.writes])
def test_an_inner_block_fails_alone(block):
    def clash():
        with pytest.raises(IntegrityError):
            block(lambda: (insert("inner"), insert("a")))()

    write(lambda: insert("a"), clash, lambda: insert("b"))
    assert stored() == {"a", "b"}


def test_a_swallowed_error_is_not_taken_for_success():
    def swallow():
        with pytest.raises(IntegrityError):
            stored()

    with pytest.raises(TransactionManagementError):
        write(lambda: insert("a"), lambda: insert("a"), swallow)
    assert stored() == set()


@pytest.mark.parametrize("text", ["\0", "\udce9"], ids=ascii)
@pytest.mark.parametrize("use", [lambda text: TITLE.first(id=text), insert], ids=["read", "write"])
def test_a_value_that_cannot_be_sent_fails_at_once_and_alone(use, text):
    def refused():
        with pytest.raises((DataError, UnicodeEncodeError)):
            use(text)

    write(lambda: insert("a"), refused, lambda: insert("b"))
    assert stored() == {"a", "b"}


@pytest.fixture
def new_connection():
    connection.close()
    yield
    connection.close()


def test_nothing_is_left_on_the_server_behind_a_pooler(new_connection, monkeypatch):
    monkeypatch.setattr(psycopg.ConnectionInfo, "backend_pid", 0)  # PgBouncer makes one up
    assert write(lambda: insert("a"), lambda: TITLE.first(id="a"))[1] == ("t",)
    assert PREPARED.rows() == [(0,)]


def test_the_statements_that_psycopg_prepares_are_left_alone(new_connection, monkeypatch):
    options = {"prepare_threshold": 0, "server_side_binding": True}
    monkeypatch.setitem(connection.settings_dict, "OPTIONS", connection.settings_dict["OPTIONS"] | options)
    with pytest.raises(ZeroDivisionError):  # at a rollback, psycopg drops every prepared statement
        write(lambda: insert("a"), stored, lambda: 1 / 0)
    write(lambda: insert("b"))
    assert stored() == {"b"}


def test_a_migration_that_changes_a_column_fails_one_call_at_most(new_connection):
    read = sql.Statement("SELECT name FROM changing")
    with connection.cursor() as cursor:
        cursor.execute("CREATE TEMPORARY TABLE changing AS SELECT 'a'::varchar(1) AS name")
        read.rows()
        cursor.execute("ALTER TABLE changing ALTER name TYPE text")
    with suppress(NotSupportedError):
        read.rows()
    assert read.rows() == [("a",)]


def test_values_larger_than_the_sockets_buffers_go_both_ways():
    title = "é" * 5_000_000
    assert write(lambda: insert("a", title), lambda: TITLE.first(id="a"))[1] == (title,)


def test_a_connection_keeps_a_bounded_number_of_statements(monkeypatch):
    monkeypatch.setattr(pipeline, "MOST_PREPARED", 5)
    for number in [*range(20), *range(20)]:
        assert sql.Statement("SELECT %s", [number]).rows() == [(number,)]
    assert 0 < PREPARED.rows()[0][0] <= 6


def test_a_connection_that_is_cut_is_an_outage_and_loses_the_whole_write(postgres_url):
    def cut():
        with psycopg.connect(postgres_url) as other:
            other.execute("SELECT pg_terminate_backend(%s, 60000)", [connection.connection.info.backend_pid])

    with pytest.raises(Exception, match="connection") as failure:
        write(lambda: insert("a"), stored, lambda: insert("b"), cut)
    assert connections.is_outage(failure.value)
    write(lambda: insert("next"))
    assert stored() == {"next"}
