"""Work under way when the base is renamed, or while the user is in the middle of a git command on it."""

import subprocess

import pytest

from plans.models import Run
from tests.support import landing
from worktrees.models import Repository
from worktrees.repositories import registry


@pytest.mark.slow
def test_everything_waits_for_a_base_that_is_gone_and_then_lands_on_its_successor(make_shop):
    shop = make_shop()
    queued, running = shop.completed("touch queued"), shop.start(description=landing.script("touch running"))
    shop.repo.git("branch", "-m", "main", "trunk")
    shop.repo.git("switch", "-c", "alice/wip")
    before = shop.repo.head()
    shop.add("pending")
    shop.merge(queued)
    shop.settle()
    reasons = (
        shop.get(queued)["landing_detail"],
        shop.get(running)["phase_detail"],
        shop.task("pending")["blockedReason"],
    )
    assert all("The base branch main is gone" in reason for reason in reasons)

    shop.repo.git("switch", "trunk")
    shop.reconfigure('base = "trunk"\nland = "merge"')
    Run.objects.update(not_before=None)
    shop.settle()
    assert {"queued", "running", "pending"} <= set(shop.repo.files("trunk"))
    assert shop.repo.head("alice/wip") == before


@pytest.mark.parametrize("kind", ["url", "remote"])
@pytest.mark.parametrize("change", ["rename", "switch"])
def test_a_plan_follows_the_remotes_head_even_during_its_gates(make_shop, tmp_path, after_the_gates, kind, change):
    shop = make_shop('remote = "origin"')
    origin, _ = landing.share(shop.repo, tmp_path)
    origin.git("branch", "alice/wip")
    if kind == "url":
        Repository.objects.all().delete()
        registry.register(f"file://{origin.path}", "test")

    def move_on():
        origin.git("branch", "-m" if change == "rename" else "-c", "main", "trunk")
        origin.git("symbolic-ref", "HEAD", "refs/heads/trunk")

    plan = shop.completed("touch a")
    after_the_gates(move_on)
    [plan] = shop.merge(plan)
    assert origin.git("branch", "--format=%(refname:short)", "--contains", plan["landed_commit"]) == "trunk"


def test_a_plan_waits_for_the_users_git_am_without_running_the_gates(shop):
    plan = shop.completed("touch a")
    shop.repo.commit({"answer": "1\n"})
    subprocess.run(
        "git format-patch -1 --stdout | git -c user.name=A -c user.email=a@b am", shell=True, cwd=shop.repo.path
    )
    [plan] = shop.merge(plan)
    assert "main is in the middle of a git am" in plan["landing_detail"]
    assert (plan["landing"], shop.batches()) == ("queued", [])
    shop.repo.git("am", "--abort")
    shop.look()
    assert shop.get(plan)["landing"] == "merged"
