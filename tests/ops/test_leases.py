from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.apps.registry import Apps
from django.db import connection, models
from django.utils import timezone

from tendril.core import events
from tendril.core.db import leases
from tendril.core.models import Event
from tests.support.waiting import wait_for


class Job(leases.Leased):
    branch = models.TextField(default="")

    class Meta:
        app_label, apps = "tests", Apps()  # a registry of its own keeps it out of the product's


@pytest.fixture
def add_rows(transactional_db):
    with connection.schema_editor() as editor:
        editor.create_model(Job)
    yield lambda count: [Job.objects.create() for _ in range(count)]
    with connection.schema_editor() as editor:
        editor.delete_model(Job)


def take():
    return leases.take(Job.objects.order_by("pk"))


def expire():
    Job.objects.update(lease_expires_at=timezone.now() - timedelta(seconds=1))


def test_racing_workers_take_each_row_once(add_rows):
    rows = add_rows(40)

    def take_all(_):
        try:
            return [lease.row.pk for lease in iter(take, None)]
        finally:
            connection.close()

    with ThreadPoolExecutor(6) as pool:
        taken = [pk for pks in pool.map(take_all, range(6)) for pk in pks]
    assert sorted(taken) == sorted(row.pk for row in rows)


def test_a_row_is_held_until_the_block_ends(add_rows):
    add_rows(1)
    with take() as lease:
        lease.write(branch="mine")
        assert take() is None
        assert lease.row.branch == "mine"
    assert take().row.branch == "mine"


def test_it_is_renewed_in_the_background(add_rows, settings):
    settings.TENDRIL_RUN_LEASE_SECONDS = 8
    add_rows(1)
    with take() as lease:
        wait_for(lambda: Job.objects.get().lease_expires_at > lease.row.lease_expires_at)
        assert not lease.lost


def test_a_former_holder_can_neither_write_nor_release(add_rows):
    add_rows(1)
    with take() as former:
        expire()
        present = take()
        with pytest.raises(leases.LeaseLost):
            former.write(branch="late")
        with pytest.raises(leases.LeaseLost), former.guard():
            events.record("worktree", 1, "late", "former")
        assert former.lost
    assert take() is None
    present.write()
    assert (Job.objects.get().branch, Event.objects.count()) == ("", 0)


def test_an_expired_lease_is_lost_even_if_nobody_took_it(add_rows):
    add_rows(1)
    with take() as lease, pytest.raises(leases.LeaseLost):
        expire()
        lease.write()
