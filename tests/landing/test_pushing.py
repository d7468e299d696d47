"""A turn is paid for once, whatever becomes of its push. The agent is scripted."""

import threading
from http.server import ThreadingHTTPServer

import pytest
from django.utils import timezone

from plans.models import Pause, Run, Turn, Unpushed
from plans.running.branch import PlanBranch
from tests.support import landing
from tests.support.landing import script
from tests.support.limited_git import LimitedGit
from worktrees.models import Repository
from worktrees.repositories import registry

# Each refuses only new commits, so the plan's branch can be made before the turn.
NEW_COMMITS = "while read old new ref; do git rev-list $new --not --all; done"
NO_NEW_COMMITS = f'test -z "$({NEW_COMMITS})" || {{ echo "commits need a ticket number"; exit 1; }}'
NO_DUMP = f'for c in $({NEW_COMMITS}); do ! git cat-file -e $c:dump 2>/dev/null || {{ echo "no dumps"; exit 1; }}; done'


@pytest.fixture
def shop(make_shop, tmp_path):
    shop = make_shop('land = "merge"')
    shop.origin, shop.teammate = landing.share(shop.repo, tmp_path)
    Repository.objects.all().delete()
    registry.register(f"file://{shop.origin.path}", "test")
    return shop


def set_hook(shop, text):
    hook = shop.origin.path / "hooks/pre-receive"
    hook.write_text(f"#!/bin/sh\n{text}\n")
    hook.chmod(0o755)


def move_to_a_new_host(settings, tmp_path):
    settings.TENDRIL_HOME = tmp_path / "other-home"
    settings.TENDRIL_HOME.mkdir()


@pytest.mark.slow
def test_a_refusal_is_reported_in_the_remotes_words_and_the_turn_is_kept(shop):
    set_hook(shop, NO_NEW_COMMITS)
    shop.add("a", "echo once >> a")
    shop.settle()
    assert shop.task("a")["status"] == "blocked"
    assert "commits need a ticket number" in shop.task("a")["blockedReason"]
    plan = shop.then(shop.plan_of("a"), "run")
    assert plan["failure"]["code"] == "PUSH_REFUSED"

    set_hook(shop, "true")
    shop.post(plan, "run")
    shop.settle()
    assert (shop.task("a")["status"], shop.origin.show("main", "a")) == ("merged", "once")
    assert (Turn.objects.count(), Unpushed.objects.count()) == (1, 0)


def test_a_remote_that_refuses_the_branch_itself_costs_no_turn(shop):
    set_hook(shop, "echo 'branches must start with feature/'; exit 1")
    plan = shop.run(description=script("touch a"))
    assert "branches must start with feature/" in plan["failure"]["detail"]
    assert Turn.objects.count() == 0
    set_hook(shop, "true")
    assert shop.then(plan, "run")["state"] == "Completed"


def test_the_agent_can_mend_what_the_remote_refused(shop):
    set_hook(shop, NO_DUMP)
    plan = shop.run(description=script('if grep -q "no dump[s]" "$PROMPT"; then rm dump; else touch dump feature; fi'))
    assert plan["failure"]["code"] == "PUSH_REFUSED"
    shop.post(plan, "annotations", {"text": "Take out what it refuses."}, status=201)
    plan = shop.then(plan, "revise")
    assert plan["state"] == "Completed", plan["logs"]
    assert shop.origin.head(plan["branch"]) == plan["commit"]
    assert {"feature", "dump"} & set(shop.origin.files(plan["branch"])) == {"feature"}


@pytest.mark.parametrize("next_host", ["same", "other"])
def test_an_outage_during_the_turn_waits_and_repeats_nothing(shop, monkeypatch, settings, tmp_path, next_host):
    keep_work, away = PlanBranch.keep_work, tmp_path / "away"
    monkeypatch.setattr(PlanBranch, "keep_work", lambda *args: (keep_work(*args), shop.origin.path.rename(away)))
    plan = shop.run(description=script("echo once >> a"))
    assert (plan["state"], plan["phase"]) == ("Running", "waiting")

    away.rename(shop.origin.path)
    if next_host == "other":
        move_to_a_new_host(settings, tmp_path)
    Run.objects.update(not_before=None)
    plan = shop.work(plan)
    assert (plan["state"], shop.origin.show(plan["branch"], "a"), Turn.objects.count()) == ("Completed", "once", 1)


def test_work_that_was_lost_with_its_host_is_done_again(shop, settings, tmp_path):
    set_hook(shop, NO_NEW_COMMITS)
    plan = shop.run(description=script("echo once >> a"))
    Unpushed.objects.update(pack=b"")
    set_hook(shop, "true")
    move_to_a_new_host(settings, tmp_path)
    plan = shop.then(plan, "run")
    assert (plan["state"], plan["attempts"], shop.origin.show(plan["branch"], "a")) == ("Completed", 1, "once")
    assert "never left its host" in plan["logs"]


def test_what_the_base_has_dropped_stays_out_although_the_merge_was_lost_with_its_host(shop, settings, tmp_path):
    before = shop.origin.head("main")
    landing.push(shop.teammate, {"dropped": ""})
    plan = shop.run(description=script("touch a"))
    shop.teammate.git("push", "--force", "origin", f"{before}:main")
    set_hook(shop, NO_NEW_COMMITS)
    shop.post(plan, "annotations", {"text": "Look again."}, status=201)
    assert shop.then(plan, "revise")["failure"]["code"] == "PUSH_REFUSED"
    Unpushed.objects.update(pack=b"")
    set_hook(shop, "true")
    move_to_a_new_host(settings, tmp_path)

    plan = shop.then(plan, "run")

    assert (plan["state"], "dropped" in shop.origin.files(plan["branch"])) == ("Completed", False)


def test_a_push_that_is_too_large_is_a_refusal_which_the_agent_can_mend(shop, cleanup):
    server = ThreadingHTTPServer(("127.0.0.1", 0), LimitedGit)
    server.origin = shop.origin.path
    threading.Thread(target=server.serve_forever, daemon=True).start()
    cleanup.callback(server.server_close)
    cleanup.callback(server.shutdown)
    Repository.objects.all().delete()
    registry.register(f"http://127.0.0.1:{server.server_port}/acme/shop.git", "test")
    steps = "if [ -e pic.png ]; then rm pic.png; else touch feature; head -c 300000 /dev/urandom > pic.png; fi"
    plan = shop.run(description=script(steps))
    assert (plan["failure"] or {}).get("code") == "PUSH_REFUSED", plan["phase_detail"]
    shop.post(plan, "annotations", {"text": "Take the picture out."}, status=201)
    assert shop.then(plan, "revise")["state"] == "Completed"


@pytest.mark.slow
def test_a_remote_that_refuses_everything_pauses_the_repository_and_blocks_no_task(shop):
    set_hook(shop, "echo 'Internal Server Error'; exit 1")
    for name in "abcdef":
        shop.add(name)
    shop.settle()
    assert "Internal Server Error" in shop.task("f")["blockedReason"]
    set_hook(shop, "true")
    Pause.objects.update(probe_at=timezone.now())
    shop.settle()
    assert [shop.task(name)["status"] for name in "abcdef"] == ["merged"] * 6
    assert Turn.objects.count() == 6
