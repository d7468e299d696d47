"""Reading history, and moving branches here and on a remote."""

import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from plans import sizes
from tests.support.repos import Repo
from worktrees.errors import BranchMoved, EditsInTheWay, GitError
from worktrees.git import command, deadlines, history


@pytest.fixture
def aside(repo):
    """Make a commit on top of main that is on no branch."""

    def aside(files):
        repo.git("switch", "--detach")
        repo.write(files)
        repo.git("add", "--force", "--", *files)
        repo.git("commit", "-m", "Aside")
        commit = repo.head()
        repo.git("switch", "main")
        return commit

    return aside


def test_queries(repo, clone):
    first = repo.head()
    second = repo.commit({"README.md": None, "docs/é.md": "A project.\n", "blob": b"\0\xff"})
    assert clone.changes(first, second) == [("D", "README.md"), ("A", "blob"), ("A", "docs/é.md")]
    assert clone.files(second) == ["blob", "docs/é.md"]
    assert [clone.read(second, path) for path in ("blob", "docs", "none")] == [b"\0\xff", None, None]
    assert (clone.tip("main"), clone.tip("none"), clone.tree("main")) == (second, None, repo.head("HEAD^{tree}"))
    assert (clone.is_ancestor(first, second), clone.is_ancestor(second, first)) == (True, False)
    assert "rename to docs/é.md" in clone.diff(first, second)


def test_a_long_diff_is_cut_between_files(repo, clone, monkeypatch):
    monkeypatch.setattr(history, "MAX_DIFF_BYTES", 1000)
    diff = clone.diff(repo.head(), repo.commit({"a": "short\n", "b": "long\n" * 100_000}))
    assert "+short\n[The rest is cut" in diff
    assert sizes.of(diff.replace("The rest is cut", "Worded otherwise"))["is_cut"]


def test_merging_names_conflicts_and_touches_no_checkout(repo, clone, aside):
    one, other, rival = aside({"README.md": "1\n"}), aside({"new": ""}), aside({"README.md": "2\n"})
    merged = clone.merge_trees(one, other)
    assert (repo.files(merged.tree), merged.conflicts) == (["README.md", "new"], [])
    assert clone.merge_trees(one, rival).conflicts == ["README.md"]
    assert repo.git("status", "--short") == ""


def test_commits_need_no_identity_or_signing_key(repo, clone, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.setenv("GIT_DIR", "/nowhere")
    clone = type(clone)(clone.repository, clone.path, clone.common_dir, clone.common_dir)
    clone.git.run("config", "commit.gpgSign", "true")
    commit = clone.commit_tree(clone.tree("main"), [], "--amend")
    assert repo.git("log", "--format=%an %s", commit) == "Tendril --amend"


def test_one_of_many_racing_moves_wins(repo, clone):
    start = repo.head()
    clone.move_branch("race", start, None)

    def move(number):
        try:
            clone.move_branch("race", clone.commit_tree(clone.tree(start), [start], str(number)), start)
        except BranchMoved:
            return False
        return True

    with ThreadPoolExecutor(6) as threads:
        assert sum(threads.map(move, range(6))) == 1
    with pytest.raises(BranchMoved):
        clone.delete_branch("race", start)
    clone.delete_branch("race", repo.head("race"))
    assert clone.tip("race") is None


def test_a_checkout_follows_its_branch_and_keeps_other_edits(repo, clone, aside):
    old, new = repo.head(), aside({"new": "1"})
    repo.write({"README.md": "mine", ".git/hooks/post-merge": "#!/bin/sh\ntouch hooked"})
    (repo.path / ".git/hooks/post-merge").chmod(0o755)
    repo.git("config", "branch.main.mergeOptions", "--squash")
    clone.move_branch("main", new, old)
    assert (repo.head(), repo.git("status", "--short")) == (new, "M README.md")


@pytest.mark.parametrize("edit", [{"README.md": "mine"}, {"README.md": None}, {"new": "mine"}, {"ignored": "mine"}])
def test_local_edits_are_never_overwritten(repo, clone, aside, edit):
    old = repo.commit({".gitignore": "ignored"})
    new = aside({"README.md": "theirs", "new": "theirs", "ignored": "theirs"})
    repo.git("config", "merge.autoStash", "true")
    repo.write(edit)
    before = repo.git("status", "--short", "--ignored")
    with pytest.raises(EditsInTheWay) as refusal:
        clone.move_branch("main", new, old)
    assert refusal.value.paths == list(edit)
    assert (repo.head(), repo.git("status", "--short", "--ignored")) == (old, before)


def test_a_linked_worktree_follows_too_but_is_never_rewound_or_robbed(repo, clone, aside, tmp_path):
    old, new = repo.head(), aside({"new": "1"})
    repo.git("worktree", "add", "-b", "side", tmp_path / "side")
    clone.move_branch("side", new, old)
    with pytest.raises(BranchMoved):
        clone.move_branch("side", old, new)
    clone.delete_branch("side", new)
    assert (Repo(tmp_path / "side").git("status", "--short"), repo.head("side")) == ("", new)


def test_a_branch_that_is_being_rebased_waits(repo, clone, aside):
    old = repo.commit({"second": ""})
    new = aside({"new": ""})
    repo.git("-c", "sequence.editor=echo break >", "rebase", "-i", "HEAD~")
    with pytest.raises(EditsInTheWay, match="in the middle of a git rebase"):
        clone.move_branch("main", new, old)


def test_a_push_never_overwrites_a_teammate(repo, remote, teammate, clone, aside):
    old, new = repo.head(), aside({"new": ""})
    theirs = teammate.commit({"theirs": ""})
    teammate.git("push")
    with pytest.raises(BranchMoved):
        clone.push("origin", "main", new, old)
    assert clone.fetch_branch("origin", "main") == theirs
    with pytest.raises(BranchMoved):
        clone.push("origin", "main", new, theirs)
    assert remote.head() == theirs


def test_a_plan_branch_travels_through_the_remote(repo, remote, clone, aside):
    first, second = aside({"a": ""}), aside({"b": ""})
    assert clone.fetch_branch("origin", "tendril/a") is None
    clone.push("origin", "tendril/a", first, None)
    with pytest.raises(BranchMoved):
        clone.push("origin", "tendril/a", second, None)
    clone.push("origin", "tendril/a", second, first)
    with pytest.raises(BranchMoved):
        clone.delete_remote_branch("origin", "tendril/a", first)
    for _ in range(2):
        clone.delete_remote_branch("origin", "tendril/a", second)
    assert remote.git("branch", "--format=%(refname:short)") == "main"


def test_a_refused_push_shows_the_remotes_reason(repo, remote, clone, aside):
    remote.write({"hooks/pre-receive": "#!/bin/sh\necho main is protected; exit 1"})
    (remote.path / "hooks/pre-receive").chmod(0o755)
    with pytest.raises(GitError, match="main is protected"):
        clone.push("origin", "main", aside({"new": ""}), repo.head())


def test_git_that_hangs_is_ended(clone, monkeypatch):
    monkeypatch.setattr(command, "TIMEOUT_SECONDS", 0.05)
    with pytest.raises(GitError, match="took longer"):
        clone.git.with_config({"alias.hang": "!sleep 600"}).run("hang")


def test_git_is_ended_with_a_helper_that_ignores_the_request(clone, monkeypatch, tmp_path):
    monkeypatch.setattr(command, "TIMEOUT_SECONDS", 0.5)
    monkeypatch.setattr(deadlines, "GRACE_SECONDS", 0.05)
    helper = f"trap '' TERM; sleep 20; touch {tmp_path}/outlived"
    with pytest.raises(GitError, match="took longer"):
        clone.git.with_config({"alias.hang": f"!({helper}) & sleep 20"}).run("hang")
    assert not (tmp_path / "outlived").exists()


def test_deadlines_hold_after_their_thread_once_failed_to_start(monkeypatch):
    hold_to = deadlines.Deadlines().hold_to
    with subprocess.Popen(["sleep", "20"], start_new_session=True) as process:
        with monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", Mock(side_effect=RuntimeError("can't start new thread")))
            with pytest.raises(RuntimeError), hold_to(0, process):
                pass
        with hold_to(0, process):
            assert process.wait() == -signal.SIGTERM
