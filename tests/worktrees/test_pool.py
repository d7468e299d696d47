"""Reuse of checkouts: a warm one must be what a cold one would be."""

import json
import os
import shutil
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier
from unittest.mock import Mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.checkouts import contents, sh
from tests.support.repos import make_repo
from worktrees import disk, manifests, upkeep
from worktrees.errors import SetupFailed, Stopped
from worktrees.models import SavedWork, Worktree
from worktrees.pool import allocation, checkouts, pooled_worktree, subprocess_calls
from worktrees.repositories import clones, registry

SETUP = "mkdir -p .venv/pkg/__pycache__; cat deps.lock > .venv/pkg/m.py; echo pyc > .venv/pkg/__pycache__/m.pyc"


@pytest.fixture
def set_ups(repo, borrow):
    """Borrow, run a script, and tell how often `setup` ran for it."""
    repo.commit({".tendril.toml": f'setup = "{SETUP}"\ncopy = [".env"]', "deps.lock": "1", "src/a": ""})
    repo.write({".env": "A=1"})

    def set_ups(script="true"):
        lines = []
        with borrow(purpose="gates", log=lines.append) as checkout:
            sh(checkout, script)
        return sum(line.startswith("Setting up") for line in lines)

    assert set_ups() == 1
    return set_ups


def test_setup_runs_once_while_the_base_moves(repo, set_ups):
    repo.commit({"src/a": None, "lib/b": "2"})
    assert set_ups("test -e lib/b -a ! -e src; touch .venv/new; echo stale > .venv/pkg/__pycache__/m.pyc") == 0
    assert set_ups("test ! -e .venv/new -a ! -e .venv/pkg/__pycache__/m.pyc -a -e .venv/pkg/m.py") == 0


@pytest.mark.parametrize(
    "change",
    [
        lambda repo: repo.commit({"deps.lock": "2"}),
        lambda repo: repo.commit({"web/package.json": "{}"}),
        lambda repo: repo.commit({".tendril.toml": 'setup = "true"'}),
        lambda repo: repo.write({".env": "A=2"}),
    ],
)
def test_setup_runs_again_when_its_inputs_change(repo, set_ups, change):
    change(repo)
    assert (set_ups(), set_ups()) == (1, 0)


def test_setup_runs_again_when_a_run_has_changed_its_output(set_ups):
    set_ups("cp -p .venv/pkg/m.py then; printf 9 > .venv/pkg/m.py; touch -r then .venv/pkg/m.py")
    assert set_ups("grep 1 .venv/pkg/m.py") == 1


@pytest.mark.slow
def test_a_large_installation_is_looked_through_outside_the_worker(repo, borrow, monkeypatch):
    deep = "node_modules/a/node_modules/b/lib"
    setup = (
        f"mkdir -p {deep}; cd {deep}; seq -f module%g.js 5000 | xargs touch; echo 1 | tee caf\u00e9 $(printf '\\377')"
    )
    repo.commit({".tendril.toml": f"setup = {json.dumps(setup)}", "a": "1"})
    monkeypatch.setattr(os, "lstat", lstat := Mock(wraps=os.lstat))
    lines, as_set_up = [], f"test $(ls {deep} | wc -l) = 5002 -a $(cat a {deep}/caf* | tr -d '\\n') = 11"
    for mischief in (f"touch {deep}/new; echo 2 > a", "true"):
        with borrow(purpose="gates", log=lines.append) as checkout:
            sh(checkout, f"{as_set_up} && {{ {mischief}; }}")
    with borrow(purpose="gates", log=lines.append) as checkout:
        assert not any("module7.js" in str(call) for call in lstat.call_args_list)
        assert sum(line.startswith("Setting up") for line in lines) == 1
        sh(checkout, f"cd {deep}; cp -p caf* then; echo 2 | tee caf*; touch -r then caf*; rm then")
    with borrow(purpose="gates") as checkout:
        sh(checkout, as_set_up)


@pytest.mark.parametrize(("trouble", "set_ups_after"), [(SystemExit, 0), (PermissionError, 1)])
def test_a_look_that_is_cut_short_costs_no_setup_but_one_that_fails_does(set_ups, monkeypatch, trouble, set_ups_after):
    allocation.settle()
    with monkeypatch.context() as patch:
        patch.setattr(manifests, "scan", Mock(side_effect=trouble))
        set_ups("touch .venv/new")
        allocation.settle()
    assert set_ups("test ! -e .venv/new") == set_ups_after


def test_a_call_in_a_subprocess_raises_what_the_function_raises(tmp_path):
    with pytest.raises(FileNotFoundError):
        subprocess_calls.call(manifests.scan, tmp_path / "absent")
    with pytest.raises(ChildProcessError, match="exited with 3"):
        subprocess_calls.call(os._exit, 3)


@pytest.mark.parametrize("setup", ["sh install.sh", "mkdir site; cp -r src site"])
def test_setup_follows_its_script_and_the_sources_that_it_copied(repo, borrow, setup):
    for version in "12":
        script = f"mkdir -p site/src; echo {version} > site/src/m.py"
        change = {"install.sh": script} if "install" in setup else {"src/m.py": version}
        repo.commit({".tendril.toml": f'setup = "{setup}"', **change})
        with borrow(purpose="gates") as checkout:
            assert sh(checkout, "cat site/src/m.py") == version


def test_a_failed_or_stopped_setup_leaves_nothing_behind(repo, borrow):
    repo.commit({".tendril.toml": 'setup = "touch half; echo no such package; exit 3"'})
    with pytest.raises(SetupFailed, match=r"(?s)exited with 3.*no such package"), borrow():
        pass
    repo.commit({".tendril.toml": 'setup = "touch half; sleep 600"'})
    with pytest.raises(Stopped), borrow(should_stop=lambda: True):
        pass
    repo.commit({".tendril.toml": ""})
    with borrow() as checkout:
        assert sh(checkout, "ls") == "README.md"


def test_copy_takes_folders_and_patterns_and_reports_what_is_absent(repo, borrow):
    repo.commit({".tendril.toml": 'copy = ["certs", "*/.env.*", "missing"]'})
    repo.write({"certs/a/key": "1", "api/.env.test": "2"})
    lines = []
    with borrow(log=lines.append) as checkout:
        assert sh(checkout, "cat certs/a/key api/.env.test; touch missing") == "12"
        assert checkout.commit_work("Nothing") == repo.head()
    assert "there is no missing" in lines[0]


def test_copy_leaves_tracked_files_to_the_commit_and_the_agent(repo, borrow):
    repo.commit({".tendril.toml": 'copy = [".env*"]', ".env.example": "committed"})
    repo.write({".env": "A=1", ".env.example": "the user's edit"})
    with borrow() as checkout:
        assert sh(checkout, "cat .env.example; echo 2 > .env.example; git add -Af; git commit -qm Two") == "committed"
        tip = checkout.commit_work("Rest")
    assert (repo.show(tip, ".env.example"), ".env" in repo.files(tip)) == ("2", False)


def test_copy_follows_no_link_out_of_either_checkout(repo, borrow, tmp_path):
    (tmp_path / "outside").mkdir()
    (repo.path / "config").symlink_to(tmp_path / "outside")
    repo.git("add", "config")
    repo.commit({".tendril.toml": 'copy = ["config/key"]'})
    (tmp_path / "outside/key").write_text("theirs")
    with pytest.raises(SetupFailed, match="leads out of"), borrow():
        pass
    repo.write({"config": None})
    repo.write({"config/key": "ours"})
    with pytest.raises(SetupFailed, match="through a link"), borrow():
        pass
    assert (tmp_path / "outside/key").read_text() == "theirs"


def test_a_home_is_for_one_key_and_starts_as_setup_left_it(repo, borrow):
    repo.commit({".tendril.toml": 'setup = "echo tool > ~/installed"'})
    seen = []
    for key in ("a", "b", "", "", "a"):
        with borrow(prefer=key) as checkout:
            seen.append((sh(checkout, "ls ~ $TMPDIR/ | grep -v /; touch ~/session $TMPDIR/x").split(), checkout.path))
    assert [names for names, _ in seen] == [["installed"]] * 4 + [["installed", "session"]]
    assert len({path for _, path in seen}) == 1


def test_a_key_gets_its_path_back(borrow):
    with borrow(prefer="a") as first, borrow(prefer="b") as second:
        assert first.path != second.path
        sh(second, "true")  # once a checkout is cleaned, only the HOME that was kept there tells whose it was
    with borrow(prefer="b") as again:
        assert again.path == second.path


def test_gates_cannot_read_the_users_checkout(repo, borrow):
    with borrow(purpose="gates") as checkout:
        assert not checkout.run(["cat", str(repo.path / "README.md")]).ok
        assert sh(checkout, "git show HEAD:README.md") == "A project."


def test_borrowers_at_once_each_get_their_own(repo, clone):
    base, together = clone.base(), Barrier(5)

    def work(number):
        with checkouts.borrow(clone, base.commit, base.config, purpose="gates") as checkout:
            sh(checkout, f"touch {number}")
            together.wait(120)
            return sh(checkout, "ls").split()

    with ThreadPoolExecutor(5) as threads:
        assert list(threads.map(work, range(5))) == [[str(number), "README.md"] for number in range(5)]
    assert repo.git("worktree", "list").count("(detached HEAD)") == 5


@pytest.mark.parametrize("damage", ["checkout", "link", "record"])
def test_a_damaged_idle_checkout_is_built_anew(repo, borrow, damage):
    with borrow() as checkout:
        pass
    allocation.settle()
    if damage == "record":
        (checkout.path.parents[1] / "state.json").write_text("")
    else:
        shutil.rmtree(checkout.path if damage == "checkout" else repo.path / ".git/worktrees")
    with borrow() as checkout:
        assert sh(checkout, "ls") == "README.md"


def die_while_borrowing(borrow):
    """What a killed worker leaves: its locks are free, and nothing else has been done."""
    if not (child := os.fork()):
        try:
            with borrow(branch="tendril/a", prefer="a") as checkout:
                sh(checkout, "echo 1 > one; git add one; git commit -qm One; echo 2 > two; touch ~/session")
                os.kill(os.getpid(), signal.SIGKILL)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL


@pytest.mark.parametrize("finder", ["borrow", "sweep"])
def test_the_work_of_a_killed_worker_is_saved(repo, clone, borrow, finder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(allocation, "show", lambda pooled: None)  # a forked child must not use this database connection
        clone.base()
        die_while_borrowing(borrow)
    if finder == "sweep":
        upkeep.tend(clone)
        assert SavedWork.objects.exists()
    with borrow(prefer="a") as checkout:
        assert sh(checkout, "ls . ~/session").split() == [f"{checkout.scratch}/home/session", ".:", "README.md"]
    SavedWork.objects.update(reason="Worded otherwise.")
    assert repo.files(checkouts.left_behind(clone, "tendril/a")) == ["README.md", "one", "two"]
    assert checkouts.left_behind(clone, "tendril/b") is None


def test_upkeep_warms_checks_and_reclaims(repo, clone, borrow, api, monkeypatch):
    repo.commit({".tendril.toml": 'setup = "touch made"'})
    own = Path(api.post("/api/v1/worktrees", {"branch": "mine"}).json()["path"])
    upkeep.tend(clone)
    assert sorted(row.purpose for row in Worktree.objects.filter(disk_bytes__gt=0)) == ["agent", "gates", "user"]

    for purpose in ("agent", "gates"):
        (allocation.worktrees_of(clone, purpose)[0].path / "stray").touch()
    upkeep._checked_at.clear()
    upkeep.tend(clone)
    assert clone.changes(repo.head(), SavedWork.objects.get().commit) == [("A", "stray")]
    lines = []
    with borrow(purpose="gates", log=lines.append) as checkout, borrow(purpose="gates"):
        assert (sh(checkout, "ls").split(), lines) == (["README.md", "made"], [])
        monkeypatch.setattr(upkeep, "SPARE_SECONDS", -1)
        upkeep.tend(clone)
        assert len(allocation.worktrees_of(clone, "gates")) == 2
    allocation.settle()
    upkeep.tend(clone)
    assert len(allocation.worktrees_of(clone, "gates")) == 1

    monkeypatch.setattr(upkeep, "DORMANT_SECONDS", -1)
    upkeep.tend(clone)
    assert [row.path for row in Worktree.objects.all()] == [str(own)]
    assert len(repo.git("worktree", "list").splitlines()) == 2


def test_measuring_a_checkout_is_not_taken_for_a_read_by_its_setup(repo, clone, borrow):
    repo.commit({".tendril.toml": 'setup = "echo working; until [ -e go ]; do sleep 0.01; done"', "src/a": ""})
    lines = []

    def tend_meanwhile(line):
        if line == "working":
            upkeep._take_stock(clone)
            (allocation.numbered(clone, "gates", 1).path / "go").touch()

    with borrow(purpose="gates", log=tend_meanwhile):
        upkeep._take_stock(clone)
        assert Worktree.objects.get().disk_bytes > 0
    repo.commit({"src/b": ""})
    with borrow(purpose="gates", log=lambda line: (lines.append(line), tend_meanwhile(line))):
        assert lines == []


def test_a_free_checkout_follows_the_base(repo, clone):
    upkeep.tend(clone)
    assert clone.repository.pk not in upkeep.moved_bases()
    repo.commit({"new": ""})
    assert clone.repository.pk in upkeep.moved_bases()
    upkeep.follow(clone.repository.pk)
    assert (allocation.worktrees_of(clone, "agent")[0].path / "new").exists()
    assert clone.repository.pk not in upkeep.moved_bases()


PATHS = st.sampled_from(["a", "d", "d/a", "d/e/a", "gen", "gen/out", "d/made", "x.lock", "edited", ".venv/m", ".env"])
MISCHIEF = st.tuples(
    st.sampled_from(
        [
            "echo junk >> {}",
            "rm -rf {}",
            "chmod 700 {}",
            "chmod a-w {}",
            "mkdir -p {}/empty",
            "rm -rf {0}; ln -s /usr {0}",
            "rm -rf {0}; mkfifo {0}",
            "mv {0} moved; mv d {0}",
            "cp -p {0} then; tr 12 21 < then > {0}; touch -r then {0}",
            "git init -q {}",
            "git add -Af; git commit -qm Work",
            "git rm -rqf {}",
            "echo '*' > .gitignore",
        ]
    ),
    PATHS,
).map(lambda pair: f"if ! test -p {pair[1]}; then {pair[0].format(pair[1])}; fi")
COMMITS = st.dictionaries(
    PATHS | st.just(".gitattributes"), st.sampled_from(["1\n", "2\n", "* eol=crlf\n", None]), max_size=3
)
ROUNDS = st.lists(st.tuples(st.lists(MISCHIEF, max_size=3), COMMITS), min_size=2, max_size=3)
BUSY_SETUP = (
    "mkdir -p .venv gen; cat x.lock > .venv/m; echo 1 > gen/out; echo 2 >> edited; test -d d && touch d/made; true"
)


@pytest.mark.slow
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(ROUNDS, st.sampled_from(["agent", "gates"]), st.sampled_from(["", BUSY_SETUP]), st.sampled_from([0, 200]))
def test_a_reused_checkout_is_what_a_new_one_would_be(db, tmp_path, caplog, monkeypatch, rounds, purpose, setup, moved):
    monkeypatch.setattr(pooled_worktree, "MOST_MOVED", moved)
    caplog.set_level("INFO", "worktrees.pool.preparing")
    folder = Path(tempfile.mkdtemp(dir=tmp_path))
    config = f'name = "{folder.name}"\nsetup = "{setup}"\ncopy = [".env"]'
    repo = make_repo(folder / "shop", {".tendril.toml": config, "a": "1\n", "d/a": "1\n", "d/e/a": "2\n", "edited": ""})
    clone = clones.open_clone(registry.register(repo.path, "test"))
    other = "gates" if purpose == "agent" else "agent"
    for mischief, files in [*rounds, ([], {})]:
        repo.write({".env": "A=1\n"})
        base = clone.base()
        with checkouts.borrow(clone, base.commit, base.config, purpose=other) as cold:
            expected = contents(cold.path)
        allocation.settle()
        assert allocation.retire(allocation.numbered(clone, other, 1))
        with checkouts.borrow(clone, base.commit, base.config, purpose=purpose) as warm:
            assert contents(warm.path) == expected
            assert "built anew" not in caplog.text  # that would be sound, but would test nothing
            assert purpose == "gates" or warm.commit_work("Nothing") == base.commit
            warm.run("\n".join(mischief), timeout=60, idle_timeout=20)
        for name, content in files.items():
            path = repo.path / name
            for blocker in (path, *(parent for parent in path.parents if parent.is_file())):
                disk.remove(blocker)
            repo.write({name: content} if content else {})
        repo.git("add", "--all", "--", ".", ":!.env")
        repo.git("commit", "--allow-empty", "-m", "Move")
