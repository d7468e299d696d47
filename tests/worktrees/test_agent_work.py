"""What becomes of the things that a scripted agent does in its checkout."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_uint32

import pytest

from tendril.core.processes import launcher
from tests.support.checkouts import sh
from worktrees.models import SavedWork
from worktrees.pool import allocation, checkouts
from worktrees.repositories import clones

SECRET = "sk-live-4f9a8b7c6d5e4f3a2b1c"


@pytest.fixture
def with_env_file(repo):
    repo.commit({".tendril.toml": 'copy = [".env"]', ".gitignore": ".env\n"})
    repo.write({".env": f"API_KEY={SECRET}\n"})


def test_commits_are_imported_and_the_rest_is_committed(repo, borrow):
    start = repo.head()
    with borrow(branch="tendril/a") as checkout:
        assert sh(checkout, "git branch --show-current") == "tendril/a"
        sh(checkout, "echo 1 > one; git add -A; git commit -qm 'Add one'; echo 2 > two; rm README.md")
        tip = checkout.commit_work("Add two")
        assert sh(checkout, "git status --short; git rev-parse HEAD") == tip
        assert checkout.commit_work("Nothing") == tip
    assert repo.git("log", "--format=%s", f"{start}..{tip}").splitlines() == ["Add two", "Add one"]
    assert repo.files(tip) == ["one", "two"]
    assert repo.git("branch", "--format=%(refname:short)") == "main"
    assert repo.git("status", "--short") == ""


def test_no_change_is_the_same_commit(repo, borrow):
    with borrow() as checkout:
        sh(checkout, "touch README.md; mkdir -p empty __pycache__ .nyc_output; touch __pycache__/a.pyc .nyc_output/a")
        assert checkout.commit_work("Nothing") == repo.head()
    assert not SavedWork.objects.exists()


@pytest.mark.parametrize(
    "script",
    [
        "git switch -qc other; git add -A; git commit -qm Work",
        "git add -A; git commit -q --amend -m Amended",
        "git add -A; git commit -qm Work; git gc -q --prune=now",
        "git add -A; git commit -qm Work; git switch -q --detach",
        "git checkout -q --orphan fresh; git add -A; git commit -qm Fresh",
        "git reset -q --soft HEAD~1",
        "git stash -qu; git stash pop -q",
        "rm -rf .git",
        "rm -rf .git; git init -q; git add -A; git commit -qm Anew",
        'd=$(git rev-parse --absolute-git-dir); git add -A; git commit -qm Work; rm -rf "$d"/objects/*',
        'd=$(git rev-parse --absolute-git-dir); rm -rf "$d"/*',
        'd=$(git rev-parse --absolute-git-dir); rm "$d/HEAD"; mkfifo "$d/HEAD"',
    ],
)
def test_whatever_it_does_with_git_its_files_arrive_on_top_of_the_start(repo, clone, borrow, script):
    start = repo.commit({"second": "2\n"})
    with borrow(branch="tendril/a") as checkout:
        sh(checkout, f"echo 42 > answer\n{script}")
        tip = checkout.commit_work("Answer")
        assert sh(checkout, "git status --short --branch") == "## tendril/a"
    assert clone.changes(start, tip) == [("A", "answer")]
    assert clone.merge_base(start, tip) == start
    repo.git("fsck", "--strict")


def test_files_in_a_nested_repository_are_work_too(repo, borrow):
    with borrow() as checkout:
        sh(
            checkout,
            "git init -q app; cd app; echo 1 > a; echo b > .gitignore; echo 2 > b; git add a; git commit -qm A",
        )
        sh(checkout, "git add -A; git commit -qm 'Add the app'; git init -q app/deep; echo 3 > app/deep/c")
        assert repo.files(checkout.commit_work("Rest")) == ["README.md", "app/.gitignore", "app/a", "app/deep/c"]


def test_odd_names_and_changes_of_kind(repo, borrow):
    repo.commit({"file": "1", "folder/a": "2", "linked/a": "3", "pipe": "4"})
    with borrow() as checkout:
        sh(checkout, "rm -r file folder linked pipe; mkdir file; echo > file/a; echo > folder; ln -s file linked")
        sh(checkout, r"""mkfifo pipe; echo > ./-x; echo > ':(glob)*'; echo > "$(printf 'a\n\377')" """)
        tip = checkout.commit_work("Odd")
    assert repo.files(tip) == ["-x", ":(glob)*", "README.md", r'"a\n\377"', "file/a", "folder", "linked"]


def as_an_ordinary_user(function, *arguments):
    """Root reads everything, so call it in a thread that has given that up."""

    def give_up_privileges():
        if sys.platform == "linux":
            launcher.call("prctl", launcher.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
            launcher.call("capset", (c_uint32 * 2)(launcher.CAPABILITY_VERSION_3, 0), (c_uint32 * 6)())

    with ThreadPoolExecutor(1, initializer=give_up_privileges) as thread:
        return thread.submit(function, *arguments).result()


@pytest.mark.parametrize("lock", ["chmod 000 new/deep new old file", "chmod 000 .", "chmod -R a-w ."])
def test_work_that_it_made_unreadable_is_not_lost(repo, clone, borrow, lock):
    start = repo.commit({"old/a": "1\n"})
    with borrow() as checkout:
        sh(checkout, f"mkdir -p new/deep; echo 2 | tee old/a new/deep/b file; {lock}")
        tip = as_an_ordinary_user(checkout.commit_work, "Work")
    assert clone.changes(start, tip) == [("A", "file"), ("A", "new/deep/b"), ("M", "old/a")]


def test_hooks_and_config_of_the_agents_never_run_outside_the_sandbox(repo, borrow, tmp_path):
    marker = tmp_path / "ran"
    repo.git("config", "core.hooksPath", "hooks")
    with borrow() as checkout:
        script = f"""
            mkdir hooks; printf '#!/bin/sh\\ntouch {marker}\\n' > hooks/post-index-change; chmod +x hooks/*
            cp hooks/post-index-change hooks/reference-transaction
            git init -q nested; echo 1 > nested/a; git -C nested add a; git -C nested commit -qm A
            echo '* filter=mark' | tee nested/.gitattributes > .gitattributes
            for folder in . nested; do
                git -C $folder config core.fsmonitor 'touch {marker}'
                git -C $folder config filter.mark.clean 'touch {marker}; cat'
            done
        """
        sh(checkout, script)
        assert "nested/a" in repo.files(checkout.commit_work("Work"))
    assert not marker.exists()


@pytest.mark.parametrize(
    "script",
    [
        "true",
        "echo > .gitignore",
        "echo '!.env' > .gitignore; git add -A; git commit -qm All",
        "git add -f .env answer; git commit -qm Forced; git rm -q --cached .env; git commit -qm Undone",
        "echo MORE=1 >> .env; git add -f .; git commit -qm Edited",
        "cp .env backup.txt",
        'git add answer; git commit -qm "Use $(cat .env)"',
        "cp .env backup.txt; git add -A; git commit -qm Copied",
        "git switch -qc side; git add -f .env; git commit -qm Side; git switch -q -",
        "git stash -q --all; git stash apply -q",
    ],
)
def test_copy_files_never_reach_the_repository(repo, borrow, with_env_file, script):
    with borrow(branch="tendril/a") as checkout:
        assert sh(checkout, "cat .env") == "API_KEY=[masked]"
        sh(checkout, f"echo 42 > answer\n{script}")
        tip = checkout.commit_work("Answer")
    assert repo.show(tip, "answer") == "42"
    assert SECRET.encode() not in repo.every_object()


def test_a_copy_file_is_secret_unless_the_commit_holds_the_same(repo, clone, borrow, with_env_file):
    repo.git("hash-object", "-w", ".env")  # as after staging it by mistake
    start = repo.commit({".tendril.toml": 'copy = [".env", "local.ini"]', "example.ini": "debug = 1\n"})
    repo.write({"local.ini": "debug = 1\n"})
    with borrow() as checkout:
        sh(checkout, "cp .env backup.txt; mv example.ini sample.ini")
        assert clone.changes(start, checkout.commit_work("Work")) == [("D", "example.ini"), ("A", "sample.ini")]


def test_a_rewritten_commit_keeps_its_message_and_author(repo, borrow, with_env_file):
    with borrow() as checkout:
        sh(checkout, "echo 1 > a; git add -f .; git commit -qm 'Add a' --author 'Agent <agent@example.com>'")
        assert repo.git("log", "-1", "--format=%an: %s", checkout.commit_work("Rest")) == "Agent: Add a"


@pytest.mark.parametrize("script", ["true", "git add -A; git commit -qm All"])
def test_what_setup_and_tools_made_is_not_work(repo, clone, borrow, script):
    setup = "mkdir -p .venv/lib a.egg-info gen; touch .venv/lib/x a.egg-info/PKG gen/out; echo 2 >> deps.lock"
    start = repo.commit({".tendril.toml": f'setup = "{setup}"', "deps.lock": "1\n"})
    with borrow() as checkout:
        sh(checkout, "mkdir __pycache__; touch .venv/lib/y __pycache__/m.pyc gen/by-hand answer")
        sh(checkout, f"{script}; mkdir target; touch target/CACHEDIR.TAG target/binary")
        assert clone.changes(start, checkout.commit_work("Work")) == [("A", "answer"), ("A", "gen/by-hand")]
        sh(checkout, "echo 3 >> deps.lock")
        assert repo.show(checkout.commit_work("Lock"), "deps.lock") == "1\n2\n3"


@pytest.mark.parametrize("then", ["true", "git commit -qm Logs"])
def test_the_agent_chooses_which_ignored_files_are_tracked(repo, borrow, then):
    repo.commit({"old.log": "", "kept.log": ""})
    with borrow() as checkout:
        sh(checkout, "echo '*.log' > .gitignore; touch sample.log noise.log")
        sh(checkout, f"git add -f sample.log; git rm -q --cached old.log README.md; {then}")
        assert repo.files(checkout.commit_work("Rest")) == [".gitignore", "README.md", "kept.log", "sample.log"]
        assert sh(checkout, "git status --short; ls old.log") == "old.log"


def test_unfinished_work_is_saved_and_can_be_restored(repo, borrow, with_env_file):
    with pytest.raises(KeyError), borrow(branch="tendril/a") as checkout:
        sh(checkout, "echo 1 > one; git add one; git commit -qm One; echo 2 > two")
        raise KeyError
    saved = SavedWork.objects.get(branch="tendril/a")
    subprocess.run(saved.restore_command, shell=True, check=True)
    assert repo.files(f"restored/{saved.commit[:12]}") == [".gitignore", ".tendril.toml", "README.md", "one", "two"]


def test_published_work_is_not_saved_again(clone, borrow):
    with borrow(branch="tendril/a") as checkout:
        sh(checkout, "echo 1 > one; git add one; git commit -qm One; git branch mark; echo 2 > two")
        clone.publish("tendril/a", checkout.commit_work("Two"), None)
    assert not SavedWork.objects.exists()


def test_stashes_and_side_branches_are_saved(repo, borrow):
    with borrow(branch="tendril/a") as checkout:
        sh(checkout, "for n in 1 2; do echo $n > README.md; git stash -q; done")
        sh(checkout, "git switch -qc side; echo 3 > README.md; git commit -qam Side; git switch -q -")
        assert checkout.commit_work("Nothing") == repo.head()
    assert sorted(repo.show(saved.ref, "README.md") for saved in SavedWork.objects.all()) == ["1", "2", "3"]


def test_it_sees_tags_but_not_the_login_of_a_remote(repo, borrow):
    repo.git("tag", "-a", "v1", "-m", "One")
    repo.git("remote", "add", "origin", "https://me:hunter2-hunter2@git.invalid/acme/shop.git")
    with borrow() as checkout:
        assert sh(checkout, "git describe") == "v1"
        assert "hunter2" not in sh(checkout, f"git config --list; cat {repo.path}/.git/config || true")


def test_commands_get_a_port_a_folder_and_only_the_configured_variables(repo, borrow, monkeypatch):
    monkeypatch.setenv("WANTED", "yes")
    monkeypatch.setenv("UNWANTED", "no")
    repo.commit({".tendril.toml": 'env = ["WANTED"]', "api/a": ""})
    with borrow(env={"TENDRIL_PLAN_ID": "p1"}) as checkout:
        assert (
            sh(checkout, "echo $WANTED$UNWANTED $TENDRIL_PLAN_ID $PORT *", dir="api", env={"PORT": "1"}) == "yes p1 1 a"
        )
        assert int(sh(checkout, "echo $PORT")) > 1024
        assert not checkout.run("touch a", read_only=True).ok


def test_the_users_filter_runs_the_users_script_and_not_the_agents(repo, clone):
    repo.commit({"shout.sh": "tr a-z A-Z", ".gitattributes": "*.txt filter=shout"})
    repo.git("config", "filter.shout.clean", "sh shout.sh")
    clone = clones.open_clone(clone.repository)
    with checkouts.borrow(clone, repo.head(), clone.base().config) as checkout:
        sh(checkout, "echo 'echo edited' > shout.sh; echo quiet > a.txt")
        assert repo.show(checkout.commit_work("Work"), "a.txt") == "QUIET"


def test_no_commit_gets_past_the_users_filter(repo, borrow):
    repo.git("config", "filter.hide.clean", "tr a-z n-za-m")
    repo.commit({".gitattributes": "*.enc filter=hide\n"})
    with borrow(branch="tendril/a") as checkout:
        sh(checkout, "echo in the clear > a.enc; git add -A; git commit -qm Add")
        assert repo.show(checkout.commit_work("Work"), "a.enc") == "va gur pyrne"
    assert b"in the clear" not in repo.every_object()


def test_a_new_mode_counts_even_if_the_users_disk_has_none(repo, borrow):
    repo.git("config", "core.fileMode", "false")
    with borrow() as checkout:
        sh(checkout, "chmod +x README.md")
        assert repo.git("ls-tree", checkout.commit_work("Work")).startswith("100755")


def test_a_commit_that_was_not_published_is_saved(borrow):
    with borrow(branch="tendril/a") as checkout:
        sh(checkout, "echo 1 > one")
        tip = checkout.commit_work("One")
    assert SavedWork.objects.get().commit == tip


@pytest.mark.django_db(transaction=True)
def test_an_edit_that_a_person_makes_after_the_last_turn_is_saved(repo, borrow):
    with borrow(branch="tendril/a") as checkout:
        checkout.commit_work("Nothing")
        (checkout.path / "late").write_text("by hand")
    allocation.settle()
    assert repo.show(SavedWork.objects.get().ref, "late") == "by hand"
