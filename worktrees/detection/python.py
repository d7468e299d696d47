"""Python projects. Each gets a .venv in its own folder, so that nothing installed elsewhere can answer its imports."""

import configparser
import re
import shlex
from collections.abc import Container, Iterator
from contextlib import suppress
from posixpath import normpath, relpath

from worktrees.config import Gate
from worktrees.detection.projects import REPORT, Folder, Project, installed

MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Pipfile", "manage.py")
TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests?)\.py$|(^|/)tests?/[^/]*\.py$")
PYTEST_NAMES = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
FOREIGN = re.compile(r"(^|/)(node_modules|vendor|third.?party|examples?|\.[^/]+)/")
SAMPLES = re.compile(r"(examples?|docs?|bench|benchmarks?)/.*\btest[^/]*\.py")
PINNED_RUFF = re.compile(r'\bruff ?== ?([\d.]+)|name = "ruff"\r?\nversion = "([\d.]+)"')
REQUIREMENTS = [shape for joint in "-_/" for shape in (f"requirements{joint}{{}}.txt", f"{{}}{joint}requirements.txt")]
# What tests need goes by one of the first names, or else by one of the second.
NAMES = (("test", "tests", "testing"), ("dev", "develop", "development"))
ACTIVATE = ". .venv/bin/activate"


def projects(top: Folder) -> Iterator[Project]:
    folders = [folder for folder in top.with_any(*MANIFESTS) if _test_files(folder, [])]
    workspaces = [folder for folder in folders if folder.manifest("pyproject.toml").table("tool", "uv", "workspace")]
    folders = [folder for folder in folders if not any(workspace.holds(folder) for workspace in workspaces)]
    if not any(folder.path == "" for folder in folders) and any(map(PYTEST_NAMES.search, _test_files(top, folders))):
        folders.insert(0, top)  # tests, and no manifest
    for folder in folders:
        if tests := _test_files(folder, folders):
            gates, tools = {}, _pinned_ruff(folder)
            if tools:
                gates["lint"] = Gate(run=f".venv/bin/ruff check --no-fix {shlex.join(_linted(folder))}", suite="lint")
            if _is_package(folder) and _is_compiled(folder):  # what set-up compiled is older than the change
                install = "uv pip install --reinstall" if _uses_uv(folder) else "pip install -q"
                gates["build"] = Gate(run=f"{ACTIVATE} && {install} --no-deps -e .", suite="build")
            gates["tests"] = _test_gate(folder, tests, _nested(folder, folders))
            tools += ["pytest"] if gates["tests"].junit else []
            yield Project("python", folder, _setup(folder, tools), gates, folder.text(*MANIFESTS))


def _nested(folder: Folder, projects: list[Folder]) -> list[str]:
    return [relpath(inner.path, folder.path or ".") for inner in projects if folder.holds(inner)]


def _uses_uv(folder: Folder) -> bool:
    return folder.has("uv.lock") and installed("uv")


def _is_package(folder: Folder) -> bool:
    pyproject = folder.manifest("pyproject.toml")
    buildable = folder.has("setup.py") or "build-system" in pyproject
    return buildable and pyproject.table("tool", "poetry").get("package-mode") is not False


def _is_compiled(folder: Folder) -> bool:
    return any(name.endswith((".c", ".cc", ".cpp", ".pyx", ".rs")) for name in folder.files())


def _test_files(folder: Folder, projects: list[Folder]) -> list[str]:
    """The folder's own, without those of projects nested in it."""
    nested = tuple(f"{path}/" for path in _nested(folder, projects))
    found = (name for name in folder.files() if name.endswith(".py") and TEST_FILE.search(name))
    return sorted(name for name in found if not name.startswith(nested) and not FOREIGN.search(name))


def _test_gate(folder: Folder, tests: list[str], nested: list[str]) -> Gate:
    settings = folder.text(*MANIFESTS, "tox.ini", "pytest.ini", *_requirement_files(folder))
    if folder.has("manage.py") and "pytest" not in settings:
        return Gate(run=f"{ACTIVATE} && python manage.py test --noinput")
    words = [f"--junitxml={REPORT}", *(f"--ignore={path}" for path in nested)]
    if not re.search("testpaths|python_files", settings):
        if not any(map(PYTEST_NAMES.search, tests)):  # such as a single tests.py
            words += ["-o", "python_files=test*.py tests/*.py test/*.py"]
        # Left to itself, pytest also collects samples, which often need more than the tests do.
        if not all(map(SAMPLES.match, tests)):
            words += sorted({f"--ignore={found[1]}" for found in map(SAMPLES.match, folder.files()) if found})
    return Gate(run=f"{ACTIVATE} && python -m pytest {shlex.join(words)}", junit=REPORT)


def _pinned_ruff(folder: Folder) -> list[str]:
    """A linter that is not pinned, or that neither CI nor a hook enforces, is left out: the base may well fail it."""
    configured = folder.has("ruff.toml") or folder.has(".ruff.toml") or "[tool.ruff" in folder.text("pyproject.toml")
    sources = ("pyproject.toml", "uv.lock", "poetry.lock", "pdm.lock", "requirements-dev.txt", "requirements.txt")
    pinned = PINNED_RUFF.search(folder.text(*sources)) if configured and "ruff" in folder.automation() else None
    return [f"ruff=={pinned[1] or pinned[2]}"] if pinned else []


def _linted(folder: Folder) -> list[str]:
    """The paths that the project's CI gives to Ruff. It need not keep the others clean."""
    words = " ".join(re.findall(r"\bruff check ([^\n;&|#]*)", folder.automation())).split()
    tops = {name.partition("/")[0] for name in folder.files()} | {"."}
    paths = (normpath(word) for word in words if not word.startswith(("-", "/")))
    return sorted({path for path in paths if path.partition("/")[0] in tops and not path.endswith(".toml")}) or ["."]


def _setup(folder: Folder, tools: list[str]) -> str:
    pyproject = folder.manifest("pyproject.toml")
    extras = _for_tests({*pyproject.table("project", "optional-dependencies"), *_legacy_extras(folder)})
    groups = _for_tests(pyproject.table("dependency-groups"))
    poetry = pyproject.table("tool", "poetry")
    poetry_groups = _for_tests(poetry.table("group"))
    if _uses_uv(folder):
        options = ["--all-packages", *(f"--extra={name}" for name in extras), *(f"--group={name}" for name in groups)]
        install = f"uv pip install --python .venv {shlex.join(tools)}" if tools else ""
        return _in_turn(f"uv sync {shlex.join(options)}", install)

    steps = ["python3 -m venv .venv"]
    if folder.has("poetry.lock") and installed("poetry"):
        options = [*(f"--extras={name}" for name in extras), *(f"--with={name}" for name in poetry_groups)]
        steps.append(f"({ACTIVATE} && {shlex.join(['poetry', 'install', *options])})")
    elif folder.has("pdm.lock") and installed("pdm"):
        steps.append(f"({ACTIVATE} && pdm install)")
    elif folder.has("Pipfile") and installed("pipenv"):
        steps.append(f"({ACTIVATE} && pipenv install --dev)")
    else:
        listed = [poetry.table("group", name, "dependencies") for name in poetry_groups]
        listed += [
            poetry.table("dev-dependencies"),
            *map(folder.manifest("Pipfile").table, ("packages", "dev-packages")),
        ]
        files = _requirement_files(folder)
        # Apart, since a file with hashes may share no command with anything else.
        steps += [_pip("-r", name) for name in files]
        if groups:
            steps.append(_pip("pip>=25.1"))  # the first to know of dependency groups
        tools = [*tools, *(f"--group={name}" for name in groups), *(name for table in listed for name in table)]
        tools += [] if extras or groups or set(files) - {"requirements.txt"} else _tox_dependencies(folder)
        return _in_turn(*steps, _install_project(folder, extras, tools))
    return _in_turn(*steps, _pip(*tools))


def _install_project(folder: Folder, extras: list[str], tools: list[str]) -> str:
    pyproject = folder.manifest("pyproject.toml")
    editable = _pip("-e", f".[{','.join(extras)}]" if extras else ".", *tools)
    if _is_package(folder):
        return editable
    project = pyproject.table("project")
    needs = project.texts("dependencies")
    needs += [need for name in extras for need in project.table("optional-dependencies").texts(name)]
    needs += [name for name in pyproject.table("tool", "poetry", "dependencies") if name != "python"]
    # An application may have a [project] table and still not be a package.
    return f"({editable} || {_pip(*needs, *tools) or 'true'})" if project else _pip(*needs, *tools)


def _pip(*arguments: str) -> str:
    return shlex.join([".venv/bin/pip", "install", "-q", *dict.fromkeys(arguments)]) if arguments else ""


def _in_turn(*steps: str) -> str:
    return " && ".join(filter(None, steps))


def _for_tests(available: Container[str]) -> list[str]:
    return next(filter(None, ([name for name in names if name in available] for names in NAMES)), [])


def _requirement_files(folder: Folder) -> list[str]:
    files = {
        name: found
        for names in NAMES
        for name in names
        if (found := list(filter(folder.has, (shape.format(name) for shape in REQUIREMENTS))))
    }
    return [*filter(folder.has, ["requirements.txt"]), *(file for name in _for_tests(files) for file in files[name])]


def _legacy_extras(folder: Folder) -> list[str]:
    in_code = re.findall(r"""["']?(\w+)["']?\s*[:=]""", folder.text("setup.py").partition("extras_require")[2])
    in_poetry = folder.manifest("pyproject.toml").table("tool", "poetry", "extras")
    return [*in_code, *_section(folder, "setup.cfg", "options.extras_require"), *in_poetry]


def _tox_dependencies(folder: Folder) -> list[str]:
    """Those that every tox environment gets: the lines with no factor, substitution or option."""
    lines = (
        line.partition("#")[0].strip() for line in _section(folder, "tox.ini", "testenv").get("deps", "").split("\n")
    )
    return [line for line in lines if re.fullmatch(r"\w[^:{}]*", line)]


def _section(folder: Folder, file: str, name: str) -> dict[str, str]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error, KeyError):
        parser.read_string(folder.text(file))
        return dict(parser[name])
    return {}
