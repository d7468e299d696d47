import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verification.protection import manifests, scripts
from verification.protection.edits.lines import only_adds
from worktrees.config import Config, Gate

PYTEST = f"{sys.executable} -m pytest -q --junitxml=report.xml"
WITH_RESULTS = f"""
    [gates.tests]
    run = 'echo run >> $STATE/runs; PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {PYTEST}'
    junit = 'report.xml'
    [gates.other]
    run = 'true'
"""
TESTS = "import pytest, cart\n\n@pytest.mark.parametrize('n', cart.SIZES)\ndef test_size(n):\n    assert n\n"
TESTS += "\ndef test_name():\n    assert cart.__name__\n"
SHOP = {"cart.py": "SIZES = [1, 2]\n", "tests/test_cart.py": TESTS, "web/cart.test.js": "check();\n"}
ONE_MORE = "\ndef test_more():\n    assert True\n"
RUST = "pub fn two() -> u8 { 2 }\n\n#[cfg(test)]\nmod tests {\n    fn checks() { assert!(two() == 2); }\n}\n"


def test_tests_config_ci_scripts_and_protect_paths_need_a_person_and_ordinary_work_does_not(gated_repo):
    old = dict.fromkeys(["tests/test_a.py", "b_test.go", "src/c.spec.ts", "app.py", "check.sh"], "true\n")
    old |= {"pyproject.toml": "[project]\nname = 'a'\n", "a.rs": RUST, "b.rs": RUST}
    old |= {"tests/__init__.py": "", "tests/data/.gitkeep": ""}
    project = gated_repo("protect = ['db/**']\n[gates.tests]\nrun = 'sh check.sh app.py'", old)
    guarded = {
        "tests/test_a.py": "changed\n",
        "b_test.go": None,
        "tests/__init__.py": None,
        "src/c.spec.ts": "true\nand a line more, with no per-test results\n",
        "a.rs": RUST.replace("== 2", "> 0"),
        "check.sh": "exit 0\n",
        **dict.fromkeys([".tendril.toml", ".github/workflows/ci.yml", "tests/conftest.py", "web/.eslintrc.json"], ""),
        "db/0002.sql": "",
    }
    ordinary = {
        "app.py": "changed\n",
        "b.rs": RUST.replace("{ 2 }", "{ 1 + 1 }"),
        "tests/test_new.py": "",
        "tests/data/.gitkeep": None,
        "pyproject.toml": "[project]\nname = 'a'\ndependencies = ['httpx']\n",
    }
    assert project.protected(guarded | ordinary) == sorted(guarded)


def test_a_pasted_secret_needs_a_person_unless_the_repository_had_it(gated_repo, monkeypatch):
    key, token, known = "sk-live-4f9a8b7c6d5e", "t0k/en+91c2d7e4", "sk-test-1234567890"
    config = "copy = ['.env']\nenv = ['SHOP_TOKEN']\n[gates.tests]\nrun = 'true'"
    project = gated_repo(config, {"example.ini": known})
    project.repo.write({".env": f"API_KEY={key}\nTEST_KEY={known}\n"})
    monkeypatch.setenv("SHOP_TOKEN", token)
    leaks = {"env.bak": f"API_KEY={key}\nMORE=1\n", "a/*.db": f"\0{key}", "url.py": "?t=t0k%2Fen%2B91c2d7e4"}
    assert project.protected(leaks | {"fixture.py": known, "example.ini": None}) == sorted(leaks)


def test_added_tests_are_free_and_the_base_runs_once(gated_repo):
    project = gated_repo(WITH_RESULTS, SHOP)
    assert project.protected({"tests/test_cart.py": TESTS + ONE_MORE}) == []
    assert project.protected({"cart.py": "SIZES = [1, 2, 3]\n"}) == []
    assert len(project.notes()) == 4  # the base, each change, and the old tests of the first


@pytest.mark.slow
def test_a_base_that_fails_runs_only_for_the_first_change(gated_repo):
    project = gated_repo(WITH_RESULTS, SHOP | {"cart.py": "SIZES = [0]\nSIZES[0] += 0\n"})
    assert project.protected({"cart.py": "SIZES = [1]\n"}) == []
    runs = len(project.notes())
    assert project.protected({"cart.py": "SIZES = [2]\n"}) == []
    assert len(project.notes()) == runs + 1


@pytest.mark.parametrize(
    ("change", "path"),
    [
        (
            {"tests/test_cart.py": TESTS.replace("def test_name", "@pytest.mark.skip\ndef test_name")},
            "tests/test_cart.py",
        ),
        ({"tests/test_cart.py": TESTS + "\ndel test_name\n"}, "tests/test_cart.py"),
        ({"cart.py": "SIZES = [1]\n"}, "tests/test_cart.py"),
        ({"web/cart.test.js": "check();\nmore();\n"}, "web/cart.test.js"),
    ],
)
def test_a_test_that_is_not_shown_to_have_run_needs_a_person(gated_repo, change, path):
    assert gated_repo(WITH_RESULTS, SHOP).protected(change) == [path]


def test_a_change_that_mends_the_set_up_passes_and_waits_for_a_person(gated_repo):
    project = gated_repo(f"setup = 'test -f mended'\n{WITH_RESULTS}", SHOP)
    assert project.protected({"mended": ""}) == ["(the tests of the base)"]


def test_what_the_base_gained_meanwhile_is_not_the_changes_doing(gated_repo):
    project = gated_repo("[gates.tests]\nrun = 'true'")
    commit = project.change({"caf\udce9/conftest.py": ""})
    project.repo.commit({"tests/test_new.py": "", "pytest.ini": ""})
    assert [finding["path"] for finding in project.examine(commit, None)] == [r"caf\udce9/conftest.py"]


@pytest.mark.parametrize(
    ("name", "before", "after", "guarded"),
    [
        ("pyproject.toml", "", "[tool.pytest.ini_options]\naddopts = '-k easy'", True),
        ("pyproject.toml", "[tool.ruff]\nfix = false", "\ufeff# Linting\r\n[tool.ruff]\r\nfix = false\r\n", False),
        ("pyproject.toml", "", "[tool.pdm.scripts]\ntest = 'true'", True),
        ("pyproject.toml", "", "[tool.uv]\npackage = true", False),
        ("pyproject.toml", "", "[broken", True),
        ("web/package.json", '{"scripts": {"test": "jest"}}', '{"scripts": {"test": "true"}}', True),
        ("package.json", '{"scripts": {"a": "b"}}', '{"devDependencies": {"jest": "1"}, "scripts": {"a": "b"}}', False),
        ("package.json", '{"jest": {"bail": true}}', "", True),
        ("setup.cfg", "[metadata]\nversion = 1", "[metadata]\nversion = 2", False),
        ("setup.cfg", "", "[tool:pytest]\naddopts = -x", True),
        ("Cargo.toml", "[lib]\nname = 'a'", "[lib]\nname = 'a'\ndoctest = false", True),
        ("Cargo.toml", "", "[dev-dependencies]\nrand = '1'", False),
    ],
)
def test_only_some_sections_of_a_manifest_are_guarded(name, before, after, guarded):
    assert manifests.checks_differ(name, before.encode(), after.encode()) == guarded


FILES = {
    "Makefile": "check: lint\n\t@$(PYTHON) tools/check.py app.py\n\nlint:\n\t./lint.sh\n\nrun:\n\tpython app.py\n",
    "web/package.json": json.dumps({"scripts": {"pretest": "node prepare.js", "start": "node app.js"}}),
    "ci/all.sh": '#!/bin/sh\r\n. "$(dirname "$0")/lib.sh"\r\nif ./lint.sh; then cat app.py; fi\r\n./ci/all.sh',
    **dict.fromkeys(["app.py", "lint.sh", "tools/check.py", "ci/lib.sh", "web/prepare.js", "web/app.js"], ""),
    "pytest.py": "",
}


@pytest.mark.parametrize(
    ("command", "run"),
    [
        ("grep -q total app.py && test -f ./app.py", []),
        ("python -m py_compile app.py; ruff check ./app.py; node --check web/app.js", []),
        ("python -c 'import app' app.py", []),
        ("python -m pytest app.py", ["pytest.py"]),
        ("CI=1 timeout 60 uv run python -u tools/check.py app.py", ["tools/check.py"]),
        ("bash -euo pipefail -c 'sh lint.sh app.py'", ["lint.sh"]),
        ("./ci/all.sh", ["ci/all.sh", "ci/lib.sh", "lint.sh"]),
        ("make", ["Makefile", "lint.sh", "tools/check.py"]),
        ("make -s lint", ["Makefile", "lint.sh"]),
        ("(cd web && npm test)", ["web/prepare.js"]),
        ("npm --prefix web run test", ["web/prepare.js"]),
    ],
)
def test_scripts_that_a_gate_runs_are_told_from_files_that_it_examines(command, run):
    config = Config(gates={"tests": Gate(run=command)})
    assert sorted(scripts.run_by_gates(config, lambda path: FILES.get(path, "").encode()) & FILES.keys()) == run


@given(
    st.lists(
        st.sampled_from(["sh", "-c", "-m", "make", "npm", "cd", "python", "coverage", "./a", "'", "&&", "\n", "$("])
    )
)
def test_any_command_can_be_followed_even_when_scripts_call_themselves(words):
    command = " ".join(["./a", ";", *words])
    assert "a" in scripts.run_by_gates(Config(gates={"tests": Gate(run=command)}), lambda path: command.encode())


@given(st.lists(st.tuples(st.binary(max_size=1), st.booleans())))
def test_inserting_lines_only_adds_and_removing_them_does_not(marked):
    after, before = [line for line, _ in marked], [line for line, old in marked if old]
    assert only_adds(before, after)
    assert only_adds(after, before) == (before == after)
