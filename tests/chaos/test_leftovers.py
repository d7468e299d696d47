"""Locks that a crashed or frozen process leaves to the others, and a log that meets an outage."""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest
from django.db import Error, OperationalError, connection, transaction

from plans.logs import RunLog, tail
from plans.models import Plan, Run
from tendril.core import disk_space
from tendril.core.db import leases, transactions
from tendril.core.db.leases import LeaseLost
from tendril.core.http import problems
from tests.chaos.deployments import frozen
from tests.support.landing import push, share
from tests.support.waiting import wait_for
from worktrees import disk
from worktrees.errors import GitError
from worktrees.repositories import clones, registry


def leave_lock(path, age=60):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    os.utime(path, (path.stat().st_mtime - age,) * 2)


@pytest.mark.slow
def test_dead_ref_locks_in_tendrils_own_clone_are_cleared(db, repo, tmp_path):
    origin, teammate = share(repo, tmp_path)
    origin.git("branch", "old")
    clone = clones.open_clone(registry.register(origin.path.as_uri(), "test"))
    clone.git.run("pack-refs", "--all")
    origin.git("branch", "--delete", "old")
    tip = push(teammate, {"news": ""})
    for name in ("refs/remotes/origin/main.lock", "packed-refs.lock", "packed-refs.new"):
        leave_lock(clone.common_dir / name)
    assert (clone.base().commit, clone.tip("old")) == (tip, None)


@pytest.mark.parametrize(("branch", "age", "cleared"), [("tendril/a", 60, 1), ("tendril/a", -60, 0), ("own", 60, 0)])
def test_in_a_users_repository_only_old_locks_on_tendrils_refs_are(repo, clone, branch, age, cleared):
    leave_lock(clone.common_dir / f"refs/heads/{branch}.lock", age)
    assert (clone.git.attempt("update-ref", f"refs/heads/{branch}", repo.head()).status == 0) == cleared


def test_the_lock_of_a_git_that_still_lives_stays(repo, clone, monkeypatch):
    monkeypatch.setattr("worktrees.git.stale_locks.LEAST_AGE_SECONDS", 0)
    command = ["git", f"--git-dir={clone.common_dir}", "update-ref", "--stdin"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as holder:
        print(f"start\ncreate refs/heads/tendril/a {repo.head()}\nprepare", file=holder.stdin, flush=True)
        wait_for((clone.common_dir / "refs/heads/tendril/a.lock").exists)
        with pytest.raises(GitError, match="File exists"):
            clone.git.run("update-ref", "refs/heads/tendril/a", repo.head())


@pytest.mark.parametrize("by_url", [False, True])
def test_the_fence_stops_every_change_to_a_branch(db, repo, tmp_path, by_url):
    def refuse():
        raise LeaseLost

    target = share(repo, tmp_path)[0] if by_url else repo
    clone = clones.open_clone(registry.register(target.path.as_uri() if by_url else repo.path, "test"))
    old, before = repo.head(), target.git("for-each-ref")
    new, clone.fence = clone.commit_tree(clone.tree(old), [old], "More"), refuse
    for branch, expected in [("main", old), ("tendril/a", None)]:
        with pytest.raises(LeaseLost):
            clone.publish(branch, new, expected)
    assert target.git("for-each-ref") == before


def test_a_run_names_the_frozen_process_that_holds_its_repository(make_factory, home, monkeypatch):
    monkeypatch.setattr(disk, "LOOK_SECONDS", 0.2)
    factory = make_factory()
    lock = home / "locks" / f"worktrees-{disk.short_hash(str(factory.repo.path.resolve() / '.git'))}"
    hold = "import filelock, sys; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", hold, lock], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with frozen([psutil.Process(holder.pid)]):
            plan = factory.run()
        holder.kill()
    assert plan["state"] == "Running"
    assert f"The process {holder.pid} on" in plan["logs"]
    Run.objects.update(not_before=None)
    assert factory.work(plan)["state"] == "Completed"


def test_while_sqlite_is_locked_reads_go_on_and_writes_say_why_not(transactional_db, api, monkeypatch):
    if connection.vendor != "sqlite":
        pytest.skip("only SQLite has one write lock")
    task = {"title": "Wait", "status": "pending"}
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as holder, monkeypatch.context() as patch:
        patch.setattr(transactions, "PATIENCE_SECONDS", 0.2)
        holder.execute("BEGIN IMMEDIATE")
        refused = api.post("/tasks", task)
        assert (refused.status_code, api.get("/tasks").status_code) == (503, 200)
        assert "write lock" in refused.json()["detail"]
    assert api.post("/tasks", task).status_code == 201
    assert api.get("/tasks").json()["total"] == 1


def test_a_lease_that_seemed_lost_is_not_revived_by_a_late_renewal(make_factory, settings):
    make_factory().start()
    lease = leases.take(Run.objects.due())
    slow = leases.Lease(lease.row, lease.row.lease_token, taken_at=-settings.TENDRIL_RUN_LEASE_SECONDS)
    assert slow.lost
    with pytest.raises(LeaseLost):
        slow.write()


def test_a_transaction_that_postgresql_ended_counts_as_an_outage(transactional_db):
    if connection.vendor != "postgresql":
        pytest.skip("only PostgreSQL ends idle transactions")
    with pytest.raises(Error) as ended, transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 1")
        for _ in range(100):
            time.sleep(0.1)
            cursor.execute("SELECT 1")
    connection.close()
    assert problems.explain(None, ended.value).status == 503


def test_log_lines_outlast_an_outage(make_factory):
    def down(*_):
        raise OperationalError

    make_factory().start()
    with leases.take(Run.objects.due()) as lease:
        log = RunLog(lease)
        log.say("Before")
        with connection.execute_wrapper(down), pytest.raises(OperationalError):
            log.flush()
        log.say("After")
        log.flush()
    assert tail(lease.row.plan) == "Before\nAfter\n"


def test_on_a_full_disk_a_task_waits_and_does_not_fail(make_factory, monkeypatch):
    factory = make_factory()
    plan = factory.start()
    Plan.objects.update(task="T1")
    monkeypatch.setattr(disk_space, "LEAST_FREE_BYTES", 10**30)
    plan = factory.work(plan)
    assert plan["state"] == "Running"
    assert "is full" in plan["logs"]
