import re
from collections.abc import Iterator

from worktrees.config import Gate
from worktrees.detection.projects import REPORT, Folder, Project, Table, installed

LOCK_FILES = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
SCRIPTS = {"build": "build", "lint": "lint", "typecheck": "lint", "type-check": "lint"}  # and their suites
NODE_REPORTERS = (
    "--test-reporter=spec --test-reporter-destination=stdout "
    f"--test-reporter=junit --test-reporter-destination={REPORT}"
)


def projects(top: Folder) -> Iterator[Project]:
    folders = top.with_any("package.json")
    workspaces = [folder for folder in folders if _is_workspace(folder)]
    for folder in folders:
        # A package with a lock file of its own is installed apart, wherever it lies.
        apart = any(map(folder.has, ("package-lock.json", *LOCK_FILES)))
        workspace = None if apart else next((outer for outer in workspaces if outer.holds(folder)), None)
        manager = _manager(workspace or folder)
        gates = _gates(folder.manifest("package.json"), manager)
        if workspace:  # the workspace's own scripts stand for those of its packages
            shared = _gates(workspace.manifest("package.json"), manager)
            gates = {name: gate for name, gate in gates.items() if name not in shared}
        if gates or folder in workspaces:
            setup = "" if workspace else _install(folder, manager)
            yield Project("node", folder, setup, gates, folder.text("package.json"), workspace)


def _is_workspace(folder: Folder) -> bool:
    return "workspaces" in folder.manifest("package.json") or folder.has("pnpm-workspace.yaml")


def _manager(folder: Folder) -> str:
    """The command of the project's package manager, which npx fetches if this host lacks it."""
    declared = re.match(r"(npm|pnpm|yarn|bun)@([\d.]+)", folder.manifest("package.json").text("packageManager"))
    name = declared[1] if declared else next((name for lock, name in LOCK_FILES.items() if folder.has(lock)), "npm")
    if name == "yarn" and declared and not declared[2].startswith("1."):
        return f"npx --yes --package=@yarnpkg/cli-dist@{declared[2]} yarn"
    return name if name == "npm" or installed(name) else f"npx --yes {declared[0] if declared else name}"


def _install(folder: Folder, manager: str) -> str:
    if manager != "npm":
        return f"{manager} install"  # these keep to the lock file when CI is set
    locked = folder.has("package-lock.json") or folder.has("npm-shrinkwrap.json")
    return f"npm {'ci' if locked else 'install --no-package-lock'} --no-audit --no-fund"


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
    elif re.search(r"(^|\s)jest(\s|$)", last) and "jest-junit" in package.table("devDependencies"):
        run = f"JEST_JUNIT_OUTPUT_FILE={REPORT} {with_options} --reporters=default --reporters=jest-junit"
    elif len(re.findall(r"\s--test(?:\s|$)", script)) == 1 and "--test-reporter" not in script and "cd " not in script:
        run = f"NODE_OPTIONS='{NODE_REPORTERS}' {test}"
    else:
        return Gate(run=test)
    return Gate(run=run, junit=REPORT)
