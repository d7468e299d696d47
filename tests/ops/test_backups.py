import io
import sqlite3
import stat
import tarfile
import threading
from contextlib import closing
from itertools import count

import pytest

from tests.support.servers import tendril
from tests.support.waiting import wait_for

EMBEDDED = {"TENDRIL_DATABASE_URL": None, "TENDRIL_REDIS_URL": None}
GENERATED = {"TENDRIL_ADMIN_TOKEN": None, "TENDRIL_ADMIN_PASSWORD": None}
PAGES = ["/tasks?limit=200", "/tasks?ready=true", "/tokens", "/api/v1/plans", "/api/v1/events?limit=200"]


def succeed(*args, **options):
    done = tendril(*args, **options)
    assert done.returncode == 0, done.stderr


def task(key, **fields):
    return {"id": key, "title": "Größe 🌱", "status": "pending", "repo": "acme/shop", **fields}


def sign_in(server):
    server.client.headers["Authorization"] = f"Bearer {(server.home / 'admin-token').read_text().strip()}"
    return server


def pages(server):
    return [server.client.get(path).raise_for_status().json() for path in PAGES]


@pytest.mark.slow
def test_a_backup_under_load_restores_every_write_that_was_answered(start_server, new_home, tmp_path):
    server, archive = start_server(), tmp_path / "my backup.tar.gz"
    answered, done = [], threading.Event()

    def write():
        for number in count():
            server.client.post("/tasks", json=task(f"T-{number}")).raise_for_status()
            answered.append(f"T-{number}")
            if done.wait(0.02):
                return

    writer = threading.Thread(target=write)
    writer.start()
    try:
        wait_for(lambda: len(answered) > 5)
        before = list(answered)
        succeed("backup", archive.name, home=server.home, env=server.env, cwd=tmp_path)
    finally:
        done.set()
        writer.join()
    assert stat.S_IMODE(archive.stat().st_mode) == 0o600
    assert "exists already" in tendril("backup", archive, home=server.home, env=server.env).stderr
    assert "already running" in tendril("restore", archive, home=server.home, env=server.env).stderr
    server.stop()
    assert "in use" in tendril("restore", archive, home=server.home, env=server.env).stderr

    home = new_home()
    succeed("restore", archive, home=home)
    restored = start_server(home=home, env=EMBEDDED)
    assert {restored.client.get(f"/tasks/{key}").status_code for key in before} == {200}


@pytest.mark.slow
def test_a_move_to_postgresql_and_back_changes_nothing(start_server, new_home, postgres, repo, tmp_path):
    server = sign_in(start_server(repo.path, home=new_home(), env=EMBEDDED | GENERATED))
    rows = [task("A", metadata={"deep": [1, 2.5, None]}), task("B", dependencies=["A"]), task("C", hitl=True)]
    server.client.post("/tasks/bulk", json=rows).raise_for_status()
    server.client.post("/api/v1/plans", json={"title": "A plan"}).raise_for_status()
    agent_token = server.client.post("/tokens", json={"label": "a", "agentId": "a"}).json()["rawToken"]

    for step, env in enumerate([EMBEDDED | {"TENDRIL_DATABASE_URL": postgres.new_database()}, EMBEDDED]):
        expected, archive, home = pages(server), tmp_path / f"{step}.tar.gz", new_home()
        server.stop()
        succeed("backup", archive, home=server.home, env=server.env)
        succeed("restore", archive, home=home, env=env)
        assert (home / "admin-token").read_text() == (server.home / "admin-token").read_text()
        server = sign_in(start_server(home=home, env=env | GENERATED))
        assert pages(server) == expected
        assert server.client.get("/tasks", headers={"Authorization": f"Bearer {agent_token}"}).status_code == 200
        server.client.post("/tasks", json=task(f"NEW-{step}", dependencies=["B"])).raise_for_status()  # ids go on


def archive_of(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def database_that_applied(migration):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE django_migrations (id, app, name, applied)")
        database.execute("INSERT INTO django_migrations VALUES (1, 'plans', ?, '2030-01-01')", [migration])
        return database.serialize()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (archive_of({"tendril.sqlite3": bytes(100_000)})[:-4], "not a whole backup"),
        (archive_of({"../outside": b"text"}), "has no tendril.sqlite3"),
        (archive_of({"tendril.sqlite3": database_that_applied("9999_future")}), "from a newer Tendril"),
    ],
    ids=["cut short", "another archive", "newer"],
)
def test_a_bad_archive_is_one_line_and_leaves_nothing(content, cause, new_home, tmp_path):
    (tmp_path / "bad").write_bytes(content)
    done = tendril("restore", tmp_path / "bad", home=(home := new_home()))
    [line] = done.stderr.splitlines()
    assert (done.returncode, cause in line) == (1, True)
    assert not [*home.glob("backup-*"), *home.glob("outside")]


def test_a_home_that_never_ran_is_not_backed_up(new_home, tmp_path):
    assert "database is empty" in tendril("backup", tmp_path / "b.tar.gz", home=new_home()).stderr
    assert not (tmp_path / "b.tar.gz").exists()
