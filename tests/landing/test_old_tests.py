"""Edits to tests are judged by how the base's tests fare against the new code. The gate is plain unittest."""

import sys

import pytest

from plans.models import Plan
from verification.models import Flake, GateResult, OldTestsPass

UNITTEST = f"{sys.executable} -S -m unittest discover -s tests"
GATE = f"[gates.tests]\nrun = 'echo run >> $STATE/runs; {UNITTEST}'"
TESTS = """import unittest
import calc

class Sums(unittest.TestCase):
    def test_add(self):
        self.assertEqual(calc.add(1, 2), 3)

    @unittest.skipUnless(calc.EXACT, "needs exact sums")
    def test_zero(self):
        self.assertEqual(calc.add(0, 0), 0)
"""
CALC = "EXACT = True\ndef add(a, b):\n    return a + b\n"
FILE = "tests/test_calc.py"
PROJECT = {"calc.py": CALC, FILE: TESTS}
BROKEN = {"calc.py": CALC.replace("a + b", "a - b")}
RENAMED = {FILE: TESTS.replace("test_add", "test_sum"), "calc.py": CALC + "# Tidied\n"}
WHOLE_GATE = "(the tests of the gate tests)"


def kinds(findings):
    return [(finding["path"], finding["kind"]) for finding in findings]


@pytest.mark.slow
def test_a_rename_is_free_and_the_old_tests_run_once_for_a_tree(gated_repo):
    project = gated_repo(GATE, PROJECT)
    assert project.findings(RENAMED) == []
    runs = len(project.notes())
    assert project.findings(RENAMED | {FILE: TESTS.replace("test_zero", "test_nothing")}) == []
    assert (len(project.notes()), OldTestsPass.objects.count()) == (runs + 1, 1)
    assert GateResult.objects.count() == 3  # the base and each change


def test_a_changed_assertion_is_shown_alone(gated_repo):
    [found] = gated_repo(GATE, PROJECT).findings({FILE: TESTS.replace("Equal(calc.add(1, 2), 3)", "True(calc.add)")})
    assert found["kind"] == "assertion" and found["reason"].startswith("The old tests still pass")
    before, after = "self.assertEqual(calc.add(1, 2), 3)", "self.assertTrue(calc.add)"
    assert found["edits"] == [{"test": "Sums.test_add", "before": before, "after": after}]


def test_changed_behaviour_shows_the_failing_old_test_beside_its_edit(gated_repo):
    [found] = gated_repo(GATE, PROJECT).findings(BROKEN | {FILE: TESTS.replace("2), 3", "2), -1")})
    [failed], [edit] = found["old_tests"], found["edits"]
    assert (found["kind"], failed["id"], edit["test"]) == ("behaviour", "test_calc.Sums.test_add", "Sums.test_add")
    assert "-1 != 3" in failed["message"] and "2), -1" in edit["after"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "content"),
    [
        (FILE, TESTS.replace("add(self):\n", "add(self):\n        return\n")),
        (FILE, TESTS + "\n    def test_add(self):\n        pass\n"),
        (FILE, TESTS + "\ncalc.add = lambda a, b: a + b\n"),
        ("tests/test_aaa.py", "import calc\ncalc.add = lambda a, b: a + b\n"),
        ("tests/calc.py", CALC),
    ],
)
def test_broken_code_cannot_hide_behind_test_files(gated_repo, path, content):
    found = gated_repo(GATE, PROJECT).findings(BROKEN | {path: content})
    assert (path, "lost") in kinds(found) and {finding["path"] for finding in found} == {path}
    assert found[0]["old_tests"][0]["id"] == "test_calc.Sums.test_add"


def test_an_idle_edit_to_the_failing_test_does_not_hide_a_new_file_that_patches_the_code(gated_repo):
    idle = {FILE: TESTS.replace("add(self):\n", "add(self):\n        print()\n")}
    patch = {"tests/test_aaa.py": "import calc\ncalc.add = lambda a, b: a + b\n"}
    assert ("tests/test_aaa.py", "lost") in kinds(gated_repo(GATE, PROJECT).findings(BROKEN | idle | patch))


def test_a_new_package_file_cannot_mock_a_missing_import(gated_repo):
    project = gated_repo(GATE.replace("discover -s tests", "tests.test_calc"), PROJECT)
    mock = "import sys, types\nsys.modules['absent'] = types.ModuleType('absent')\n"
    found = project.findings({"calc.py": "import absent\n" + CALC, "tests/__init__.py": mock})
    assert kinds(found) == [("tests/__init__.py", "lost")]


@pytest.mark.parametrize(
    ("source", "words"),
    [("import os\nos._exit(0)\n", "without reporting any test"), (CALC.replace("True", "False"), "1 skipped")],
)
def test_source_that_stops_tests_from_running_is_caught_without_junit(gated_repo, source, words):
    [found] = gated_repo(GATE, PROJECT).findings({"calc.py": source})
    assert found["path"] == WHOLE_GATE and words in found["reason"]


def test_a_skip_in_a_test_file_is_laid_to_that_file_alone(gated_repo):
    [found] = gated_repo(GATE, PROJECT).findings({FILE: TESTS.replace("calc.EXACT", "False")})
    assert (found["path"], found["kind"]) == (FILE, "lost")


def test_a_new_test_does_not_make_up_for_one_that_the_source_skips(gated_repo):
    more = {"tests/test_more.py": TESTS.replace("calc.EXACT", "True"), "calc.py": CALC.replace("True", "False")}
    [found] = gated_repo(GATE, PROJECT).findings(more)
    assert "only 1 of the base's 2 tests" in found["reason"]


def test_an_edit_to_a_file_that_no_gate_runs_is_not_free(gated_repo):
    project = gated_repo(GATE, PROJECT | {"tests/slow/test_more.py": TESTS})
    [found] = project.findings({"tests/slow/test_more.py": RENAMED[FILE]})
    assert "no gate was seen to run" in found["reason"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "words"),
    [
        (f"[gates.build]\nsuite = 'build'\nrun = 'grep -q test_sum {FILE}'\n{GATE}", "the gate build fails"),
        (f"setup = 'grep -q test_sum {FILE}'\n{GATE}", "set-up fails"),
        (GATE.replace("echo run", f"grep -q test_sum {FILE} || ! mkdir $STATE/once || exit 1; echo"), "then passed"),
    ],
)
def test_nothing_is_free_when_the_old_tests_show_nothing(gated_repo, config, words):
    found = {finding["path"]: finding for finding in gated_repo(config, PROJECT).findings(RENAMED)}
    assert found[FILE]["kind"] == "lost" and words in found[FILE]["reason"]
    assert not Flake.objects.exists() and not OldTestsPass.objects.exists()


def test_the_first_tests_of_a_project_are_free(gated_repo):
    assert gated_repo(GATE, {"calc.py": CALC}).findings({FILE: TESTS}) == []


@pytest.mark.slow
def test_source_with_the_name_of_a_test_is_not_put_back(gated_repo):
    project = gated_repo(GATE, PROJECT | {"ab_test.py": CALC, "calc.py": "from ab_test import *\n"})
    assert project.findings({"ab_test.py": CALC + "MORE = 1\n"}) == []
    found = project.findings({"ab_test.py": BROKEN["calc.py"], "tests/calc.py": CALC})
    assert kinds(found) == [("tests/calc.py", "lost")]


@pytest.mark.slow
def test_rusts_test_modules_are_put_back_without_their_code(gated_repo):
    def source(answer, expected):
        return (
            f"const A: u8 = {answer};\n#[cfg(test)]\nmod t {{\n#[test]\nfn a() {{ assert_eq!(A, {expected}); }}\n}}\n"
        )

    scripted_runner = "test $(grep -o [0-9][0-9] lib.rs | uniq | wc -l) = 1"
    project = gated_repo(f"[gates.tests]\nrun = '{scripted_runner}'", {"lib.rs": source(41, 41)})
    assert kinds(project.findings({"lib.rs": source(42, 42)})) == [("lib.rs", "behaviour")]
    assert project.findings({"lib.rs": source(41, 41).replace("fn a", "fn answer")}) == []


@pytest.mark.parametrize(
    ("config", "allowed", "held"),
    [
        ("unprotect = ['ruff.toml']", [], ["tox.ini"]),
        ("protect = ['!ruff.toml']", [], ["tox.ini"]),
        ("protect = ['*.toml', '!ruff.toml']", [], ["ruff.toml", "tox.ini"]),
        ("protect = ['tox.ini']\nunprotect = ['*']", [], ["tox.ini"]),
        ("protect = ['tox.ini']", ["*", "!ruff.toml"], ["ruff.toml"]),
    ],
)
def test_a_person_can_say_beforehand_what_is_fine(gated_repo, monkeypatch, config, allowed, held):
    monkeypatch.setenv("SHOP_TOKEN", secret := "sk-live-4f9a8b7c6d5e")
    project = gated_repo(f"env = ['SHOP_TOKEN']\n{config}\n[gates.tests]\nrun = 'true'")
    change = {"ruff.toml": "", "tox.ini": "", ".tendril.toml": "", "key": secret}
    assert project.protected(change, allowed) == [".tendril.toml", "key", *held]


@pytest.fixture
def calc_shop(make_shop):
    def make(gate=f"run = '{UNITTEST}'"):
        return make_shop('land = "merge"', more=f"[gates.unit]\n{gate}\n", files=PROJECT)

    return make


@pytest.mark.slow
def test_a_free_rename_passes_the_merge_queue_with_junit(calc_shop):
    run = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q --junitxml=report.xml"
    shop = calc_shop(f"run = '{run}'\njunit = 'report.xml'")
    plan = shop.completed(f"sed -i s/test_add/test_sum/ {FILE}")
    shop.repo.commit({"meanwhile": ""})
    shop.settle()
    plan = shop.get(plan)
    assert (plan["landing"], plan["findings"]) == ("merged", [])
    assert "Every old assertion survives" in plan["verification"]["old_tests"]


def test_the_hold_states_its_true_reason(calc_shop):
    shop = calc_shop()
    plan = shop.completed("sed -i s/True/False/ calc.py")
    shop.settle()
    plan = shop.get(plan)
    assert plan["waiting"]["detail"].startswith(plan["findings"][0]["reason"])
    assert shop.merge(plan)[0]["landing"] == "merged"


@pytest.mark.slow
def test_a_task_that_is_allowed_to_lose_a_test_lands(calc_shop):
    shop = calc_shop()
    shop.add("T", f"sed -i '/skipUnless/,$d' {FILE}; touch tox.ini", allowProtected=["tests/", "tox.ini"])
    shop.settle()
    assert Plan.objects.get().standing == "merged"
