import fcntl
import subprocess
import sys

import pytest

from tendril.core.auth import tokens
from tendril.core.http import counters, limits

THREE = "3/9999d"  # no window ends during a test


def test_each_credential_has_its_own_count(web_for, settings):
    settings.TENDRIL_RATE_LIMIT = THREE
    client = web_for()
    replies = [client.get(path) for path in ("/queue", "/api/v1/nothing", "/api/v1/things", "/queue")]
    assert [reply.status_code for reply in replies] == [200, 404, 200, 429]
    assert [reply.headers["RateLimit-Remaining"] for reply in replies] == ["2", "1", "0", "0"]
    assert replies[3].headers["Retry-After"] == replies[3].headers["RateLimit-Reset"]
    assert replies[3].json()["code"] == "RATE_LIMITED"
    assert web_for().get("/queue").status_code == 200


def test_strangers_share_a_count_that_holds_up_nobody_else(web, bearing, settings):
    settings.TENDRIL_RATE_LIMIT = THREE
    assert [bearing(f"wrong-{n}").get("/queue").status_code for n in range(4)] == [401, 401, 401, 429]
    assert bearing().get("/health").status_code == 200
    assert web.get("/queue").status_code == 200


def test_heartbeats_are_neither_counted_nor_refused(web, settings):
    settings.TENDRIL_RATE_LIMIT = THREE
    assert {web.post("/queue").headers["RateLimit-Remaining"] for _ in range(5)} == {"3"}
    assert [web.get("/queue").status_code for _ in range(4)][-1] == 429
    assert web.post("/queue").status_code == 200


def test_a_caller_who_waits_as_told_gets_in(web, settings, monkeypatch):
    settings.TENDRIL_RATE_LIMIT, now = "1/m", 1_800_000_000.5
    monkeypatch.setattr("time.time", lambda: now)
    web.get("/queue")
    now += int(web.get("/queue").headers["Retry-After"]) - 1
    assert web.get("/queue").headers["Retry-After"] == "1"
    now += 1
    assert web.get("/queue").status_code == 200


def test_only_the_operators_proxy_is_believed(rf, settings):
    request = rf.get("/", HTTP_X_FORWARDED_FOR="192.0.2.1, 192.0.2.2")
    assert limits.address(request) == "127.0.0.1"
    settings.SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    assert limits.address(request) == "192.0.2.2"


def test_an_address_cannot_use_up_a_credentials_count(bearing, settings):
    settings.TENDRIL_RATE_LIMIT, settings.SECURE_PROXY_SSL_HEADER = THREE, ("HTTP_X_FORWARDED_PROTO", "https")
    token, raw = tokens.mint(actor="ada")
    bearing().get("/queue", headers={"X-Forwarded-For": token.pk})
    assert bearing(raw).get("/queue").headers["RateLimit-Remaining"] == "2"


RACER = """
import pathlib, sys
from concurrent.futures import ThreadPoolExecutor
from tendril.core.http.counters import FileCounters
table = FileCounters(pathlib.Path(sys.argv[1]))
table.PATIENCE_SECONDS = 120
sys.stdin.read()
with ThreadPoolExecutor(3) as pool:
    for counts in pool.map(lambda _: [table.count("key", 1, 600) for _ in range(5000)], range(3)):
        print(*counts)
"""


def test_racing_processes_and_threads_each_get_a_number_of_their_own(tmp_path):
    command = [sys.executable, "-c", RACER, tmp_path / "table"]
    racers = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(3)]
    for racer in racers:
        racer.stdin.close()
    numbers = [int(number) for racer in racers for number in racer.stdout.read().split()]
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    assert sorted(numbers) == list(range(1, 45_001))


def test_thousands_of_keys_keep_their_counts_and_expire(tmp_path, monkeypatch):
    table, now = counters.FileCounters(tmp_path / "table"), 1_800_000_000
    monkeypatch.setattr("time.time", lambda: now)
    for window in range(5):
        for expected in (1, 2):
            assert {table.count(f"{window}-{key}", 1, 65) for key in range(5000)} == {expected}
        now += 65
    assert table.count("4-0", 0, 65) == 0


def test_a_frozen_process_does_not_stop_the_others(tmp_path):
    table = counters.FileCounters(tmp_path / "table")
    with (tmp_path / "table").open() as frozen:
        fcntl.flock(frozen, fcntl.LOCK_EX)
        assert table.count("key", 1, 60) == 1


@pytest.mark.parametrize("outage", ["stop", "freeze"])
def test_redis_counts_for_all_hosts_and_may_go_away(web, settings, redis_server, tmp_path, monkeypatch, outage):
    settings.TENDRIL_RATE_LIMIT, settings.TENDRIL_REDIS_URL = THREE, redis_server.url
    monkeypatch.setattr(counters.RedisCounters, "RETRY_SECONDS", 0)
    assert web.get("/queue").headers["RateLimit-Remaining"] == "2"
    settings.TENDRIL_HOME = tmp_path  # another host
    assert web.get("/queue").headers["RateLimit-Remaining"] == "1"
    (key,) = redis_server.client.keys()
    assert redis_server.client.ttl(key) > 0

    getattr(redis_server, outage)()
    assert [web.get("/queue").status_code for _ in range(4)] == [200, 200, 200, 429]
    redis_server.restart()
    assert web.get("/queue").status_code == 200
    assert redis_server.client.keys() == [key]
