import pytest

from tests.support.checkouts import sh
from tests.support.repos import Repo
from worktrees import disk
from worktrees.pool import checkouts
from worktrees.repositories import clones, partial_clones, registry

pytestmark = pytest.mark.django_db


@pytest.fixture
def partial(repo, tmp_path):
    def make(leaving_out="blob:none"):
        for number in range(8):
            repo.commit({"deep/file": f"version {number}\n"})
        repo.git("config", "uploadpack.allowFilter", "true")
        repo.git("clone", f"--filter={leaving_out}", f"file://{repo.path}", tmp_path / "partial")
        return clones.open_clone(registry.register(tmp_path / "partial", "test"))

    return make


@pytest.mark.parametrize("leaving_out", ["blob:none", "tree:0"])
def test_an_agent_can_read_the_history(partial, repo, leaving_out):
    clone = partial(leaving_out)
    for number in (8, 10):
        repo.commit({"deep/file": f"version {number}\n"})
        repo.commit({"deep/file": f"version {number + 1}\n"})
        Repo(clone.path).git("pull")
        base = clone.base()
        with checkouts.borrow(clone, base.commit, base.config) as checkout:
            sh(checkout, 'git blame deep/file && git log -p > "$TMPDIR/log" && grep "version 0" "$TMPDIR/log"')


def test_beyond_the_limit_the_newest_history_is_fetched(partial, monkeypatch):
    monkeypatch.setattr(partial_clones, "MOST_OBJECTS", 3)
    clone, said = partial(), []
    partial_clones.fill_history(clone, clone.base().commit, said.append)
    assert "?" not in clone.git.text("rev-list", "--objects", "--missing=print", "-4", "main")
    assert "?" in clone.git.text("rev-list", "--objects", "--missing=print", "main")
    assert "left out" in said[-1]


def test_without_the_remote_the_work_goes_on(partial, repo):
    clone, said = partial(), []
    repo.path.rename(repo.path.with_name("away"))
    partial_clones.fill_history(clone, clone.base().commit, said.append)
    assert "cannot be fetched" in said[-1]


def test_a_new_clone_at_the_same_path_is_filled_again(partial, repo):
    clone = partial()
    partial_clones.fill_history(clone, repo.head())
    disk.remove(clone.path)
    repo.git("clone", "--filter=blob:none", f"file://{repo.path}", clone.path)
    partial_clones.fill_history(clone, repo.head())
    assert "?" not in clone.git.text("rev-list", "--objects", "--missing=print", "main")
