"""Once the base is known it follows a remote's HEAD or the config, and is never guessed again."""

import pytest

from tests.support.repos import make_repo
from worktrees.models import Repository
from worktrees.repositories import clones, registry
from worktrees.repositories.bases import BaseMissing
from worktrees.repositories.default_branches import OWN

pytestmark = pytest.mark.django_db


def base(fetch=True):
    """As a new run would find it."""
    return clones.open_clone(Repository.objects.get()).base(fetch).branch


@pytest.fixture(params=["url", 'remote = "origin"', 'land = "pr"'])
def origin(request, repo, remote):
    """A remote whose main is the base, and which has other branches that could be taken for it."""
    repo.commit({".tendril.toml": "" if request.param == "url" else request.param})
    repo.git("push", "origin", "main", "main:alice/wip", "main:master")
    registry.register(f"file://{remote.path}" if request.param == "url" else repo.path, "test")
    assert base() == "main"
    return remote


def test_a_rename_on_the_remote_is_followed(origin):
    origin.git("branch", "-m", "main", "trunk")
    assert (base(), base(fetch=False)) == ("trunk", "trunk")
    origin.git("branch", "main", "trunk")
    assert base() == "trunk"


def test_a_switch_of_the_remotes_default_branch_is_followed(origin):
    origin.git("symbolic-ref", "HEAD", "refs/heads/master")
    assert (base(), base(fetch=False)) == ("master", "master")


def test_a_branch_that_appears_under_a_dangling_head_is_not_followed(origin):
    origin.git("symbolic-ref", "HEAD", "refs/heads/later")
    assert base() == "main"
    origin.git("branch", "later", "main")
    assert (base(), base(), base(fetch=False)) == ("main", "main", "main")
    origin.git("update-ref", "-d", "refs/heads/main")
    assert base() == "later"


@pytest.mark.parametrize("by_url", [True, False])
def test_nor_is_it_if_the_head_dangled_from_the_start(repo, remote, by_url):
    repo.commit({".tendril.toml": 'remote = "origin"'})
    remote.git("symbolic-ref", "HEAD", "refs/heads/master")  # as `git init --bare` leaves it
    registry.register(f"file://{remote.path}" if by_url else repo.path, "test")
    remote.git("branch", "master", "main")
    assert (base(), base()) == ("main", "main")


def test_a_base_found_by_origin_head_stays_until_the_remotes_head_moves(repo, remote):
    repo.commit({".tendril.toml": 'remote = "origin"'})
    repo.git("branch", "develop")
    repo.git("push", "origin", "main", "develop", "main:trunk")
    repo.git("remote", "set-head", "origin", "develop")
    registry.register(repo.path, "test")
    assert (base(), base()) == ("develop", "develop")
    remote.git("symbolic-ref", "HEAD", "refs/heads/trunk")
    assert (base(), base()) == ("trunk", "trunk")


def test_the_remotes_default_branch_can_name_a_base_and_take_that_back(origin, teammate):
    teammate.git("pull")
    for setting, expected in (('base = "master"', "master"), ("", "main")):
        teammate.commit({".tendril.toml": setting})
        teammate.git("push")
        assert (base(), base(fetch=False)) == (expected, expected)


def test_a_plans_branch_is_never_followed(origin):
    origin.git("branch", "tendril/a")
    origin.git("symbolic-ref", "HEAD", "refs/heads/tendril/a")
    assert base() == "main"


def test_a_base_that_the_remote_has_deleted_is_waited_for(origin):
    origin.git("update-ref", "-d", "refs/heads/main")
    with pytest.raises(BaseMissing, match="main is gone from the remote origin"):
        base()
    with pytest.raises(BaseMissing, match="default branch"):
        registry.known_config(Repository.objects.get())
    origin.git("symbolic-ref", "HEAD", "refs/heads/master")
    assert base() == "master"
    assert registry.known_config(Repository.objects.get()).remote == "origin"


def test_the_remotes_base_needs_no_local_branch(origin, repo):
    repo.git("branch", "-m", "main", "mine")
    assert base() == "main"


def test_a_base_in_the_config_beats_the_remotes_head(origin, teammate):
    teammate.git("switch", "master")
    teammate.commit({".tendril.toml": 'base = "main"'})
    teammate.git("push")
    origin.git("symbolic-ref", "HEAD", "refs/heads/master")
    assert base() == "main"


def test_the_head_of_a_remote_that_is_a_checkout_is_not_followed(repo):
    registry.register(f"file://{repo.path}", "test")
    repo.git("switch", "-c", "feature")
    assert base() == "main"
    repo.git("branch", "-m", "main", "trunk")
    with pytest.raises(BaseMissing, match="check out its successor and commit"):
        base()
    repo.git("switch", "trunk")
    repo.commit({".tendril.toml": 'base = "trunk"'})
    assert base() == "trunk"


@pytest.mark.parametrize("setting", ["", 'base = "main"'])
def test_a_local_rename_waits_until_the_config_names_the_successor(repo, setting):
    repo.commit({".tendril.toml": setting})
    registry.register(repo.path, "test")
    repo.git("branch", "master")
    repo.git("branch", "-m", "main", "trunk")
    with pytest.raises(BaseMissing, match="main is gone"):
        base()
    assert "main is gone" in Repository.objects.get().note
    repo.commit({".tendril.toml": 'base = "trunk"'})
    assert (base(), Repository.objects.get().note) == ("trunk", "")
    repo.git("switch", "master")
    assert base() == "trunk"


def test_a_usual_name_that_appears_later_is_not_the_base(tmp_path):
    repo = make_repo(tmp_path / "any", branch="trunk")
    registry.register(repo.path, "test")
    repo.git("branch", "main")
    repo.git("branch", "master")
    assert base() == "trunk"


def test_a_stale_origin_head_is_not_followed(repo, remote):
    repo.git("remote", "set-head", "origin", "main")
    repo.git("branch", "-m", "main", "trunk")
    registry.register(repo.path, "test")
    repo.git("branch", "main")
    assert base() == "trunk"


def test_a_bare_repositorys_own_head_is_followed(remote):
    registry.register(remote.path, "test")
    remote.git("branch", "alice/wip")
    remote.git("branch", "-m", "main", "trunk")
    assert base() == "trunk"


def test_a_named_base_outlives_the_branch_that_named_it(repo):
    repo.git("branch", "next")
    repo.commit({".tendril.toml": 'base = "next"'})
    registry.register(repo.path, "test")
    repo.git("switch", "-c", "feature", "next")
    repo.git("branch", "-D", "main")
    assert base() == "next"


@pytest.mark.parametrize("setting", ["", 'base = "trunk"'])
def test_a_row_from_the_first_release_keeps_its_base(repo, repository, setting):
    repo.git("branch", "trunk")
    repo.commit({".tendril.toml": setting})
    Repository.objects.update(base_branch="trunk", defaults={})
    assert (base(), Repository.objects.get().defaults[OWN][0]) == ("trunk", "main" if setting else "trunk")


def test_a_host_that_has_not_fetched_the_new_base_does_so(remote):
    clones.open_clone(registry.register(f"file://{remote.path}", "test"))
    remote.git("branch", "-m", "main", "trunk")
    Repository.objects.update(base_branch="trunk", defaults={OWN: ["trunk", "trunk"]})
    assert base(fetch=False) == "trunk"
