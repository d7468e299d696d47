"""Real keys in a HOME of the test's own, and a remote that takes only commits whose signature is good."""

import shutil
import subprocess
import tempfile

import pytest

from plans.models import Run, Turn
from plans.troubles import signing_key
from tendril.console import inbox
from tests.landing.test_conflict_lines import appending, landings
from tests.support import landing
from tests.support.needs import need
from tests.support.repos import make_repo
from worktrees.git import signing
from worktrees.models import Repository, SavedWork
from worktrees.repositories import clones, registry

ONLY_SIGNED = """#!/bin/sh
while read old new ref; do
    for commit in $(git rev-list $new --not --all 2>/dev/null); do
        git verify-commit $commit 2>/dev/null || { echo "$commit is not signed" | tee -a refusals; exit 1; }
    done
done
"""
OWN_COMMIT = "echo one > one; git add one; git commit -qm 'First, by the agent' --author 'Ann <ann@example.com>'"


def run(*words):
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


def configure(**values):
    for name, value in values.items():
        run("git", "config", "--global", name.replace("_", "."), str(value))


@pytest.fixture
def ssh_key(own_home):
    (key := own_home / ".ssh/id").parent.mkdir()
    run(need(shutil.which("ssh-keygen"), "ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key)
    (signers := own_home / "signers").write_text(f"una@example.com {key.with_suffix('.pub').read_text()}")
    configure(user_name="Una", user_email="una@example.com", gpg_format="ssh", user_signingkey=key)
    configure(gpg_ssh_allowedSignersFile=signers)
    return key


@pytest.fixture
def gpg_key(own_home, monkeypatch):
    gpg = need(shutil.which("gpg"), "gpg")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # short enough for its agent's socket
        monkeypatch.setenv("GNUPGHOME", folder)
        run(gpg, "--batch", "--passphrase", "", "--quick-generate-key", "Una <una@example.com>", "ed25519")
        configure(user_name="Una", user_email="una@example.com")
        yield
        run("gpgconf", "--homedir", folder, "--kill", "gpg-agent")


@pytest.fixture
def strict_shop(make_shop, tmp_path):
    def make(top='land = "merge"', *, by_url=True):
        shop = make_shop(top)
        shop.origin, shop.teammate = landing.share(shop.repo, tmp_path)
        (hook := shop.origin.path / "hooks/pre-receive").write_text(ONLY_SIGNED)
        hook.chmod(0o755)
        configure(commit_gpgsign="yes")
        if by_url:
            Repository.objects.all().delete()
            registry.register(f"file://{shop.origin.path}", "test")
        return shop

    return make


def refused(shop):
    return (shop.origin.path / "refusals").exists()


@pytest.mark.slow
@pytest.mark.parametrize("key", ["ssh_key", "gpg_key"])
def test_a_plans_commits_are_signed_before_they_are_judged_and_so_is_what_lands(request, key, strict_shop):
    request.getfixturevalue(key)
    shop = strict_shop("")
    plan = shop.completed(OWN_COMMIT, "echo two > two")
    assert shop.origin.head(plan["branch"]) == plan["commit"]
    assert shop.origin.git("log", "--format=%G? %an %cn %s", f"main..{plan['branch']}").splitlines() == [
        "G Una Una Change",
        "G Ann Una First, by the agent",
    ]
    (plan,) = shop.merge(plan)
    assert shop.origin.git("log", "-1", "--format=%G? %H") == f"G {plan['landed_commit']}"
    assert not refused(shop)
    assert not SavedWork.objects.exists()


@pytest.mark.slow
def test_so_are_merges_of_the_base_and_of_several_parents(ssh_key, strict_shop):
    shop = strict_shop("")
    shop.add("a", "echo a > answer")
    shop.add("b")
    shop.add("c", dependencies=["a", "b"])
    shop.settle()
    landing.push(shop.teammate, {"news": "signed by a teammate"})
    shop.post(shop.plan_of("c"), "annotations", {"text": "Once more."}, status=201)
    shop.then(shop.plan_of("c"), "revise")
    shop.post(shop.plan_of("c"), "merge", {"stack": True})
    shop.settle()
    assert [shop.task(name)["status"] for name in "abc"] == ["merged"] * 3
    assert shop.origin.git("log", "-4", "--format=%G?").split() == ["G"] * 4
    assert not refused(shop)


@pytest.mark.slow
def test_and_so_is_what_a_conflict_is_resolved_on(ssh_key, strict_shop):
    shop = strict_shop()
    plans = appending(shop, "abc")
    shop.settle()
    assert (landings(shop, plans), refused(shop)) == (["merged"] * 3, False)


@pytest.mark.slow
def test_without_the_key_a_run_waits_and_its_turn_is_kept(ssh_key, strict_shop):
    shop = strict_shop()
    away = ssh_key.rename(ssh_key.with_name("away"))
    shop.add("a", OWN_COMMIT, "echo once >> a")
    shop.settle()
    waiting = shop.plan_of("a")["waiting"]
    assert "commit.gpgsign is set, but git cannot sign" in waiting["detail"]
    assert str(ssh_key) in waiting["detail"]
    assert [item.kind for item in inbox.items()] == [inbox.Kind.BROKEN]

    away.rename(ssh_key)
    Run.objects.update(not_before=None)
    shop.settle()
    assert (shop.task("a")["status"], shop.origin.show("main", "a"), Turn.objects.count()) == ("merged", "once", 1)
    assert (list(inbox.items()), refused(shop)) == ([], False)


@pytest.mark.slow
def test_the_inbox_tells_of_a_lost_key_before_any_turn_and_only_until_it_is_back(ssh_key, strict_shop):
    shop = strict_shop("")
    shop.add("a")
    shop.add("b")
    shop.settle()
    away = ssh_key.rename(ssh_key.with_name("away"))
    shop.add("c", dependencies=["a", "b"])  # what it is built on must be signed
    shop.settle()
    signing_key.try_again()
    assert [item.kind for item in inbox.items()].count(inbox.Kind.BROKEN) == 1

    away.rename(ssh_key)
    signing_key.try_again()
    assert inbox.Kind.BROKEN not in [item.kind for item in inbox.items()]


@pytest.mark.slow
def test_at_a_path_a_locked_key_holds_only_the_landing(ssh_key, strict_shop):
    shop = strict_shop('remote = "origin"', by_url=False)
    run("ssh-keygen", "-q", "-p", "-P", "", "-N", "a passphrase", "-f", ssh_key)
    before = shop.origin.head()
    (plan,) = shop.merge(shop.completed(f"touch a; cat {ssh_key} > stolen || rm stolen"))
    assert (plan["landing"], shop.origin.head()) == ("queued", before)
    (item,) = inbox.items()
    assert "git cannot sign" in item.reason

    run("ssh-keygen", "-q", "-p", "-P", "a passphrase", "-N", "", "-f", ssh_key)
    shop.look()
    assert shop.get(plan)["landing"] == "merged"
    assert shop.origin.git("log", "-1", "--format=%G?", "--name-only").split() == ["G", "a"]


def test_a_signed_copy_keeps_tree_parents_author_and_message(ssh_key, tmp_path):
    repo = make_repo(tmp_path / "shop")
    message = "Größe\n\n# no comment\n\n  indented  \n"
    repo.git("commit", "--allow-empty", "--cleanup=verbatim", "-m", message, "--date=2001-02-03T04:05:06+0530")
    clone = clones.open_clone(Repository(source=str(repo.path)))
    assert signing.signed(clone, repo.head()) == repo.head()

    configure(commit_gpgsign="true")
    clone = clones.open_clone(Repository(source=str(repo.path)))
    copy, layout = signing.signed(clone, repo.head()), "--format=%T %P %an %ae %aI [%B]"
    assert repo.git("log", "-1", layout, copy) == repo.git("log", "-1", layout)
    repo.git("verify-commit", copy)

    objects = repo.git("count-objects")
    signing.try_out(clone)
    assert repo.git("count-objects") == objects
    ssh_key.unlink()
    with pytest.raises(signing.SigningFailed):
        signing.try_out(clone)
