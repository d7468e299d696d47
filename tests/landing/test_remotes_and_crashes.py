import shutil

import pytest
from django.utils import timezone

from plans import jobs
from plans.merge_queue import advancing, outcomes
from plans.merge_queue.models import MergeQueue
from tests.landing.conftest import stuck
from tests.support import landing
from tests.support.landing import push, trailers
from tests.support.repos import Repo
from worktrees.models import Repository
from worktrees.repositories import registry
from worktrees.repositories.clones import Clone


@pytest.fixture
def share(tmp_path):
    def share(shop, kind):
        """Make a remote's main the base, for a repository that is registered by its path or by its URL."""
        shop.origin, shop.teammate = landing.share(shop.repo, tmp_path)
        if kind == "url":
            Repository.objects.all().delete()
            registry.register(f"file://{shop.origin.path}", "test")
        return shop

    return share


@pytest.fixture(params=["remote", "url"])
def shared_shop(request, make_shop, share):
    return share(make_shop('remote = "origin"'), request.param)


@pytest.fixture(params=["local", "remote", "url"])
def any_shop(request, make_shop, share):
    if request.param != "local":
        return share(make_shop('remote = "origin"'), request.param)
    shop = make_shop()
    shop.origin = shop.repo
    return shop


def test_a_teammate_who_pushes_first_is_kept_and_the_gates_run_again(shared_shop, after_the_gates):
    shop = shared_shop
    plan = shop.completed("touch a")
    after_the_gates(lambda: push(shop.teammate, {"theirs": ""}))
    [plan] = shop.merge(plan)
    assert plan["landing"] == "merged"
    assert shop.origin.head("main~") == shop.teammate.head()
    assert shop.batches() == [(1, True), (1, True)]
    assert shop.origin.git("branch", "--list", "tendril/*") == ""


@pytest.mark.slow
def test_the_users_checkout_follows_the_remote_but_its_own_commits_stay_private(make_shop, share):
    shop = share(make_shop('remote = "origin"'), "remote")
    shop.merge(shop.completed("touch a"))
    assert (shop.repo.path / "a").exists()
    private = shop.repo.commit({"private": ""})
    shop.merge(shop.completed("touch b"))
    assert shop.repo.head() == private
    assert set(shop.origin.files("main")) & {"a", "b", "private"} == {"a", "b"}


def test_without_remote_nothing_is_pushed(shop, share):
    before = share(shop, "local").origin.git("for-each-ref")
    assert shop.merge(shop.completed("touch a"))[0]["landing"] == "merged"
    assert shop.origin.git("for-each-ref") == before


def test_an_unreachable_remote_makes_plans_wait(shared_shop, tmp_path):
    shop = shared_shop
    plan = shop.completed("touch a")
    shop.origin.path.rename(tmp_path / "away")
    [plan] = shop.merge(plan)
    assert plan["landing"] == "queued"
    assert "git fetch failed" in plan["landing_detail"]
    (tmp_path / "away").rename(shop.origin.path)
    shop.look()
    assert shop.get(plan)["landing"] == "merged"


@pytest.mark.slow
def test_a_refused_plan_waits_with_the_remotes_words_and_the_others_land(make_shop, share):
    shop = share(make_shop('remote = "origin"'), "remote")
    hook = shop.origin.path / "hooks/update"
    hook.write_text('#!/bin/sh\nif git cat-file -e "$3:huge"; then echo that file is too large; exit 1; fi\n')
    hook.chmod(0o755)
    first, refused, last = shop.merge(*(shop.completed(f"touch {name}") for name in ("a", "huge", "b")))
    assert [plan["landing"] for plan in (first, refused, last)] == ["merged", "queued", "merged"]
    assert "that file is too large" in refused["landing_detail"]
    assert [plan.pk for plan in stuck()] == [refused["id"]]

    earlier = len(shop.batches())
    assert shop.merge(shop.completed("touch c"))[0]["landing"] == "merged"
    assert {size for size, _ in shop.batches()[earlier:]} == {1}  # it spoils no further batch
    hook.unlink()
    shop.look()
    assert shop.get(refused)["landing"] == "merged"


def test_a_push_that_keeps_failing_is_put_before_a_person_once(make_shop, share, tmp_path):
    shop = share(make_shop('remote = "origin"'), "remote")
    shop.repo.git("config", "remote.origin.pushurl", tmp_path / "nowhere")
    [plan] = shop.merge(shop.completed("touch a"))
    since = stuck().get().needs_person_since
    shop.look()
    assert stuck().get().needs_person_since == since
    assert shop.get(plan)["landing_detail"].startswith("The merge queue cannot go on")


def test_a_merged_branch_that_could_not_be_deleted_is_deleted_later(make_shop, share):
    shop = share(make_shop(), "url")
    shop.origin.git("config", "receive.denyDeletes", "true")
    [plan] = shop.merge(shop.completed("touch a"))
    assert (plan["landing"], shop.origin.git("branch", "--list", "tendril/*").strip()) == ("merged", plan["branch"])
    MergeQueue.objects.update(nudged=True)
    assert not MergeQueue.objects.due()
    shop.origin.git("config", "receive.denyDeletes", "false")
    shop.look()
    assert shop.origin.git("branch", "--list", "tendril/*") == ""


def test_a_host_that_has_never_seen_the_plan_lands_it(make_shop, share, settings, tmp_path):
    shop = share(make_shop(), "url")
    plan = shop.completed("touch a")
    push(shop.teammate, {"theirs": ""})
    settings.TENDRIL_HOME, settings.TENDRIL_HOST = tmp_path / "other", "other"
    settings.TENDRIL_HOME.mkdir()
    assert shop.merge(plan)[0]["landing"] == "merged"
    assert {"a", "theirs"} <= set(shop.origin.files("main"))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
@pytest.mark.parametrize("kind", ["remote", "url"])
def test_lfs_objects_travel_with_the_push(make_shop, share, tmp_path, kind):
    shop = make_shop('remote = "origin"', files={".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"})
    share(shop, kind).repo.git("remote", "set-url", "origin", f"file://{shop.origin.path}")
    assert shop.merge(shop.completed("echo large > data.bin"))[0]["landing"] == "merged"
    assert "oid sha256:" in shop.origin.show("main", "data.bin")
    reader = Repo(tmp_path / "reader")
    shop.repo.git("clone", f"file://{shop.origin.path}", reader.path)
    reader.git("lfs", "install", "--local")
    reader.git("lfs", "pull")
    assert (reader.path / "data.bin").read_text() == "large\n"


class Killed(BaseException):
    pass


def die_at(monkeypatch, owner, name, shop):
    def die(*_, **__):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(owner, name, die)
        shop.look()


@pytest.mark.slow
@pytest.mark.parametrize(
    "step", [(advancing, "advance"), (outcomes, "merged"), (Clone, "delete_branch")], ids=lambda step: step[1]
)
def test_a_worker_may_die_at_any_step_and_each_plan_lands_once(any_shop, monkeypatch, step):
    shop = any_shop
    plans = [shop.post(shop.completed(f"touch {name}"), "merge") for name in "ab"]
    die_at(monkeypatch, *step, shop)
    shop.look()
    plans = list(map(shop.get, plans))
    assert trailers(shop.origin, "Tendril-Plan") == [plan["id"] for plan in plans]
    assert [plan["landed_commit"] for plan in plans] == [shop.origin.head("main~"), shop.origin.head("main")]
    assert shop.origin.git("branch", "--list", "tendril/*") == shop.repo.git("branch", "--list", "tendril/*") == ""


def test_a_landing_is_found_after_a_crash_even_if_it_was_reverted_or_withdrawn_since(shop, monkeypatch):
    reverted, withdrawn = (shop.post(shop.completed(f"touch {name}"), "merge") for name in "ab")
    die_at(monkeypatch, outcomes, "merged", shop)
    tip = shop.repo.commit({"a": None})
    shop.repo.path.rename(away := shop.repo.path.with_name("away"))  # or it is too late to cancel
    shop.look()
    away.rename(shop.repo.path)
    shop.post(withdrawn, "cancel")
    shop.look()
    assert shop.get(reverted)["landing"] == shop.get(withdrawn)["landing"] == "merged"
    assert shop.repo.head() == tip


def test_a_worker_that_has_lost_its_lease_neither_pushes_nor_writes(any_shop, after_the_gates):
    shop = any_shop
    start, plan = shop.origin.head("main"), shop.completed("touch a")
    after_the_gates(lambda: MergeQueue.objects.update(lease_token="another worker's"))
    [plan] = shop.merge(plan)
    assert (plan["landing"], shop.origin.head("main")) == ("queued", start)

    MergeQueue.objects.update(lease_expires_at=timezone.now())
    jobs.merges.drain()
    assert trailers(shop.origin, "Tendril-Plan") == [plan["id"]]
