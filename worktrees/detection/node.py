import re
from collections.abc import Iterator

from worktrees.config import Gate
from worktrees.detection import pnpm
from worktrees.detection.projects import JSON_REPORT, REPORT, Folder, Project, Table, installed

LOCK_FILES = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
SCRIPTS = {"build": "build", "lint": "lint", "typecheck": "lint", "type-check": "lint"}  # and their suites
JEST = re.compile(r"(^|\s)((\S*/)?jest(\.js)?|react-scripts test)(\s|$)")
NODE_REPORTERS = (
    "--test-reporter=spec --test-reporter-destination=stdout "
    f"--test-reporter=junit --test-reporter-destination={REPORT}"
)


def projects(top: Folder) -> Iterator[Project]:
    folders = top.with_any("package.json")
    workspaces = [folder for folder in folders if _is_workspace(folder)]
    members: dict[Folder, list[Folder]] = {workspace: [] for workspace in workspaces}
    workspace_of = {}
    for folder in folders:
        # A package with a lock file of its own is installed apart, wherever it lies.
        apart = any(map(folder.has, ("package-lock.json", *LOCK_FILES)))
        if not apart and (outer := next((outer for outer in workspaces if outer.holds(folder)), None)):
            members[outer].append(folder)
            workspace_of[folder] = outer
    for folder in folders:
        workspace, text = workspace_of.get(folder), folder.text("package.json")
        manager = _manager(workspace or folder)
        gates = _gates_for_all(folder, members.get(folder, []), manager)
        if not workspace:
            if gates or folder in workspaces:
                yield Project("node", folder, _install(folder, manager), gates, text)
            continue
        shared = _gates_for_all(workspace, members[workspace], manager)  # which stand for those of its packages
        if gates := {name: gate for name, gate in gates.items() if name not in shared}:
            yield Project("node", folder, "", gates, text, workspace, pnpm.paths(folder, workspace, members[workspace]))


def _gates_for_all(folder: Folder, members: list[Folder], manager: str) -> dict[str, Gate]:
    """The gates of a package's own scripts. In a pnpm workspace, each member can be checked apart."""
    package = folder.manifest("package.json")
    gates = _gates(package, manager)
    if not folder.has(pnpm.WORKSPACE_FILE):
        return gates
    of_members = {name for member in members for name in _gates(member.manifest("package.json"), manager)}
    if "tests" in of_members and pnpm.TESTS_EACH.fullmatch(package.table("scripts").text("test")):
        del gates["tests"]
    if "build" not in gates and any(
        member.manifest("package.json").table("scripts").text("build") for member in members
    ):
        gates["build"] = Gate(run=f"{manager} --recursive run build", suite="build")  # each after those that it needs
    return gates


def _is_workspace(folder: Folder) -> bool:
    return "workspaces" in folder.manifest("package.json") or folder.has(pnpm.WORKSPACE_FILE)


def _manager_of(folder: Folder) -> tuple[str, str]:
    """The name of the project's package manager, and its version if that can be told."""
    if declared := re.match(r"(npm|pnpm|yarn|bun)@([\d.]+)", folder.manifest("package.json").text("packageManager")):
        return declared[1], declared[2]
    name = next((name for lock, name in LOCK_FILES.items() if folder.has(lock)), "npm")
    if name == "pnpm" or (name == "npm" and folder.has(pnpm.WORKSPACE_FILE)):
        return "pnpm", pnpm.version_for_lock(folder)
    return name, ""


def _manager(folder: Folder) -> str:
    """Its command, which npx fetches if this host lacks it."""
    name, version = _manager_of(folder)
    if name == "yarn" and version and not version.startswith("1."):
        return f"npx --yes --package=@yarnpkg/cli-dist@{version} yarn"
    if name == "npm" or installed(name):
        return name
    return f"npx --yes {name}@{version}" if version else f"npx --yes {name}"


def _install(folder: Folder, manager: str) -> str:
    name, version = _manager_of(folder)
    if name == "npm":
        locked = folder.has("package-lock.json") or folder.has("npm-shrinkwrap.json")
        return f"npm {'ci' if locked else 'install --no-package-lock'} --no-audit --no-fund"
    is_yarn_1 = name == "yarn" and (version.startswith("1.") if version else not folder.has(".yarnrc.yml"))
    if is_yarn_1:
        return f"{manager} install {'--frozen-lockfile' if folder.has('yarn.lock') else '--no-lockfile'}"
    return f"{manager} install"  # the others keep to the lock file when CI is set


def _gates(package: Table, manager: str) -> dict[str, Gate]:
    scripts = package.table("scripts")
    gates = {
        name: Gate.model_validate({"run": f"{manager} run {name}", "suite": suite})
        for name, suite in SCRIPTS.items()
        # A script that mends files would have the other gates judge a tree that is not the commit's.
        if scripts.text(name) and not (suite == "lint" and re.search(r"--(fix|write)\b", scripts.text(name)))
    }
    if "build" not in gates and re.search(r"tsc|tshy|tsup|babel|rollup|build|compile", scripts.text("prepare")):
        gates["build"] = Gate(run=f"{manager} run prepare", suite="build")  # what set-up built is older than the change
    if scripts.text("test") and "no test specified" not in scripts.text("test"):
        gates["tests"] = _test_gate(package, manager)
    return gates


def _test_gate(package: Table, manager: str) -> Gate:
    test, script = f"{manager} run test", package.table("scripts").text("test")
    with_options = f"{test} --" if manager == "npm" else test
    last = re.split(r"[;&|]", script)[-1]  # the command that added options reach
    if re.search(r"(^|\s)vitest(\s|$)", last):
        run = f"{with_options} --reporter=default --reporter=junit --outputFile.junit={REPORT}"
    elif re.search(r"(^|\s)_?mocha(\s|$)", last):
        run = f"{with_options} --reporter xunit --reporter-option output={REPORT}"
    elif JEST.search(last) and "--outputFile" not in last:
        return Gate(run=f"{with_options} --json --outputFile={JSON_REPORT}", junit=JSON_REPORT)
    elif len(re.findall(r"\s--test(?:\s|$)", script)) == 1 and "--test-reporter" not in script and "cd " not in script:
        run = f"NODE_OPTIONS='{NODE_REPORTERS}' {test}"
    else:
        return Gate(run=test)
    return Gate(run=run, junit=REPORT)
