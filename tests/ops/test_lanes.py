import itertools
import subprocess
import sys
import threading
from collections import deque
from pathlib import Path

import pytest
from django.db import transaction

from tendril.core.db.leases import LeaseLost
from tendril.core.jobs import lanes, sweeps
from tendril.core.jobs.celery import DEFAULT_QUEUE, app, host_queue
from tendril.core.jobs.outbox import Outbox
from tests.support.servers import environment
from tests.support.waiting import wait_for

names = (f"test-lane-{number}" for number in itertools.count())


@pytest.fixture(autouse=True)
def own_registries(monkeypatch):
    monkeypatch.setattr(lanes, "lanes", [])
    monkeypatch.setattr(sweeps, "_intervals", {})


def make_lane(rows, work, slots=1, **options):
    def work_one():
        try:
            row = rows.popleft()
        except IndexError:
            return False
        work(row)
        return True

    return lanes.Lane(next(names), slots=slots, work_one=work_one, waiting=lambda: len(rows), **options)


@pytest.mark.django_db(transaction=True)
def test_a_wake_up_leaves_only_after_the_commit(wake_ups):
    lane = make_lane(deque(), print)
    with transaction.atomic():
        lane.wake()
        lane.wake("alpha")
        assert wake_ups == []
    with transaction.atomic():
        lane.wake()
        transaction.set_rollback(True)
    assert wake_ups == [(lane.name, DEFAULT_QUEUE), (lane.name, host_queue("alpha"))]


@pytest.mark.django_db(transaction=True)
def test_a_worker_starts_work_that_need_not_be_spread_by_itself_unless_it_is_draining(wake_ups, monkeypatch):
    monkeypatch.setattr(lanes, "working", threading.Event())
    rows, done = deque("a"), []
    lane = make_lane(rows, done.append, spread=False)
    lane.wake()
    assert (done, len(wake_ups)) == ([], 1)  # a web process can only ask
    lanes.working.set()
    lane.wake()
    wait_for(lambda: done == ["a"] and lanes.idle())
    assert len(wake_ups) == 1
    lanes.draining.set()
    lane.wake()
    assert len(wake_ups) == 2


def test_sweeps_fill_the_free_slots_and_leave_nothing_piled_up(wake_ups):
    rows, begun, go_on = deque(range(5)), [], threading.Event()
    lane = make_lane(rows, lambda row: (begun.append(row), go_on.wait(60)), slots=2)
    lane.sweep()
    wait_for(lambda: len(begun) == 2)
    for _ in range(50):
        lane.sweep()
    assert (len(begun), wake_ups) == (2, [])
    assert sum(thread.name.startswith(f"{lane.name}_") for thread in threading.enumerate()) == 2
    go_on.set()
    wait_for(lambda: not rows and lanes.idle())
    assert sorted(begun) == [0, 1, 2, 3, 4]


def test_a_wake_up_just_after_the_last_look_is_not_lost():
    looks = []

    def work_one():
        looks.append(lane.drain() if not looks else "again")  # the wake-up, while the only slot is still taken
        return False

    lane = lanes.Lane(next(names), slots=1, work_one=work_one, waiting=int)
    assert lane.drain()
    assert looks == [False, "again"]


def test_a_busy_worker_passes_a_wake_up_on_but_not_for_ever(wake_ups):
    lane = make_lane(deque([1, 0]), lambda passes: app.tasks[lane.name](passes))
    lane.drain()
    assert wake_ups == [(lane.name, DEFAULT_QUEUE)]


def test_a_draining_worker_finishes_its_row_and_takes_no_other():
    rows = deque("ab")
    make_lane(rows, lambda _: lanes.draining.set()).drain()
    assert list(rows) == ["b"]


@pytest.mark.parametrize("error", [LeaseLost("row"), ValueError("bug")])
def test_a_job_that_fails_frees_its_slot(error, caplog):
    def fail(_):
        raise error

    app.tasks[make_lane(deque("a"), fail).name](0)
    assert lanes.idle()
    assert str(error) in caplog.text


def test_a_failing_or_slow_sweep_holds_up_no_other(caplog):
    stopped, rounds = threading.Event(), []
    sweeps.every(3600)(lambda: stopped.wait(60))
    sweeps.every(0.01)(lambda: 1 / 0)
    sweeps.every(0.01)(lambda: rounds.append(1) or len(rounds) < 5 or stopped.set())
    sweeps.sweep_until(stopped)
    assert len(rounds) == 5
    assert len(caplog.records) == 1


def test_the_embedded_broker_delivers_every_message_whole(settings):
    settings.TENDRIL_REDIS_URL = ""
    received = []

    def send():
        with app.connection_for_write() as broker:
            for number in range(200):
                broker.Producer().publish(number, routing_key="numbers")

    with app.connection_for_read() as broker, broker.SimpleQueue("numbers", no_ack=True) as queue:
        senders = [threading.Thread(target=send) for _ in range(3)]
        for sender in senders:
            sender.start()
        while len(received) < 600:
            received.append(queue.get(timeout=60).payload)
    assert sorted(received) == sorted([*range(200)] * 3)


def test_wake_ups_neither_wait_for_a_frozen_broker_nor_pile_up(settings, redis_server, caplog):
    settings.TENDRIL_REDIS_URL = redis_server.url
    outbox = Outbox()
    redis_server.freeze()
    for _ in range(1000):
        outbox.put("runs", DEFAULT_QUEUE, 0, at_most=4)
    assert not caplog.records  # no attempt has even timed out yet
    redis_server.thaw()
    outbox.put("runs", "last", 0, at_most=4)
    wait_for(lambda: redis_server.client.llen("tendril:last"))
    assert 4 <= redis_server.client.llen(f"tendril:{DEFAULT_QUEUE}") <= 8

    redis_server.restart()
    outbox.put("runs", "after", 0, at_most=4)
    wait_for(lambda: redis_server.client.llen("tendril:after"))


@pytest.mark.slow
@pytest.mark.parametrize("broker", ["embedded", "redis"])
def test_a_wake_up_starts_a_job_in_a_real_worker(broker, request, settings, home, cleanup):
    server = request.getfixturevalue("redis_server") if broker == "redis" else None
    settings.TENDRIL_REDIS_URL = server.url if server else ""
    env = environment(home, {"TENDRIL_REDIS_URL": settings.TENDRIL_REDIS_URL})
    output = home / "output"
    with output.open("w") as file:
        worker = subprocess.Popen([sys.executable, Path(__file__).with_name("woken_worker.py")], env=env, stdout=file)
    cleanup.callback(worker.wait)
    cleanup.callback(worker.kill)
    outbox = Outbox()

    def wakes(queue):
        before = output.read_text()
        outbox.put("probe", queue, 0, at_most=1)
        return wait_for(lambda: output.read_text() != before)

    assert wakes(DEFAULT_QUEUE)
    assert wakes(host_queue((home / "host").read_text().strip()))
    if server:
        server.flush()
        assert wakes(DEFAULT_QUEUE)
        server.restart()
        assert wakes(DEFAULT_QUEUE)
