"""`tendril serve` and `tendril worker` apart, on real PostgreSQL and Redis servers that come and go."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.support.servers import alive
from tests.support.waiting import wait_for


@pytest.fixture
def gate(tmp_path):
    """The scripted agent reports its start in `started`, and ends once `open` exists."""
    folder = tmp_path / "gate"
    folder.mkdir()
    return folder


@pytest.fixture
def run_plan(repo, gate, tmp_path):
    script = f"echo $TENDRIL_PLAN_ID >> {gate}/started; until [ -e {gate}/open ]; do sleep 0.1; done; date +%N > made"
    config = f"""
        agent = "scripted"
        agents.scripted.command = ["sh", "-c", "{script}"]
        gates.made.run = "test -s made"
        sandbox.write = ["{gate}"]
    """
    repo.commit({".tendril.toml": config})
    repo.git("clone", "--bare", ".", tmp_path / "remote.git")

    def run(server):
        server.client.post("/api/v1/repositories", json={"source": (tmp_path / "remote.git").as_uri()})
        plan = server.client.post("/api/v1/plans", json={"title": "Make a file"}).raise_for_status().json()
        path = f"/api/v1/plans/{plan['id']}"
        server.client.post(f"{path}/approve").raise_for_status()
        server.client.post(f"{path}/run", json={}).raise_for_status()
        return lambda: server.client.get(path).json().get("state")

    return run


def starts(gate):
    return len((gate / "started").read_text().split()) if (gate / "started").exists() else 0


def workers(server):
    return server.client.get("/ready").json().get("workers")


@pytest.mark.slow
def test_hosts_that_start_together_migrate_once(start_serve, start_worker, postgres):
    env = {"TENDRIL_LOG_FORMAT": "json", "TENDRIL_DATABASE_URL": postgres.new_database()}
    programs = [start_worker(env=env, wait=False), start_serve(env=env, wait=False), start_serve(env=env, wait=False)]
    worker, first, second = (program.wait_until_ready() for program in programs)

    made = first.client.post("/tasks", json={"title": "Seen by both", "status": "pending", "repo": "acme/shop"})
    assert second.client.get(f"/tasks/{made.json()['id']}").json()["title"] == "Seen by both"
    wait_for(lambda: workers(second) == 1)
    assert worker.stop() == 0
    assert workers(first) == 0
    lines = [json.loads(line) for program in programs for line in program.output().splitlines()]
    assert {line["level"] for line in lines} <= {"info", "warning"}


@pytest.mark.slow
def test_a_database_restart_is_a_503_and_then_all_goes_on(start_serve, start_worker, postgres, run_plan, gate):
    server, worker = start_serve(), start_worker(env={"TENDRIL_RUN_LEASE_SECONDS": 10})
    state = run_plan(server)
    wait_for(lambda: starts(gate))
    postgres.stop()
    try:
        with ThreadPoolExecutor() as pool:
            replies = pool.map(server.client.get, ["/health", "/ready", "/tasks", "/api/v1/plans"])
        assert [reply.status_code for reply in replies] == [200, 503, 503, 503]
    finally:
        postgres.start()
    (gate / "open").touch()
    wait_for(lambda: state() == "Completed")
    assert worker.process.poll() is None


@pytest.mark.slow
def test_many_callers_share_a_few_connections(start_serve, shared_env):
    server = start_serve(env={"TENDRIL_DATABASE_CONNECTIONS": 3, "TENDRIL_WEB_PROCESSES": 2})
    with ThreadPoolExecutor(40) as pool:
        assert {reply.status_code for reply in pool.map(server.client.get, ["/tasks", "/ready"] * 100)} == {200}
    with psycopg.connect(shared_env["TENDRIL_DATABASE_URL"]) as database:
        ours = (
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'tendril'"
        )
        assert 1 <= database.execute(ours).fetchone()[0] <= 6


@pytest.mark.slow
def test_work_goes_on_without_redis_and_wake_ups_return_with_it(
    start_serve, start_worker, redis_server, run_plan, gate
):
    (gate / "open").touch()
    server, _ = start_serve(), start_worker()
    for fault, mend in [(redis_server.freeze, redis_server.thaw), (redis_server.stop, redis_server.start)]:
        fault()
        state = run_plan(server)
        wait_for(lambda state=state: state() == "Completed")
        mend()

    redis_server.flush()
    state = run_plan(server)
    wait_for(lambda: state() == "Completed")
    wait_for(lambda: "cmdstat_lpush" in redis_server.client.info("commandstats"))
    wait_for(lambda: not redis_server.client.llen("tendril:tendril"))


@pytest.mark.slow
def test_sigterm_drains_a_worker_and_a_second_hands_its_run_back(start_serve, start_worker, run_plan, gate):
    server, first = start_serve(), start_worker()
    state = run_plan(server)
    wait_for(lambda: starts(gate) == 1)
    first.process.terminate()
    wait_for(lambda: "Finishing" in first.output() and workers(server) == 0)
    family = first.family()
    first.process.send_signal(signal.SIGTERM)
    assert first.process.wait(60) == 0
    assert not any(map(alive, family))

    second = start_worker()
    wait_for(lambda: starts(gate) == 2, seconds=45)  # sooner than the lease would have expired
    second.process.terminate()
    wait_for(lambda: "Finishing" in second.output())
    later = run_plan(server)
    (gate / "open").touch()
    assert second.process.wait(60) == 0
    assert (state(), later(), starts(gate)) == ("Completed", "Running", 2)
