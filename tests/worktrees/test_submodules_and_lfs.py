import shutil

import pytest

from tests.support.checkouts import sh
from tests.support.repos import Repo, make_repo
from worktrees.errors import SetupFailed
from worktrees.models import SavedWork
from worktrees.on_request import managing
from worktrees.pool import checkouts
from worktrees.repositories import clones, registry


@pytest.fixture
def library(repo, tmp_path):
    """A submodule of `repo` at vendor/lib, which has one of its own."""
    make_repo(tmp_path / "inner", {"deep": "deep\n"})
    library = make_repo(tmp_path / "library", {"code": "1\n"})
    library.git("submodule", "add", "../inner", "inner")
    library.git("commit", "-m", "Add inner")
    repo.git("submodule", "add", "../library", "vendor/lib")
    repo.git("commit", "-m", "Add the library")
    return library


def test_submodules_are_filled_and_follow_their_link(repo, library, borrow):
    with borrow() as checkout:
        assert sh(checkout, "cat vendor/lib/code vendor/lib/inner/deep; git status --short").split() == ["1", "deep"]
        assert sh(checkout, "git -C vendor/lib rev-parse HEAD") == library.head()
        assert checkout.commit_work("Nothing") == repo.head()
    repo.git("update-index", "--cacheinfo", f"160000,{library.commit({'code': '2'})},vendor/lib")
    repo.git("commit", "-m", "Update the library")
    with borrow() as checkout:
        assert sh(checkout, "cat vendor/lib/code") == "2"
    assert not SavedWork.objects.exists()


def test_edits_in_a_submodule_are_saved_and_then_undone(repo, library, borrow):
    with borrow() as checkout:
        sh(checkout, "echo edited > vendor/lib/code; echo new > vendor/lib/inner/new")
    saved = SavedWork.objects.get().ref
    assert (repo.show(saved, "vendor/lib/code"), repo.show(saved, "vendor/lib/inner/new")) == ("edited", "new")
    with borrow() as checkout:
        assert sh(checkout, "cat vendor/lib/code; ls vendor/lib/inner").split() == ["1", "deep"]


def test_a_commit_that_only_the_agents_submodule_has_cannot_pass(library, borrow):
    with borrow() as checkout:
        sh(checkout, "cd vendor/lib; echo 2 > code; git commit -qam Two")
        tip = checkout.commit_work("Update the library")
    with pytest.raises(SetupFailed, match="vendor/lib cannot be had"), borrow(tip, purpose="gates"):
        pass


def test_only_the_base_says_where_submodules_come_from(repo, library, borrow):
    repo.git("switch", "-c", "theirs")
    repo.git("submodule", "add", "../inner", "added")
    repo.git("commit", "-m", "Add another")
    lines = []
    with borrow(repo.head(), log=lines.append) as checkout:
        assert sh(checkout, "ls added") == ""
    assert "added stays empty" in lines[0]


def test_a_worktree_made_on_request_has_them_too(api, repo, library, repository):
    worktree = managing.create(repository, "mine", actor="test")
    assert api.get("/api/v1/worktrees").json()[0]["clean"]
    Repo(repo.path / worktree.path).write({"vendor/lib/code": "edited"})
    assert not api.get("/api/v1/worktrees").json()[0]["clean"]
    assert repo.show(managing.delete(worktree.pk, actor="test")[0].ref, "vendor/lib/code") == "edited"


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
def test_lfs_content_comes_with_a_checkout_and_goes_with_a_push(db, repo, remote):
    repo.git("lfs", "install", "--local")
    repo.commit({".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n", "old.bin": "old content"})
    repo.git("push", "origin", "main")
    clone = clones.open_clone(registry.register(f"file://{remote.path}", "test"))
    base = clone.base()
    with checkouts.borrow(clone, base.commit, base.config, branch="tendril/a") as checkout:
        assert sh(checkout, "rm old.bin; git checkout -q .; cat old.bin") == "old content"
        sh(checkout, "echo first > a.bin; git add a.bin; git commit -qm First; echo second > a.bin")
        clone.publish("tendril/a", checkout.commit_work("Second"), None)
    assert remote.show("tendril/a", "a.bin").startswith("version https://git-lfs")
    stored = {file.read_text().strip() for file in remote.path.glob("lfs/objects/*/*/*")}
    assert stored == {"old content", "first", "second"}
