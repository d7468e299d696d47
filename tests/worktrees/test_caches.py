import os
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tendril.core import disk_space
from worktrees import upkeep
from worktrees.pool import allocation, caches, homes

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
    assert caches.prune("agent")
    assert [file.exists() for file in (old, fresh, python, outside / "file")] == [False, True, True, True]
    assert (home / "caches/agent/go-mod").is_dir()


def test_the_size_holds_once_nothing_runs_and_set_up_is_done_again(repo, borrow, fill, settings):
    repo.commit({".tendril.toml": "setup = 'mkdir -p $UV_CACHE_DIR; echo fetched > $UV_CACHE_DIR/package'"})
    settings.TENDRIL_CACHE_SIZE = 1
    with borrow() as checkout:
        download = fill("pip", 64)
        assert not caches.prune("agent")
        assert checkout.run("cat $UV_CACHE_DIR/package").output == "fetched\n"
    allocation.settle()
    assert caches.prune("agent")
    assert not download.exists()

    warmed = fill("npm", 64)
    assert caches.prune("agent")
    assert warmed.exists()  # no run has used the caches since
    with borrow() as checkout:
        assert checkout.run("cat $UV_CACHE_DIR/package").output == "fetched\n"


def test_a_nearly_full_disk_is_relieved_at_once_and_not_warmed(repo, clone, fill, monkeypatch):
    repo.commit({".tendril.toml": "setup = 'touch made'"})
    upkeep.prune_caches()
    older, newer = fill("pip", 64, days_ago=2), fill("npm", 64, days_ago=1)
    monkeypatch.setattr(disk_space, "shortfall", lambda: 1024)
    upkeep.tend_all(lambda: False)
    assert (older.exists(), newer.exists()) == (False, True)
    assert list(allocation.folder(clone).rglob("made")) == []


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(1, 100))), st.integers(-100, 500))
def test_no_more_goes_than_must_and_the_least_recently_used_first(found, surplus):
    known = [caches.Cache(-days * DAY, size, Path(str(number))) for number, (days, size) in enumerate(found)]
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
