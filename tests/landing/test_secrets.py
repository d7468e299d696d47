"""Whatever Tendril would mask is in no commit that it pushes. The agents are scripted."""

import json
import os
import shutil
import sys
from urllib.parse import quote

import pytest

from plans.agents import BUILT_IN
from plans.models import Run
from tests.support import landing
from tests.support.landing import script
from tests.support.needs import need
from worktrees.agent_work.scrubbing import PLACEHOLDER
from worktrees.models import Repository
from worktrees.repositories import registry

SECRET = "sk-live/4f9a8b7c+6d5e4f3a2b1c"
TAKES_IT_OUT = """if grep -q "held a secre[t]" "$PROMPT"; then echo clean > notes; else {}; fi"""


@pytest.fixture
def url_shop(make_shop, tmp_path, home):
    def make(top="", **options):
        shop = make_shop(f'land = "merge"\ncopy = [".env"]\nname = "acme/shop"\n{top}', **options)
        shop.origin, _ = landing.share(shop.repo, tmp_path)
        Repository.objects.all().delete()
        registry.register(f"file://{shop.origin.path}", "test")
        (home / "copy/acme/shop").mkdir(parents=True)
        (home / "copy/acme/shop/.env").write_text(f"API_KEY={SECRET}\n")
        return shop

    return make


def assert_nowhere(shop, plan, secret=SECRET):
    assert secret.encode() not in shop.origin.every_object()
    assert secret not in shop.api.get(f"/api/v1/plans/{plan['id']}/diff").content.decode() + json.dumps(shop.get(plan))


VALUE = "$(cut -d= -f2 .env)"


def test_the_agent_is_asked_to_take_it_out_and_the_clean_change_lands(url_shop):
    shop = url_shop()
    plan = shop.completed(TAKES_IT_OUT.format(f"echo key {VALUE} > notes"))
    shop.settle()
    assert (plan["attempts"], shop.get(plan)["landing"]) == (2, "merged")
    assert shop.origin.show("main", "notes") == "clean"
    assert "Took a secret value out of notes" in plan["logs"]
    assert_nowhere(shop, plan)


def test_an_agent_that_insists_is_held_and_still_nothing_is_pushed(url_shop):
    shop = url_shop()
    plan = shop.completed(f"echo key {VALUE} > notes")
    shop.settle()
    plan = shop.get(plan)
    assert (plan["attempts"], plan["landing"], plan["protected_changes"]) == (2, None, ["notes"])
    assert "notes held a secret value" in plan["landing_detail"]
    assert shop.origin.show(plan["branch"], "notes") == f"key {PLACEHOLDER}"
    assert_nowhere(shop, plan)


@pytest.mark.parametrize(
    "leak",
    [
        f"echo {VALUE} > gone; git add gone; git commit -qm One; git rm -q gone; git commit -qm Two",
        f"printf '\\0%s' {VALUE} > gone; git add gone; git commit -qm One; git rm -q gone",
        f"ln -s {VALUE} gone; git add gone; git commit -qm One; rm gone",
        f"git commit -q --allow-empty -m {VALUE}",
        f'git commit -q --allow-empty -m One --author "{VALUE} <a@example.com>"',
    ],
    ids=["removed later", "binary", "link", "message", "author"],
)
def test_a_secret_that_only_the_history_held_is_removed_and_costs_no_turn(url_shop, leak):
    shop = url_shop()
    plan = shop.completed(leak, "touch feature")
    assert (plan["attempts"], plan["protected_changes"]) == (1, [])
    assert_nowhere(shop, plan)


def test_an_encoded_secret_in_a_files_name_is_removed(url_shop):
    shop, encoded = url_shop("attempts = 1"), quote(SECRET, safe="")
    plan = shop.completed(f"touch cache-$(echo {VALUE} | sed 's,/,%2F,; s,+,%2B,')")
    assert plan["protected_changes"] == [f"cache-{PLACEHOLDER}"]
    assert_nowhere(shop, plan, encoded)


@pytest.mark.parametrize(
    "pack",
    [
        "tar czf $TMPDIR/a --exclude=.git .; mv $TMPDIR/a packed",
        "gzip < .env > $TMPDIR/a; tar cf packed -C $TMPDIR a",
        f"{sys.executable} -m zipfile -c packed .env",
        "(seq 19; cat .env; seq 50) | base64 > packed",
        "gzip < .env | base64 > packed",
    ],
    ids=["tar.gz", "nested", "zip", "across lines of base64", "both"],
)
def test_a_packed_secret_is_removed(url_shop, pack):
    shop = url_shop("attempts = 1")
    plan = shop.completed(pack, "seq 100 | gzip > harmless.gz")
    assert plan["protected_changes"] == ["packed"]
    assert shop.origin.show(plan["branch"], "packed") == PLACEHOLDER


def test_base64_is_cut_out_and_the_rest_of_its_file_stays(url_shop):
    shop = url_shop("attempts = 1")
    plan = shop.completed("(echo 'key: |'; (seq 19; cat .env; seq 50) | base64; echo 'next: 1') > a.yml")
    assert shop.origin.show(plan["branch"], "a.yml") == f"key: |\n{PLACEHOLDER}\nnext: 1"


def test_ordinary_settings_and_the_authors_address_are_left_alone(make_shop):
    shop = make_shop('land = "merge"\ncopy = [".env"]', files={".gitignore": ".env\n"})
    address, settings = "9f8e7d6c5b4a@example.com", "DB_NAME=shop_development\nCACHE_KEY=products_list"
    shop.repo.git("config", "user.email", address)
    shop.repo.write({".env": f"{settings}\nADMIN={address}\nAPI_KEY={SECRET}\n"})
    plan = shop.completed("head -2 .env > .env.example; git add -A; git commit -qm Example")
    assert (plan["attempts"], plan["protected_changes"]) == (1, [])
    assert shop.repo.show(plan["branch"], ".env.example") == settings
    assert set(shop.repo.git("log", "--format=%ae", f"main..{plan['branch']}").split()) == {address}


def test_a_secret_in_lfs_is_not_pushed(url_shop):
    need(shutil.which("git-lfs"), "git-lfs")
    shop = url_shop("attempts = 1", files={".gitattributes": "*.bin filter=lfs -text\n"})
    plan = shop.completed(f"echo {VALUE} and more > dump.bin")
    assert plan["protected_changes"] == ["dump.bin"]
    assert not list(shop.origin.path.glob("lfs/objects/*/*/*"))


def test_a_value_that_the_base_holds_is_no_secret(url_shop):
    shop = url_shop(files={"example.ini": SECRET})
    plan = shop.completed(f"echo key {VALUE} > fixture")
    assert (plan["attempts"], plan["protected_changes"]) == (1, [])
    assert shop.origin.show(plan["branch"], "fixture") == f"key {SECRET}"


def test_index_passwords_and_registry_tokens_count(url_shop, monkeypatch, tmp_path):
    password, token = "index-pass-91c2d7e4", "npm_8f3a61c07d2b4e95"
    (user := tmp_path / "user").mkdir()
    (user / ".npmrc").write_text(f"registry=https://npm.example/\n//npm.example/:_authToken={token}\n")
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.setenv("PIP_INDEX_URL", f"https://me:{password}@index.example/simple")
    shop = url_shop("attempts = 1")
    plan = shop.completed("echo $PIP_INDEX_URL > pip.txt; cp ~/.npmrc npm.txt")
    assert plan["protected_changes"] == ["npm.txt", "pip.txt"]
    assert_nowhere(shop, plan, password)
    assert_nowhere(shop, plan, token)


def test_the_agents_own_key_counts_even_when_its_turn_fails(url_shop, monkeypatch, tmp_path):
    key = "sk-ant-dummy-8f3a61c07d2b4e95"
    (program := tmp_path / "bin" / BUILT_IN["claude-code"].program).parent.mkdir()
    program.write_text("#!/bin/sh\n# scripted\ncat > /dev/null; echo $ANTHROPIC_API_KEY > key.txt; exit 1\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    monkeypatch.setenv("ANTHROPIC_API_KEY", key)
    shop = url_shop()
    plan = shop.run(agent="claude-code")
    assert plan["failure"]["code"] == "AGENT_FAILED"
    assert shop.origin.show(plan["branch"], "key.txt") == PLACEHOLDER
    assert_nowhere(shop, plan, key)


def test_what_a_lost_worker_left_is_cleaned_too(url_shop, monkeypatch):
    shop = url_shop("attempts = 1")
    plan = shop.start(description=script(f"test -e notes || echo key {VALUE} > notes"))
    with monkeypatch.context() as dying, pytest.raises(SystemExit):
        dying.setattr("plans.running.branch.PlanBranch.keep_work", lambda *_: sys.exit())
        dying.setattr("worktrees.pool.allocation.give_back", lambda *_, **__: None)
        shop.work(plan)
    Run.objects.update(lease_expires_at=None)
    plan = shop.work(plan)
    assert "Its last worker was lost" in plan["logs"]
    assert shop.origin.show(plan["branch"], "notes") == f"key {PLACEHOLDER}"
    assert_nowhere(shop, plan)
