"""`tendril up`, as a real process."""

import os
import signal
import socket
import stat
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from tendril.core import home as tendril_home
from tests.support.repos import Repo
from tests.support.servers import alive, free_port, tendril
from tests.support.waiting import wait_for

GENERATED = {"TENDRIL_ADMIN_TOKEN": None, "TENDRIL_ADMIN_PASSWORD": None}


def workers(server):
    return server.client.get("/ready").json()["workers"]


def answers(server):
    try:
        return server.client.get("/health").status_code == 200
    except httpx.TransportError:
        return False


def whole_family(server):
    """The supervisor, the worker, granian and its two processes."""
    return wait_for(lambda: len(family := server.family()) >= 5 and family)


def refusal(*args, **options):
    done = tendril(*args, **options)
    assert (done.returncode, done.stdout) == (1, "")
    [line] = done.stderr.splitlines()
    return line


@pytest.mark.slow
def test_a_first_start_in_a_repository_is_private_and_says_how_to_sign_in(start_server, new_home, repo, monkeypatch):
    repo.commit({f"{name}.py": "raise SystemExit('imported')" for name in ("tasks", "plans", "kombu", "celeryconfig")})
    users_own = {"DJANGO_SETTINGS_MODULE": "shop.settings", "PYTHONPATH": ".", "CELERY_BROKER_URL": "nonsense://"}
    server = start_server(home=new_home(), cwd=repo.path, env=GENERATED | users_own)

    token = (server.home / "admin-token").read_text().strip()
    assert f"{server.url}/admin/" in server.output()
    assert str(server.home / "admin-password") in server.output()
    assert token not in server.output()
    for path, mode in {".": 0o700, "admin-token": 0o600, "admin-password": 0o600, "secret-key": 0o600}.items():
        assert stat.S_IMODE((server.home / path).stat().st_mode) == mode
    listed = server.client.get("/api/v1/repositories", headers={"Authorization": f"Bearer {token}"})
    assert str(repo.path) in listed.text
    wait_for(lambda: workers(server) == 1)

    monkeypatch.setenv("TENDRIL_HOME", str(server.home))
    assert tendril_home.local_instance() == (server.url, token)
    assert "already running" in refusal("up", "--port", free_port(), home=server.home)
    assert server.stop() == 0
    assert tendril_home.local_instance() is None
    assert "ERROR" not in server.output()
    assert "WARNING" not in server.output()
    assert repo.git("status", "--porcelain", "--ignored") == ""


@pytest.mark.slow
def test_no_process_outlives_it_however_it_ends(start_server):
    server = start_server(env={"TENDRIL_WEB_PROCESSES": 2})
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL):
        family = whole_family(server)
        server.process.send_signal(number)
        status = server.process.wait(60)
        if number == signal.SIGKILL:
            wait_for(lambda family=family: not any(map(alive, family)))
        else:
            assert (status, [process for process in family if alive(process)]) == (0, [])
        server.start().wait_until_ready()
    assert answers(server)


@pytest.mark.slow
def test_each_child_that_dies_is_replaced(start_server):
    server = start_server(env={"TENDRIL_WEB_PROCESSES": 2})
    parent = psutil.Process(server.process.pid)

    def child(*, web):
        whole_family(server)
        return wait_for(lambda: next((p for p in parent.children() if (os.getsid(p.pid) != p.pid) == web), None))

    for choose in (lambda: child(web=True).children()[0], lambda: child(web=True), lambda: child(web=False)):
        victim = choose()
        doomed = [victim, *victim.children()]
        victim.kill()
        wait_for(lambda doomed=doomed: not any(process in server.family() or alive(process) for process in doomed))
        whole_family(server)
        wait_for(lambda: answers(server))


def test_only_its_own_names_are_served(start_server):
    server = start_server(args=["--host", "127.0.0.2"], env={"TENDRIL_ALLOWED_HOSTS": "factory.test"})
    url = f"http://127.0.0.2:{server.port}"
    assert url in server.output()
    for name, status in {"127.0.0.2": 200, "factory.test": 200, "elsewhere.test": 400}.items():
        assert server.client.get(f"{url}/admin/login/", headers={"Host": name}).status_code == status


def test_a_busy_port_is_one_line(new_home):
    # Another granian's port looks like this one, and would be shared without a word.
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as busy:
        port = busy.getsockname()[1]
        assert f"port {port}: Address already in use" in refusal("up", "--port", port, home=new_home())


def test_missing_git_is_one_line(new_home, tmp_path):
    assert "git was not found" in refusal("up", "--port", free_port(), home=new_home(), env={"PATH": tmp_path})


@pytest.mark.slow
def test_a_repository_with_no_commit_is_one_line(new_home, tmp_path):
    Repo(tmp_path).git("init")
    assert "Make a first commit" in refusal("up", tmp_path, "--port", free_port(), home=new_home())


def test_a_home_that_is_a_file_is_one_line(tmp_path):
    (tmp_path / "file").touch()
    assert "TENDRIL_HOME" in refusal("up", "--port", free_port(), home=tmp_path / "file")


@pytest.mark.parametrize("command", [("up", "--port"), ("worker", "--workers")])
def test_a_bad_setting_is_one_line(new_home, command):
    value = free_port() if command[0] == "up" else 1
    assert "TENDRIL_SANDBOX must be on or off" in refusal(
        *command, value, home=new_home(), env={"TENDRIL_SANDBOX": "no"}
    )


def test_a_database_that_is_down_is_one_line_without_its_password(new_home):
    env = {"TENDRIL_DATABASE_URL": f"postgresql://tendril:sesame@127.0.0.1:{free_port()}/tendril"}
    line = refusal("serve", "--port", free_port(), home=new_home(), env=env)
    assert "Cannot use the database" in line
    assert "sesame" not in line


@pytest.mark.slow
def test_the_demo_keeps_out_of_the_real_home(start_server, monkeypatch):
    server = start_server(args=["--demo"], env=GENERATED)
    assert [path.name for path in server.home.iterdir()] == [tendril_home.DEMO]
    assert stat.S_IMODE(server.home.stat().st_mode) == 0o700
    monkeypatch.setenv("TENDRIL_HOME", str(server.home))
    url, token = tendril_home.local_instance()
    assert server.client.get(f"{url}/api/v1/plans", headers={"Authorization": f"Bearer {token}"}).status_code == 200


@pytest.mark.slow
def test_forty_calls_that_wait_for_gates_do_not_stall_the_task_api(start_server, repo, tmp_path):
    (signals := tmp_path / "signals").mkdir()
    (signals / "open").touch()
    config = f"""
        agent = "scripted"
        agents.scripted.command = ["touch", "made"]
        gates.slow.run = "until [ -e {signals}/open ]; do sleep 0.1; done"
        sandbox.read = ["{signals}"]
    """
    repo.commit({".tendril.toml": config})
    client = start_server(repo.path, env={"TENDRIL_WEB_PROCESSES": 1}).client
    plan = client.post("/api/v1/plans", json={"title": "Make a file"}).json()["id"]
    client.post(f"/api/v1/plans/{plan}/approve")
    client.post(f"/api/v1/plans/{plan}/run", json={})
    wait_for(lambda: client.get(f"/api/v1/plans/{plan}").json()["state"] == "Completed")
    (signals / "open").unlink()

    with ThreadPoolExecutor(40) as pool:
        calls = [pool.submit(client.post, "/api/v1/verification/run", json={"plan_id": plan}) for _ in range(40)]
        try:
            wait_for(lambda: 'tendril_lane_waiting{lane="checks"} 38.0' in client.get("/metrics").text)
            task = {"title": "Meanwhile", "status": "pending", "repo": "acme/shop"}
            assert client.post("/tasks", json=task).status_code == 201
            assert not any(call.done() for call in calls)
        finally:
            (signals / "open").touch()
    assert {call.result().status_code for call in calls} == {200}
