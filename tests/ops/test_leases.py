from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from tendril.core import events, leases
from tendril.core.models import Event
from tests.support.waiting import wait_for
from worktrees.models import Repository, Worktree

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def add_rows():
    repository = Repository.objects.create(name="acme/shop", source="/srv/shop")
    return lambda count: [Worktree.objects.create(repository=repository, host="a", path=f"/{n}") for n in range(count)]


def take():
    return leases.take(Worktree.objects.order_by("path"))


def expire():
    Worktree.objects.update(lease_expires_at=timezone.now() - timedelta(seconds=1))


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
        wait_for(lambda: Worktree.objects.get().lease_expires_at > lease.row.lease_expires_at)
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
    assert (Worktree.objects.get().branch, Event.objects.count()) == ("", 0)


def test_an_expired_lease_is_lost_even_if_nobody_took_it(add_rows):
    add_rows(1)
    with take() as lease, pytest.raises(leases.LeaseLost):
        expire()
        lease.write()
