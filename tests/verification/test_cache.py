import pytest

from worktrees.pool import checkouts

COUNTED = """
    setup = 'true'
    copy = ['local.txt']
    env = ['FLAVOUR']
    [gates.tests]
    run = 'echo run >> $STATE/runs; test ! -f broken -a ! -f $STATE/down'
"""


@pytest.fixture
def project(gated_repo):
    project = gated_repo(COUNTED, {".gitignore": "local.txt\n"})
    project.repo.write({"local.txt": "one"})
    return project


def cached(report):
    return [gate.cached for gate in report.gates.all()]


def test_another_commit_of_the_same_tree_reuses_the_pass_without_a_checkout(project, monkeypatch):
    project.verify(project.change({"a": ""}), subject="one", attempt=2)
    monkeypatch.delattr(checkouts, "borrow")
    report = project.verify(project.change({"a": ""}), trigger="merge", carries=["one"])
    assert (report.success, cached(report), len(project.notes())) == (True, [True], 1)


@pytest.mark.parametrize("changed", ["tree", "gate", "setup", "copy", "variable", "env"])
def test_a_pass_is_not_reused_once_anything_that_it_rests_on_has_changed(project, monkeypatch, changed):
    commit = project.change()
    project.verify(commit)
    config = project.repo.show("main", ".tendril.toml")
    match changed:
        case "tree":
            commit = project.change()
        case "gate":
            project.repo.commit({".tendril.toml": config.replace("echo run", "echo  run")})
        case "setup":
            project.repo.commit({".tendril.toml": config.replace("'true'", "':'")})
        case "copy":
            project.repo.write({"local.txt": "two"})
        case "variable":
            monkeypatch.setenv("FLAVOUR", "mint")
    assert cached(project.verify(commit, env={"EXTRA": "1"} if changed == "env" else {})) == [False]


def test_a_failure_is_never_reused(project):
    commit = project.change({"broken": ""})
    project.verify(commit)
    assert (cached(project.verify(commit)), len(project.notes())) == ([False], 4)


def test_a_manual_check_always_runs_and_its_failure_retires_the_pass(project):
    commit = project.change()
    assert project.verify(commit).success
    (project.state / "down").touch()
    assert not project.verify(commit, trigger="manual").success
    assert not project.verify(commit).success


def test_a_build_that_passed_runs_again_for_a_gate_that_needs_its_files(gated_repo):
    project = gated_repo("""
        [gates.make]
        suite = 'build'
        run = 'touch built'
        [gates.tests]
        run = 'test -f built'
        [gates.looks]
        suite = 'visual'
        run = 'test -f built'
        [profiles]
        standard = ['make', 'tests']
    """)
    commit = project.change()
    project.verify(commit)
    report = project.verify(commit, profiles=["strict"])
    assert (report.success, cached(report)) == (True, [False, True, False])
