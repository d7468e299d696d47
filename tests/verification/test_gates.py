import subprocess
import sys

import pytest

from tendril.core.errors import Invalid
from verification import verify
from verification.gates import locks
from worktrees.errors import Stopped

ANSWER = "[gates.answer]\nrun = 'echo run >> $STATE/runs; cat answer; grep -qx 42 answer'"
SUITES = """
    [gates.tests]
    run = 'test -f built'
    [gates.style]
    suite = 'lint'
    run = 'true'
    [gates.compile]
    suite = 'build'
    run = 'test ! -f broken && touch built'
    [gates.looks]
    suite = 'visual'
    run = 'test -f built'
    [profiles]
    quick = ['style']
"""
MONOREPO = """
    [gates.api]
    dir = 'api'
    paths = ['api/**']
    run = 'test -f app.py'
    [gates.web]
    dir = 'web'
    paths = ['web/**']
    run = 'test -f app.js'
"""


def statuses(report):
    return {gate.name: gate.status for gate in report.gates.all()}


def test_a_pass_belongs_to_the_commits_tree(gated_repo):
    project = gated_repo(ANSWER)
    commit = project.change({"answer": "42\n"})
    result = project.verify(commit, subject="plan").as_result()
    assert (result["success"], result["plan_id"], result["exit_code"]) == (True, "plan", 0)
    assert result["tree"] == project.repo.head(f"{commit}^{{tree}}")
    assert result["gates"][0].items() >= {"name": "answer", "suite": "unit", "exit_code": 0, "cached": False}.items()


def test_a_failure_is_run_twice_and_its_output_goes_to_the_agent(gated_repo):
    project = gated_repo(ANSWER)
    report = project.verify(project.change({"answer": "forty-one\n"}))
    assert (report.success, report.repairable, len(project.notes())) == (False, True, 2)
    assert "forty-one" in report.feedback()
    assert "grep -qx 42 answer" in report.feedback()


def test_the_change_cannot_bring_its_own_gates(gated_repo):
    project = gated_repo(ANSWER)
    assert not project.verify(project.change({".tendril.toml": "[gates.answer]\nrun = 'true'"})).success


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["compile", "style", "tests", "looks"]),
        ({"profiles": ["strict"]}, ["compile", "style", "tests", "looks"]),
        ({"profiles": ["quick"]}, ["style"]),
        ({"profiles": ["standard", "none"]}, ["compile", "style", "tests", "looks"]),
        ({"suite": "unit"}, ["compile", "tests"]),
        ({"suite": "visual"}, ["compile", "looks"]),
        ({"suite": "lint"}, ["style"]),
        ({"only": ["tests"]}, ["compile", "tests"]),
    ],
)
def test_profiles_and_suites_choose_gates_with_builds_first(gated_repo, options, expected):
    report = gated_repo(SUITES).verify(**options)
    assert (report.success, list(statuses(report))) == (True, expected)


def test_gates_behind_a_failed_build_do_not_pass(gated_repo):
    project = gated_repo(SUITES)
    report = project.verify(project.change({"broken": ""}))
    assert statuses(report) == {"compile": "failed", "style": "not_run", "tests": "not_run", "looks": "not_run"}
    assert not any(gate["success"] for gate in report.as_result()["gates"])


@pytest.mark.parametrize(
    ("config", "options", "code"),
    [
        (None, {}, "NO_GATES"),
        (ANSWER, {"suite": "visual"}, "NO_GATES"),
        (ANSWER, {"profiles": ["none"]}, "NO_GATES"),
        (ANSWER, {"only": ["absent"]}, "NO_GATES"),
        (ANSWER, {"profiles": ["fast"]}, "UNKNOWN_PROFILE"),
    ],
)
def test_nothing_to_run_is_refused(gated_repo, config, options, code):
    with pytest.raises(Invalid) as refusal:
        gated_repo(config).verify(**options)
    assert refusal.value.code == code


@pytest.mark.parametrize(
    ("gate", "reason"),
    [
        ("run = 'sleep 60'\ntimeout = 0.2", "timed out after 0.2 s"),
        ("run = 'no-such-program'", "exit code 127"),
        ("run = 'true'\ndir = 'absent'", "no folder absent"),
        (f"run = '{sys.executable} -m unittest || true'", "ran no tests"),
    ],
)
def test_a_gate_that_proved_nothing_fails(gated_repo, gate, reason):
    report = gated_repo(f"[gates.tests]\n{gate}").verify()
    assert not report.success
    assert reason in report.feedback()


@pytest.mark.parametrize(
    ("changed", "ran", "doubts"),
    [
        (["api/new.py"], ["api"], []),
        (["api/new.py", "web/new.js"], ["api", "web"], []),
        (["api/new.py", "shared.txt"], ["api"], ["No gate covers shared.txt."]),
        (["shared.txt"], ["api", "web"], ["No gate covers shared.txt."]),
    ],
)
def test_a_monorepo_runs_the_gates_that_a_change_needs(gated_repo, changed, ran, doubts):
    project = gated_repo(MONOREPO, {"api/app.py": "", "web/app.js": ""})
    report = project.verify(project.change(dict.fromkeys(changed, "")))
    assert (report.success, list(statuses(report)), report.doubts) == (True, ran, doubts)


def test_a_gate_that_fixes_files_cannot_pass_another(gated_repo, settings):
    settings.TENDRIL_GATE_PARALLEL = 1
    config = """
        gates.build = {suite = 'build', run = 'echo built > generated'}
        gates.lint = {suite = 'lint', run = 'echo lint >> $STATE/runs; grep -q 42 answer || echo 42 > answer'}
        gates.tests = {run = 'grep -q 42 answer && grep -q built generated'}
    """
    project = gated_repo(config, {"answer": "0", "generated": ""})
    assert project.verify(project.change({"answer": "42"})).success
    assert project.notes() == ["lint"]  # what a build writes is there for the others to use
    assert [gate.name for gate in project.verify(project.change({"answer": "41"})).failures] == ["tests"]


def test_gates_run_side_by_side_with_ports_and_slots_of_their_own(gated_repo):
    meet = "echo $PORT slot$TENDRIL_SLOT >> $STATE/runs; until test $(wc -l < $STATE/runs) = 2; do sleep .05; done"
    project = gated_repo("".join(f"[gates.{name}]\ntimeout = 60\nrun = '{meet}'\n" for name in "ab"))
    assert project.verify().success
    assert len(set(project.notes())) == 4


@pytest.mark.parametrize(("limit", "key"), [(1, ""), (4, "lock = 'db'")])
def test_gates_take_turns_past_the_limit_or_under_one_lock(gated_repo, settings, limit, key):
    settings.TENDRIL_GATE_PARALLEL = limit
    run = "echo in >> $STATE/runs; sleep .2; echo out >> $STATE/runs"
    project = gated_repo("".join(f"[gates.{name}]\n{key}\nrun = '{run}'\n" for name in "ab"))
    assert project.verify().success
    assert project.notes() == ["in", "out", "in", "out"]


def test_a_lock_held_by_another_process_is_explained_and_freed_by_its_death(gated_repo, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # a lock's file stays, and this one's name is new each time
    project = gated_repo("[gates.a]\nlock = '$STATE'\nrun = 'echo gate >> $STATE/runs'")
    hold = "import sys, filelock; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(flush=True); input()"
    argv = [sys.executable, "-c", hold, locks.named(str(project.state))]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()

        def log(line):
            if "waits for the lock" in line:
                (project.state / "runs").write_text("waited\n")
                holder.kill()

        assert project.verify(log=log).success
    assert project.notes() == ["waited", "gate"]


def test_stopping_ends_the_gates_and_stores_no_verdict(gated_repo):
    project = gated_repo("[gates.slow]\nrun = 'echo run >> $STATE/runs; sleep 600'")
    with pytest.raises(Stopped):
        project.verify(should_stop=lambda: bool(project.notes()))
    assert not project.clone.repository.reports.exists()


def test_gates_learn_the_plan_and_attempt(gated_repo):
    project = gated_repo("[gates.a]\nrun = 'echo $TENDRIL_PLAN_ID $TENDRIL_ATTEMPT >> $STATE/runs'")
    project.verify(subject="P1", attempt=2)
    assert project.notes() == ["P1", "2"]


def test_a_failure_is_told_from_one_that_the_base_has_too(gated_repo):
    project = gated_repo("[gates.old]\nrun = 'test -f mended'\n[gates.new]\nrun = 'test ! -f broken'")
    report = project.verify(project.change({"broken": ""}))
    assert [gate.name for gate in report.failures] == ["old", "new"]
    assert verify.failing_on_base(project.clone, project.clone.base(), report) == ["old"]


def test_an_outage_since_the_base_passed_is_not_blamed_on_the_change(gated_repo):
    project = gated_repo("[gates.tests]\nrun = 'test ! -f $STATE/down'")
    assert project.verify(project.repo.head("main"), trigger="base").success
    (project.state / "down").touch()
    assert verify.failing_on_base(project.clone, project.clone.base(), project.verify()) == ["tests"]


def test_a_failure_behind_a_build_that_the_base_cannot_do_is_the_changes_own(gated_repo):
    project = gated_repo("[gates.make]\nsuite = 'build'\nrun = 'test -f mended'\n[gates.tests]\nrun = 'false'")
    report = project.verify(project.change({"mended": ""}))
    assert verify.failing_on_base(project.clone, project.clone.base(), report) == []
