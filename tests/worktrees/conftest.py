import pytest

from tests.support.repos import Repo
from worktrees.pool import allocation, checkouts


@pytest.fixture(autouse=True)
def cleaning_ends_with_the_test(home):
    yield
    allocation.settle()


@pytest.fixture
def borrow(clone):
    """Borrow a checkout of the base as it is now."""

    def borrow(commit=None, **options):
        base = clone.base()
        return checkouts.borrow(clone, commit or base.commit, base.config, **options)

    return borrow


@pytest.fixture
def remote(repo, tmp_path):
    """A bare repository that `repo` has as its origin."""
    repo.git("clone", "--bare", repo.path, tmp_path / "acme/shop.git")
    repo.git("remote", "add", "origin", tmp_path / "acme/shop.git")
    repo.git("fetch", "origin")
    repo.git("branch", "--set-upstream-to=origin/main")
    return Repo(tmp_path / "acme/shop.git")


@pytest.fixture
def teammate(remote, tmp_path):
    remote.git("clone", remote.path, tmp_path / "teammate")
    return Repo(tmp_path / "teammate")
