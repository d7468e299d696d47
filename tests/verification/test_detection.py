import json
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.needs import need
from verification.gates import selection
from worktrees import config as configs
from worktrees import detection
from worktrees.config import Config
from worktrees.detection import hooks, node, python, starter
from worktrees.detection.projects import Folder

PACKAGE = "[build-system]\nrequires = []\n[project]\nname = 'shop'\n"
TEST = {"tests/test_cart.py": ""}


class Files(dict):
    """Stands in for a clone, of which detection only lists and reads files."""

    def files(self, commit):
        return list(self)

    def read(self, commit, path):
        return self[path].encode()


@pytest.fixture(autouse=True)
def tools(monkeypatch):
    for language in (python, node, hooks):
        monkeypatch.setattr(language, "installed", lambda program: program != "pnpm")


def detect(files, **configured):
    return detection.complete(Files(files), "commit", Config(**configured))


def package(**scripts):
    return json.dumps({"scripts": scripts})


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, "python3 -m venv .venv && .venv/bin/pip install -q pytest"),
        ({"pyproject.toml": PACKAGE + "optional-dependencies = {test = [], dev = []}"}, "-e '.[test]' pytest"),
        ({"pyproject.toml": "\ufeff" + PACKAGE.replace("\n", "\r\n") + "optional-dependencies.dev = []"}, "'.[dev]'"),
        ({"pyproject.toml": PACKAGE + "[dependency-groups]\ntests = []"}, "--group=tests"),
        ({"pyproject.toml": "[dependency-groups]\ntest = []", "uv.lock": ""}, "uv sync --all-packages --group=test"),
        ({"pyproject.toml": "[tool.poetry.group.test]", "poetry.lock": ""}, "poetry install --with=test"),
        ({"pyproject.toml": "[project]\ndependencies = ['rich>=1']"}, "|| .venv/bin/pip install -q 'rich>=1' pytest"),
        ({"setup.py": "setup(extras_require={'testing': ['mock']})"}, "'.[testing]'"),
        ({"setup.py": "", "setup.cfg": "[options.extras_require]\ntests = mock"}, "'.[tests]'"),
        ({"setup.py": "", "tox.ini": "[testenv]\ndeps =\n  mock>=1\n  py27: six"}, "-e . pytest 'mock>=1'"),
        ({"requirements.txt": "", "requirements/test.txt": ""}, "-r requirements/test.txt"),
    ],
)
def test_python_set_up_follows_the_projects_own_tool(files, expected):
    config = detect(files | TEST)
    assert expected in config.setup
    assert config.gates["tests"].junit


@pytest.mark.parametrize(
    ("files", "is_gate"),
    [
        ({".github/workflows/ci.yml": "run: ruff check"}, True),
        ({".pre-commit-config.yaml": "- id: ruff"}, True),
        ({".github/workflows/ci.yml": "run: pytest"}, False),
        ({".pre-commit-config.yaml": "- id: ruff", "requirements.txt": "ruff"}, False),
    ],
)
def test_ruff_is_a_gate_only_where_it_is_pinned_and_enforced(files, is_gate):
    config = detect({"requirements.txt": "ruff==0.6.1", "ruff.toml": ""} | files | TEST)
    assert ("lint" in config.gates, "ruff==0.6.1" in config.setup) == (is_gate, is_gate)


@pytest.mark.parametrize(
    ("step", "paths"),
    [
        ("uv run ruff check shop/ && pytest tests", "shop"),
        ("ruff check --output-format github --config ruff.toml ./shop tests", "shop tests"),
        ("ruff check --output-format github", "."),
    ],
)
def test_ruff_checks_the_paths_that_ci_gives_it(step, paths):
    files = {"requirements.txt": "ruff==0.6.1", "ruff.toml": "", "shop/cart.py": "", "tests/test_cart.py": ""}
    config = detect(files | {".github/workflows/ci.yml": f"- run: {step}\n"})
    assert config.gates["lint"].run == f".venv/bin/ruff check --no-fix {paths}"


def test_what_set_up_compiled_is_built_again_for_each_change():
    assert "-e ." in detect({"setup.py": "", "fast.c": ""} | TEST).gates["build"].run
    assert detect({"package.json": package(prepare="tsc", test="ava")}).gates["build"].run == "npm run prepare"


@pytest.mark.parametrize(
    ("lock", "script", "setup", "reports"),
    [
        ("package-lock.json", "tsc && vitest run", "npm ci", True),
        ("yarn.lock", "mocha", "yarn install --frozen-lockfile", True),
        ("pnpm-lock.yaml", "node --test", "npx --yes pnpm install", True),
        ("README.md", "vitest && tsd", "npm install --no-package-lock", False),
        ("README.md", "jest", "npm install --no-package-lock", True),
    ],
)
def test_node_set_up_follows_the_lock_file(lock, script, setup, reports):
    config = detect({"package.json": package(test=script, build="tsc", lint="eslint --fix ."), lock: ""})
    assert config.setup.startswith(setup)
    assert (list(config.gates), bool(config.gates["tests"].junit)) == (["build", "tests"], reports)


def test_nested_projects_get_gates_for_their_folder_and_what_they_build_on():
    gates = detect(
        {
            "api/requirements.txt": "-e ../core\n",
            "api/test_api.py": "",
            "core/setup.py": "",
            "core/test_core.py": "",
            "cli/go.mod": "",
            "engine/Cargo.toml": "[workspace]",
            "engine/part/Cargo.toml": "",
            "my web/package.json": package(test="ava"),
            "examples/demo/package.json": package(test="ava"),
            "tools/package.json": package(test='echo "Error: no test specified" && exit 1'),
        }
    ).gates
    assert {name: (gate.dir, *gate.paths) for name, gate in gates.items() if gate.suite == "unit"} == {
        "api-tests": ("api", "/api/**", "/core/**"),
        "core-tests": ("core", "/core/**"),
        "engine-tests": ("engine", "/engine/**"),
        "my-web-tests": ("my web", "/my web/**"),
    }
    assert gates["cli-build"].run == "go build -o /dev/null ./..."


def test_a_workspace_is_installed_once_and_any_change_in_it_runs_every_package():
    config = detect({"package.json": '{"workspaces": ["p/*"]}', "p/a/package.json": package(test="ava")})
    assert (config.setup.count("npm install"), config.gates["p-a-tests"].paths) == (1, ())


PNPM = {
    "package.json": package(test="pnpm -r test"),
    "pnpm-workspace.yaml": "",
    "p/types/package.json": '{"name": "types", "dependencies": {"core": "workspace:*"}}',
    "p/core/package.json": '{"name": "core", "scripts": {"test": "ava", "build": "tsc"}}',
    "p/app/package.json": '{"scripts": {"test": "ava"}, "devDependencies": {"types": "workspace:*"}}',
    "p/site/package.json": package(test="ava"),
}


@pytest.mark.parametrize(
    ("changed", "tested"),
    [
        ("p/site/a.js", {"site"}),
        ("p/types/a.js", {"app"}),
        ("p/core/src/a.js", {"core", "app"}),
        ("tsconfig.json", {"core", "app", "site"}),
        ("p/shared/a.js", {"core", "app", "site"}),
    ],
)
def test_a_change_in_a_pnpm_workspace_runs_the_packages_that_build_on_it(changed, tested):
    needed, uncovered = selection.needed_for(detect(PNPM).gates, [changed])
    assert (set(needed), uncovered) == ({"build", *(f"p-{name}-tests" for name in tested)}, [])


def test_a_pnpm_workspaces_own_tests_stand_for_its_packages():
    assert set(detect(PNPM | {"package.json": package(test="vitest")}).gates) == {"build", "tests"}


CMAKE = {
    "CMakeLists.txt": 'option(X_BUILD_TESTS "" OFF)\noption(X_FUZZ_TESTS "" OFF)',
    "t/CMakeLists.txt": "add_test(a a)",
}
JAVA_TEST = {"app/src/test/java/CartTest.java": ""}


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({"Makefile": "test: all\n\t./t"}, ["make test"]),
        ({"Makefile": "\ufeffcheck \\\r\n lint: ## a=b\r\n\t./t\r\n"}, ["make check"]),
        ({"Makefile": "test:\n\t./t", "test/a.c": ""}, ["make --always-make test"]),
        ({"Makefile": ".PHONY: a test\ntest:\n\t./t", "test/a.c": ""}, ["make test"]),
        ({"Makefile": "test := 1\ntests: CC = cc\n# check:\nunit-test:"}, []),
        ({"Makefile": "test:", "lib/Makefile": "test:"}, ["make test"]),
        ({"Makefile": "test:", "Cargo.toml": ""}, ["cargo build", "cargo test"]),
        ({"Makefile": "test:", "web/package.json": package(test="ava")}, ["npm run test"]),
        ({"Makefile": "test:", "CMakeLists.txt": "# add_test(a a)"}, ["make test"]),
        ({"justfile": "@test *args: build", "Makefile": "test:"}, ["just test"]),
        ({"justfile": "test name:\ntest := 'a'"}, []),
        (CMAKE | {"Makefile": "test:"}, ["cmake -S . -B .tendril-build -DX_BUILD_TESTS=ON &&", "ctest"]),
        (CMAKE | {"package.json": package(test="ava")}, ["npm run test"]),
        ({"pom.xml": "", "app/pom.xml": ""} | JAVA_TEST, ["mvn "]),
        ({"pom.xml": "", "mvnw": ""} | JAVA_TEST, ["./mvnw "]),
        ({"settings.gradle.kts": "", "app/build.gradle.kts": "", "gradlew": ""} | JAVA_TEST, ["./gradlew "]),
        ({"android/build.gradle": "", "Gemfile": "gem 'fastlane'"}, []),
        ({"Gemfile": "", "spec/models/cart_spec.rb": ""}, ["bundle exec rspec"]),
        ({"Gemfile": "", "bin/rails": "", "test/cart_test.rb": ""}, ["bin/rails test"]),
        ({"Rakefile": "", "test/test_cart.rb": ""}, ["rake test"]),
        ({"A b.sln": "", "t/t.csproj": "xunit"}, ["dotnet build './A b.sln'", "dotnet test './A b.sln'"]),
        ({"tests/A.Tests.fsproj": ""}, ["dotnet build ./tests/A.Tests.fsproj", "dotnet test ./tests/A.Tests.fsproj"]),
        ({"A.sln": "", "a/a.csproj": ""}, []),
    ],
)
def test_each_build_tool_gives_its_gates_and_no_tests_run_twice(files, commands):
    gates = detect(files).gates.values()
    assert [gate.run[: len(start)] for gate, start in zip(gates, commands, strict=True)] == commands


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({".pre-commit-config.yaml": ""}, "pre-commit run --all-files"),
        (
            {".husky/pre-commit": '#!/bin/sh\r\n. "$(dirname "$0")/_/husky.sh"\r\n\r\nnpm run lint\r\n'},
            "-ec 'npm run lint'",
        ),
        ({".husky/pre-commit": "npx lint-staged"}, "npx lint-staged --diff="),
        ({"package.json": '{"husky": {"hooks": {"pre-commit": "eslint ."}}}'}, "'eslint .'"),
        ({".husky/pre-commit": "npm run before", "package.json": package(before="lint-staged")}, None),
        ({".husky/pre-commit": "git diff --cached --check"}, None),
        ({".husky/commit-msg": "commitlint"}, None),
    ],
)
def test_a_hook_is_offered_as_a_gate_only_if_it_can_fail_with_nothing_staged(files, words):
    top = Folder.top(Files(files), "commit")
    offer = hooks.offer(top)
    assert hooks.declared(top)
    assert words in offer.gate.run if words else offer is None


def test_pre_commits_gate_comes_with_the_hosts_of_its_hooks():
    listing = "# see https://pre-commit.com\nrepos:\n- repo: https://git.example.com/a/b\n- repo: local\n"
    offer = hooks.offer(Folder.top(Files({".pre-commit-config.yaml": listing}), "commit"))
    written = configs.parse(starter.render(offer.added_to(Config())).encode())
    assert (written.sandbox.hosts, written.gates["pre-commit"].suite) == (("git.example.com",), "lint")


@pytest.mark.slow
def test_a_cmake_project_needs_no_config_and_names_the_test_that_failed(gated_repo):
    need(shutil.which("ctest") and shutil.which("make"), "CMake and make")
    lists = "cmake_minimum_required(VERSION 3.10)\nproject(a NONE)\nenable_testing()\n"
    lists += "add_test(NAME adds COMMAND grep 3 ${CMAKE_SOURCE_DIR}/sum)"
    project = gated_repo(None, {"CMakeLists.txt": lists, "sum": "3"})
    assert project.verify().gates.get(name="tests").test_counts == {"passed": 1}
    assert "Failed test: adds" in project.verify(project.change({"sum": "4"})).feedback()


def test_detection_fills_in_only_where_no_gate_is_configured():
    files = {"package.json": package(test="ava")}
    assert detect(files, gates={"mine": {"run": "true"}}) == Config(gates={"mine": {"run": "true"}})
    assert detect(files, setup="make deps").setup == "make deps"
    assert "python3 -m venv .venv" in detect(TEST, setup="make data").setup
    assert detect({"README.md": "", "pyproject.toml": PACKAGE}) == Config()


VALUES = st.recursive(
    st.none() | st.integers() | st.sampled_from(["vitest", "yarn@4.1.0", "x"]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["scripts", "test", "packageManager"]), inner),
    max_leaves=6,
)


@given(VALUES, st.text(st.characters(categories=["L", "P", "Zs"], exclude_characters="/."), min_size=1))
def test_whatever_is_detected_is_a_valid_config_that_init_writes_back_whole(value, folder):
    files = {"package.json": json.dumps(value), "pyproject.toml": "project = 3", f"{folder}/Cargo.toml": "["}
    config = detect(files | TEST, land="merge", base="trunk")
    assert configs.parse(starter.render(config).encode()) == config


def test_init_explains_what_to_add_when_nothing_is_detected():
    assert "# [gates.tests]" in starter.render(Config())


@pytest.mark.slow
def test_a_node_project_needs_no_config_and_its_change_cannot_redefine_the_gates(gated_repo):
    need(shutil.which("npm"), "Node")
    test = "require('node:test')('adds', () => require('assert').equal(require('./sum.js'), 3))"
    files = {"package.json": package(test="node --test"), "sum.js": "module.exports = 3", "sum.test.js": test}
    project = gated_repo(None, {f"web/{name}": content for name, content in files.items()})
    assert project.verify(project.change({"web/new.js": ""})).gates.get().test_counts == {"passed": 1}
    broken = project.verify(project.change({"web/sum.js": "module.exports = 4"}))
    assert "4 == 3" in broken.feedback()
    assert not project.verify(project.change({"web/package.json": package(test="true")})).success


@pytest.mark.slow
def test_tendrils_own_environment_does_not_answer_a_projects_imports(gated_repo, monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=":")
    monkeypatch.setenv("PYTHONPATH", ":".join(sys.path))
    project = gated_repo(None, {"manage.py": "import shop", "shop.py": "", "tests.py": ""})
    assert project.verify().success
    report = project.verify(project.change({"shop.py": "import junitparser  # never declared"}))
    assert "No module named 'junitparser'" in report.feedback()


def test_an_editable_install_of_the_users_checkout_does_not_pass_a_broken_change(gated_repo, tmp_path):
    venv.create(tmp_path / "theirs", symlinks=True)
    check = f'{tmp_path}/theirs/bin/python -c "import shop; assert shop.TOTAL == 3"'
    project = gated_repo(f"[gates.tests]\nrun = '{check}'", {"src/shop.py": "TOTAL = 3"})
    [packages] = (tmp_path / "theirs").glob("lib/python*/site-packages")
    (packages / "__editable__.shop.pth").write_text(str(project.repo.path / "src"))
    assert subprocess.run(check, shell=True, cwd=tmp_path).returncode == 0
    assert not project.verify(project.change({"src/shop.py": "TOTAL = 4"})).success
