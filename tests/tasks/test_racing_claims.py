"""Claims run side by side on PostgreSQL, and end as if they had taken turns."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import httpx
import pytest
from django.db import connection, transaction

from tasks import access, claims, creation, dependencies, editing
from tendril.core.db import sql
from tendril.core.errors import Conflict
from tests.support.waiting import wait_for

ADMIN = access.admin("admin")
WAITING = sql.Statement(
    "SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))",
)


def claim_next():
    task = claims.claim_next(ADMIN, "somebody")
    return task and task.id


def on_its_own_connection(work):
    try:
        return work()
    finally:
        connection.close()


@contextmanager
def uncommitted(first, second):
    """Call `second` in another thread, once `first` is done but not committed. Yield the future of its result."""
    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        first()
        yield pool.submit(on_its_own_connection, second)


@pytest.mark.django_db(transaction=True)
@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite's writers take turns")
class TestBesideAnOpenTransaction:
    def test_a_claim_does_not_wait_for_that_of_another_task(self, add):
        add("a", branch="one")
        add("b", branch="two")
        with uncommitted(claim_next, claim_next) as second:
            assert second.result(60) == "b"

    @pytest.mark.parametrize(("is_undone", "taken"), [(False, "c"), (True, "a")])
    def test_a_branch_starts_only_its_first_task(self, add, is_undone, taken):
        add("a", branch="one")
        add("b", branch="one")
        add("c")
        with uncommitted(claim_next, claim_next) as second:
            wait_for(WAITING.rows)
            transaction.set_rollback(is_undone)
        assert second.result() == taken

    def test_claimants_with_different_offers_do_not_share_a_branch(self, add):
        add("a", branch="one", assignee="tendril")
        add("b", branch="one")
        with uncommitted(lambda: claims.claim_next(ADMIN, "tendril"), claim_next) as second:
            wait_for(WAITING.rows)
        assert second.result() is None

    @pytest.mark.parametrize("others", [[], ["b"]])
    def test_a_task_that_is_being_edited_is_neither_missed_nor_overtaken_on_its_branch(self, add, others):
        for task_id in ("a", *others):
            add(task_id, branch="one")
        with uncommitted(lambda: editing.update("a", {"note": "n"}, ADMIN), claim_next) as second:
            wait_for(WAITING.rows)
        assert second.result() == "a"

    def test_creations_without_dependencies_do_not_wait_for_each_other(self):
        def create(task_id):
            return lambda: creation.create({"id": task_id, "title": "t", "status": "pending", "repo": None}, ADMIN).id

        with uncommitted(create("a"), create("b")) as second:
            assert second.result(60) == "b"

    def test_a_bulk_skips_a_task_that_is_being_created(self):
        row = {"id": "a", "title": "t", "status": "pending", "repo": None}
        with uncommitted(lambda: creation.create(row, ADMIN), lambda: creation.create_all([row], ADMIN)) as second:
            wait_for(WAITING.rows)
        assert second.result() == (0, ["a"])

    def test_a_task_that_is_sent_again_while_its_dependencies_change_is_no_deadlock(self, add):
        add("a")
        create = partial(creation.create, {"id": "a", "title": "t", "status": "pending", "repo": None}, ADMIN)
        edit = partial(editing.update, "a", {"dependencies": ["b"]}, ADMIN)
        with ThreadPoolExecutor(1) as pool, uncommitted(dependencies.hold_graph, create) as created:
            wait_for(WAITING.rows)
            edited = pool.submit(on_its_own_connection, edit)
            wait_for(lambda: len(WAITING.rows()) == 2)
        assert (type(created.exception()), edited.result().dependencies) == (Conflict, ["b"])

    def test_new_dependencies_wait_for_the_graph_without_holding_their_task(self, add):
        add("a")
        with uncommitted(dependencies.hold_graph, partial(editing.update, "a", {"dependencies": ["b"]}, ADMIN)) as edit:
            wait_for(WAITING.rows)
            editing.update("a", {"status": "cancelled"}, ADMIN)
        assert (edit.result().status, edit.result().dependencies) == ("cancelled", ["b"])


@pytest.mark.slow
def test_agents_on_two_hosts_work_each_task_once_and_each_branch_in_order(start_serve):
    hosts = [start_serve() for _ in range(2)]
    admin, dice = hosts[0].client, random.Random(19)
    branches = {f"T{n}": dice.choice([None, f"branch-{dice.randrange(12)}"]) for n in range(400)}
    common = {"title": "t", "status": "pending", "repo": "a/b"}
    admin.post("/tasks/bulk", json=[common | {"id": key, "branch": branch} for key, branch in branches.items()])
    steps = []

    def work(number):
        token = admin.post("/tokens", json={"agentId": f"a{number}", "repos": ["a/b"]}).json()["rawToken"]
        headers = {"Authorization": f"Bearer {token}"}
        with httpx.Client(base_url=hosts[number % 2].url, headers=headers, timeout=120, trust_env=False) as agent:
            while (reply := agent.post("/tasks/claim-next").raise_for_status()).status_code == 200:
                task_id = reply.json()["id"]
                steps.append(task_id)
                agent.post(f"/tasks/{task_id}/heartbeat").raise_for_status()
                steps.append(task_id)  # before it lets go of the branch
                agent.post(f"/tasks/{task_id}/complete").raise_for_status()

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(16)))
    assert sorted(steps) == sorted([*branches] * 2)
    for branch in set(branches.values()) - {None}:
        in_turn = [key for key in branches if branches[key] == branch for _ in range(2)]
        assert [key for key in steps if branches[key] == branch] == in_turn
