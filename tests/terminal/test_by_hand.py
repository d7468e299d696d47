"""`tendril submit`, and the `tendril plans` commands for work by hand, against a real server."""

import re
import signal
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.repos import Repo
from tests.support.terminal import read_until
from tests.support.waiting import wait_for


def test_a_failed_plan_is_checked_out_mended_verified_and_reverted(user):
    slug = user.json("run", "By hand, break it", status=1)["slug"]
    checkout = Repo(Path(user.run("plans", "checkout", slug).stdout.strip()))
    (checkout.path / "broken").rename(checkout.path / "mended.txt")
    assert "not committed: broken, mended.txt" in user.run("plans", "verify", slug, status=1).stderr

    checkout.git("add", "--all")
    checkout.git("commit", "-m", "Mend it")
    user.run("plans", "verify", slug, "--merge")
    assert "mended.txt" in user.repo.files("main")

    assert user.json("plans", "revert", slug, "--reason", "Too early.")["landing"] == "merged"
    assert "mended.txt" not in user.repo.files("main")
    assert "reverted" in user.run("plans", "revert", slug, status=1).stderr


def test_submit_takes_the_present_branch_and_exits_as_run_does(user, tmp_path):
    user.repo.git("worktree", "add", "-b", "ada/quince", str(tmp_path / "ada"))
    own = Repo(tmp_path / "ada")
    own.commit({"broken": "", "quince.txt": "done"}, "Add a quince")
    assert "Mend ada/quince" in user.run("submit", cwd=own.path, status=1).stdout

    own.git("rm", "broken")
    own.git("commit", "-m", "Mend it")
    tip = own.head()
    plan = user.json("submit", "--merge", cwd=own.path)

    assert (plan["title"], plan["landing"], plan["attempts"]) == ("Add a quince", "merged", 0)
    assert "quince.txt" in user.repo.files("main") and own.head() == tip


def test_an_answer_is_for_the_question_that_was_shown(user):
    asked = user.run("run", "For the seen option, ask me", status=4).stdout
    slug, seen = re.search(r"plans answer (\S+) --seen (\w+)", asked).groups()
    user.run("plans", "answer", slug, "--seen", seen, "green", status=4)  # and it asks again

    assert "changed since you saw it" in user.run("plans", "answer", slug, "--seen", seen, "blue", status=1).stderr
    assert "blue" not in user.run("plans", "comments", "list", slug).stdout


def test_a_comment_is_edited_and_deleted(user):
    slug = user.json("plans", "add", "One to comment on")["slug"]
    number = user.json("plans", "comment", slug, "Frist")["id"]

    user.run("plans", "comments", "edit", slug, number, "First")
    assert [comment["text"] for comment in user.json("plans", "comments", "list", slug)] == ["First"]
    user.run("plans", "comments", "delete", slug, number)
    assert user.json("plans", "comments", "list", slug) == []


def answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


@pytest.mark.slow
def test_a_preview_serves_the_plans_commit_until_ctrl_c_and_says_why_it_cannot(new_user):
    serve = f"test -e stop.txt && echo no such app && exit 3; exec {sys._base_executable} -m http.server $PORT"
    user = new_user(f'preview = "{serve}"')
    slug = user.json("run", "Please write elder")["slug"]

    with user.started("plans", "preview", slug) as preview:
        url = read_until(preview.stdout, "http://").strip()
        assert httpx.get(f"{url}/elder.txt", trust_env=False).text == "done\n"
        read_until(preview.stderr, "Serving")
        preview.send_signal(signal.SIGINT)
        read_until(preview.stderr, "Stopped.")
    wait_for(lambda: not answers(url))

    failing = user.json("run", "Please write stop")["slug"]
    said = user.run("plans", "preview", failing, status=1).stderr
    assert "exit code 3" in said and "no such app" in said


def test_a_preview_needs_a_command(user):
    slug = user.json("run", "Please write feijoa")["slug"]

    assert 'preview = "COMMAND"' in user.run("plans", "preview", slug, status=1).stderr
