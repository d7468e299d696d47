"""A loud run's log: all of it is kept, up to its limits, and no transaction holds much of it."""

import random
from contextlib import suppress
from itertools import count

import pytest
from django.db import OperationalError, connection

from plans import logs
from plans.models import LogLine, Run
from tendril.core.db import leases


@pytest.fixture
def lease(make_factory):
    make_factory().start()
    with leases.take(Run.objects.due()) as lease:
        yield lease


def stored():
    return [(row.kind, line) for row in LogLine.objects.all() for line in row.text.split("\n")]


def is_insert(sql):
    return sql.startswith('INSERT INTO "plans_logline"')


def test_a_flood_takes_few_rows_and_a_calm_agents_steps_one_each(lease):
    log, lines = logs.RunLog(lease), [("text", str(number)) for number in range(5003)]
    for batch in (lines[:3], lines[3:]):
        for line in batch:
            log.write(*line)
        log.flush()
    assert stored() == lines
    assert LogLine.objects.count() == 3 + 2


@pytest.mark.parametrize(("steps", "size"), [(500, 1), (120, 10_000)])
def test_no_transaction_stores_much(lease, steps, size):
    log, inserted = logs.RunLog(lease), []

    def note(execute, sql, params, *rest):
        if is_insert(sql):
            inserted[-1] += [value for value in params if value == "x" * size]
        elif sql.startswith("UPDATE"):  # each transaction begins by renewing the lease
            inserted.append([])
        return execute(sql, params, *rest)

    for _ in range(steps):
        log.write("tool", "x" * size)
    with connection.execute_wrapper(note):
        log.flush()
    assert sum(map(len, inserted)) == steps
    assert max(map(len, inserted)) <= min(logs.WRITTEN_ROWS, logs.WRITTEN_BYTES / size + 1)


@pytest.mark.parametrize("seed", range(4))
def test_the_start_and_the_end_are_kept_in_order_through_outages_and_a_new_worker(lease, monkeypatch, seed):
    for name, value in {"START_BYTES": 1000, "END_BYTES": 500, "LINE_CHARS": 50, "WRITTEN_ROWS": 7}.items():
        monkeypatch.setattr(logs, name, value)
    chance, numbers, written = random.Random(seed), count(1000), []

    def now_and_then_down(execute, sql, *rest):
        if is_insert(sql) and chance.random() < 0.2:
            raise OperationalError
        return execute(sql, *rest)

    for _worker in range(2):
        log = logs.RunLog(lease)
        for _flush in range(6):
            for _line in range(chance.choice([5, 90, 250])):
                written.append((chance.choice(["text", "text", "output", "tool"]), str(next(numbers))))
                log.write(*written[-1])
            with connection.execute_wrapper(now_and_then_down), suppress(OperationalError):
                log.flush()
        log.flush()

    lines = stored()
    cut = lines.index(("tendril", logs.CUT))
    start, end = lines[:cut], lines[cut + 1 :]
    assert start == written[:200]  # each takes five bytes
    assert end == written[-len(end) :]
    assert 90 <= len(end) <= 100  # whole rows are dropped


@pytest.mark.slow
def test_a_secret_is_masked_throughout_a_flood(make_factory):
    factory, secret = make_factory(), "kV8d2Lq9Xw4Zp7Rt"
    factory.configure('echo 42 > answer; seq 3000 | sed "s/$/ $(cat .env)/"', top='copy = [".env"]')
    factory.repo.write({".env": f"API_KEY={secret}"})
    assert factory.run()["state"] == "Completed"
    assert [line for kind, line in stored() if kind == "text"] == [f"{n} API_KEY=[masked]" for n in range(1, 3001)]
