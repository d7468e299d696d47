"""SQLite's writers wait in line."""

import errno
import fcntl
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from django.db import IntegrityError, OperationalError, connection, transaction
from django.utils import timezone

from tendril.core.db import sql
from tendril.core.db.sqlite.turns import Turn
from tendril.core.models import Worker
from tests.support.waiting import wait_for


@pytest.fixture
def is_taken(transactional_db):
    if connection.vendor != "sqlite":
        pytest.skip("PostgreSQL has no lock for the whole database")

    def look():
        with Path(f"{connection.settings_dict['NAME']}-turn").open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    return look


def by_orm(row):
    row.save(force_insert=True)


def add_worker(save=by_orm):
    save(Worker(name="only", host="here", slots=1, seen_at=timezone.now()))


def test_a_turn_lasts_as_long_as_its_transaction_however_that_ends(is_taken):
    with transaction.atomic():
        add_worker()
        assert is_taken()
        transaction.on_commit(lambda: afterwards.append(is_taken()))
        afterwards = []
    with pytest.raises(IntegrityError), transaction.atomic():
        add_worker()
    afterwards.append(is_taken())
    with pytest.raises(IntegrityError):
        add_worker()
    afterwards.append(is_taken())
    with transaction.atomic():
        connection.close()
    assert [*afterwards, is_taken()] == [False] * 4


@pytest.mark.parametrize("save", [by_orm, lambda row: sql.insert([row])], ids=["orm", "compiled"])
def test_a_write_outside_a_transaction_waits_too_and_a_read_does_not(save, is_taken, monkeypatch):
    monkeypatch.setitem(connection.settings_dict["OPTIONS"], "timeout", 0.05)
    of_another_process = Turn(connection.settings_dict["NAME"])
    of_another_process.take(1)
    for _ in range(2):  # first it waits for the file, and then for the thread that still does
        with pytest.raises(OperationalError, match="database is locked"):
            add_worker(save)
    assert not Worker.objects.exists()

    of_another_process.give_back()
    monkeypatch.undo()
    add_worker(save)
    assert (Worker.objects.count(), is_taken()) == (1, False)


def test_only_one_has_the_turn(tmp_path):
    turns, inside, most = [Turn(f"{tmp_path}/db") for _ in range(2)], [], []

    def write(turn):
        for _ in range(200):
            turn.take(60)
            inside.append(turn)
            (tmp_path / "db").touch()  # which lets other threads run
            most.append(len(inside))
            inside.pop()
            turn.give_back()

    for turn in turns * 3:
        threading.Thread(target=write, args=[turn]).start()
    wait_for(lambda: len(most) == 1200)
    assert set(most) == {1}


def test_a_lock_that_fails_once_does_not_keep_the_turn(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    turn = Turn(f"{tmp_path}/db")
    with monkeypatch.context() as patch, pytest.raises(OperationalError, match="No locks available"):
        patch.setattr(fcntl, "flock", refuse)
        turn.take(1)
    turn.take(0)
    turn.give_back()


def test_a_process_that_gave_up_waiting_can_exit(tmp_path):
    waiter = "import sys; from tendril.core.db.sqlite.turns import Turn; Turn(sys.argv[1]).take(0)"
    frozen = Turn(f"{tmp_path}/db")
    frozen.take(1)
    ended = subprocess.run([sys.executable, "-c", waiter, tmp_path / "db"], capture_output=True, text=True, timeout=30)
    frozen.give_back()
    assert "database is locked" in ended.stderr
