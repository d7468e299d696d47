import pytest

from plans import jobs, pauses
from plans.models import Pause, PauseKind, Run
from tasks.models import PullRequest
from tendril.core.models import Token
from tests.support.repos import make_repo
from worktrees.models import Repository
from worktrees.repositories import clones, registry


def rename(shop, name="acme/store"):
    shop.reconfigure(f'land = "merge"\nname = "{name}"')
    registry.all_refreshed()


@pytest.mark.slow
def test_a_red_base_still_holds_tasks_and_is_lifted_once_green(auto_shop):
    shop = auto_shop
    red = shop.repo.commit({"broken": ""})
    pauses.pause_for_red_base("local/shop", "main", red, ["tests"])
    rename(shop)
    shop.add("A")
    shop.settle()
    assert (shop.task("A")["status"], Pause.objects.get().name) == ("pending", "acme/store")
    shop.repo.commit({"broken": None})
    shop.settle()
    assert (shop.task("A")["status"], Pause.objects.count()) == ("merged", 0)


def test_a_run_that_knows_the_old_name_counts_towards_the_same_pause(auto_shop):
    pauses.count_failure(PauseKind.SETUP, "local/shop", "one", "It broke.")
    rename(auto_shop)
    pauses.count_failure(PauseKind.SETUP, "local/shop", "two", "It broke.")
    assert list(Pause.objects.values_list("name", "failures")) == [("acme/store", 2)]
    pauses.count_success(PauseKind.SETUP, "local/shop")
    assert not Pause.objects.exists()


def test_tasks_follow_without_losing_their_run_and_the_old_name_still_works(auto_shop):
    shop = auto_shop
    shop.add("A", repo="local/shop")
    jobs.dispatch.drain()
    rename(shop)
    shop.add("B", repo="local/shop")
    shop.settle()
    assert [shop.task(name)["status"] for name in "AB"] == ["merged", "merged"]
    assert shop.task("A")["repo"] == "acme/store"
    assert list(Run.objects.values_list("outcome", flat=True)) == ["OK", "OK"]


def test_tokens_pull_request_records_and_the_copy_folder_follow(auto_shop, home):
    Token.objects.create(agent_id="ours", repos=["local/shop"], hash="a")
    Token.objects.create(agent_id="theirs", repos=["acme/other"], hash="b")
    PullRequest.objects.create(repo="local/shop", pr_number=1)
    (home / "copy/local/shop").mkdir(parents=True)
    rename(auto_shop)
    assert Token.objects.get(agent_id="ours").repos == ["local/shop", "acme/store"]
    assert Token.objects.get(agent_id="theirs").repos == ["acme/other"]
    assert PullRequest.objects.get().repo == "acme/store"
    assert clones.open_clone(Repository.objects.get()).copy_folder == home / "copy/local/shop"


def test_a_name_that_is_taken_is_refused_by_a_note(auto_shop, tmp_path):
    registry.register(make_repo(tmp_path / "other").path, "test")
    rename(auto_shop, "local/other")
    assert "another repository is registered as local/other" in Repository.objects.get(name="local/shop").note
