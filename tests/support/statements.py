"""Notes in pytest's cache which SQL statements each test runs on SQLite. See tests/fixtures/selection.py.

PYTEST_DONT_REWRITE
"""

import os
import re
import zlib
from functools import lru_cache

import pytest
from django.db import connection

CACHE_KEY = "tendril/sql"
_this_session = {}


def recorded(config):
    """By test, its `statements` and its `seconds`."""
    return config.cache.get(CACHE_KEY, {})


def covering(statements, cost):
    """Few and cheap keys of `statements` whose sets, between them, hold every statement."""
    chosen, left = set(), set().union(*statements.values())
    while left:
        best = max(statements, key=lambda test: len(statements[test] & left) / cost(test))
        chosen.add(best)
        left -= statements[best]
    return chosen


@lru_cache(maxsize=4096)
def shape(sql):
    """A number for the statement, whatever its limits, its savepoint's name and the length of its lists."""
    sql = re.sub(r'%s|\b\d+\b|"s\d+_x\d+"', "?", sql)
    sql = re.sub(r"\?(, \?)+", "?", sql)
    return zlib.crc32(re.sub(r"\(\?\)(, \(\?\))+", "(?)", sql).encode())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    item.statements = set()

    def note(execute, sql, *rest):
        item.statements.add(shape(sql))
        return execute(sql, *rest)

    with connection.execute_wrapper(note):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.when == "call" and report.passed:
        report.statements = sorted(item.statements)  # xdist carries a report's attributes to the main process
    return report


def pytest_runtest_logreport(report):
    if hasattr(report, "statements"):
        _this_session[report.nodeid] = {"statements": report.statements, "seconds": report.duration}


def pytest_sessionfinish(session):
    is_main_process = not hasattr(session.config, "workerinput")
    if is_main_process and hasattr(session.config, "cache") and "TENDRIL_TEST_DATABASE_URL" not in os.environ:
        session.config.cache.set(CACHE_KEY, recorded(session.config) | _this_session)
