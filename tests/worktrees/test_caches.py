import os
import time
from contextlib import ExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tendril.core import disk_space
from worktrees import upkeep
from worktrees.pool import allocation, cache_editions, caches, homes

DAY = 24 * 3600


@pytest.fixture
def fill(home):
    def fill(name, kilobytes, days_ago=0):
        (folder := home / "caches/agent" / name / "deep").mkdir(parents=True, exist_ok=True)
        (file := folder / "download").write_bytes(os.urandom(1024 * kilobytes))
        os.utime(file, (time.time() - days_ago * DAY,) * 2)
        folder.chmod(0o500)  # as Go leaves them
        return file

    return fill


def test_an_old_cache_goes_but_not_an_interpreter_nor_what_a_link_leads_to(fill, home, tmp_path):
    old, fresh, python = fill("go-mod", 4, days_ago=31), fill("npm", 4, 29), fill("local-share-uv-python", 4, 99)
    (outside := tmp_path / "outside").mkdir()
    (outside / "file").write_text("mine")
    os.utime(outside / "file", (0, 0))
    (home / "caches/agent/pip").symlink_to(outside)
    (home / "caches/agent/stray").symlink_to(outside)
    caches.prune("agent")
    assert [file.exists() for file in (old, fresh, python, outside / "file")] == [False, True, True, True]
    assert not (home / "caches/agent/stray").is_symlink()


def test_a_worker_that_is_never_idle_prunes_and_no_run_loses_its_downloads(repo, borrow, settings, home):
    repo.commit({".tendril.toml": "setup = 'mkdir -p $UV_CACHE_DIR; echo fetched > $UV_CACHE_DIR/package'"})
    settings.TENDRIL_CACHE_SIZE = 1
    look = "cat $UV_CACHE_DIR/package ~/.cargo/registry/crate 2>&-"
    with ExitStack() as first_run:
        first = first_run.enter_context(borrow())
        with borrow(prefer="plan") as checkout:
            assert checkout.run("echo old > ~/.cargo/registry/crate").ok
        allocation.settle()
        caches.prune("agent")
        with borrow(prefer="plan") as second:
            assert second.run(look).output == "fetched\n"
            assert second.run("echo new > ~/.cargo/registry/crate").ok
            assert first.run(look).output == "fetched\nold\n"
            first_run.close()
            caches.remove_retired("agent")
            assert [file.read_text() for file in (home / "caches").glob("agent/*/crate")] == ["new\n"]
            assert second.run(look).output == "fetched\nnew\n"


def test_what_only_warming_has_fetched_is_not_pruned_again(borrow, fill, settings):
    settings.TENDRIL_CACHE_SIZE = 1
    with borrow():
        download = fill("pip", 64)
    caches.prune("agent")
    warmed = fill("npm", 64)
    caches.prune("agent")
    assert (download.exists(), warmed.exists()) == (False, True)


def test_an_edition_waits_only_for_its_own_users(fill):
    with cache_editions.held("agent"):
        first = fill("pip", 1)
        cache_editions.retire("agent", "pip")
        second = fill("pip.1", 1)
        cache_editions.retire("agent", "pip")
        with cache_editions.held("agent"):
            third = fill("pip.2", 1)
            cache_editions.retire("agent", "pip")
            caches.remove_retired("agent")
            assert [file.exists() for file in (first, second, third)] == [True, False, True]
        caches.remove_retired("agent")
        assert [file.exists() for file in (first, third)] == [True, False]
    assert cache_editions.in_use("agent") == [{"pip": 3}]


def test_a_full_disk_costs_no_more_caches_while_enough_are_on_their_way_out(fill, monkeypatch):
    older, newer = fill("pip", 64, days_ago=2), fill("npm", 64, days_ago=1)
    monkeypatch.setattr(disk_space, "shortfall", lambda: 1024)
    with cache_editions.held("agent"):
        caches.prune("agent")
        caches.prune("agent")
    caches.remove_retired("agent")
    assert (older.exists(), newer.exists()) == (False, True)


def test_a_nearly_full_disk_is_relieved_at_once_and_not_warmed(repo, clone, fill, monkeypatch):
    repo.commit({".tendril.toml": "setup = 'touch made'"})
    upkeep.prune_caches()
    older, newer = fill("pip", 64, days_ago=2), fill("npm", 64, days_ago=1)
    monkeypatch.setattr(disk_space, "shortfall", lambda: 1024)
    upkeep.prune_caches()
    upkeep.tend_all(lambda: False)
    assert (older.exists(), newer.exists()) == (False, True)
    assert list(allocation.folder(clone).rglob("made")) == []


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(1, 100))), st.integers(-100, 500))
def test_no_more_goes_than_must_and_the_least_recently_used_first(found, surplus):
    known = [caches.Cache(-days * DAY, size, str(number)) for number, (days, size) in enumerate(found)]
    chosen = caches.choose(known, surplus, now=0)
    kept = [cache for cache in known if cache not in chosen]
    freed = sum(cache.size for cache in chosen)
    assert freed >= surplus or not kept
    assert all(cache.last_use >= max([-30 * DAY, *(gone.last_use for gone in chosen)]) for cache in kept)
    if chosen and chosen[-1].last_use >= -30 * DAY:
        assert freed - chosen[-1].size < surplus


@pytest.mark.parametrize(("kilobytes", "is_kept"), [(1, True), (2000, False)])
def test_a_home_that_an_agent_filled_is_not_kept(borrow, monkeypatch, kilobytes, is_kept):
    monkeypatch.setattr(homes, "MOST_ADDED", 1_000_000)
    with borrow(prefer="plan") as checkout:
        assert checkout.run(f"head -c {kilobytes}K /dev/urandom > $HOME/notes").ok
    allocation.settle()
    with borrow(prefer="plan") as checkout:
        assert checkout.run("test -e $HOME/notes").ok is is_kept
