""".NET solutions, and test projects that are in none."""

import re
import shlex
from collections.abc import Iterator

from worktrees.config import Gate
from worktrees.detection.projects import BUILD_FOLDER, Folder, Project, outermost

SOLUTIONS = (".sln", ".slnx")
PROJECT_FILES = (".csproj", ".fsproj", ".vbproj")
ALONE = "--disable-build-servers -maxcpucount:1"  # MSBuild's helpers would meet in /tmp itself, which is read-only
TEST_PACKAGES = re.compile(r"Microsoft\.NET\.Test\.Sdk|\b(xunit|[NT]Unit|MSTest)\b|<IsTestProject>true", re.IGNORECASE)


def projects(top: Folder) -> Iterator[Project]:
    solutions = {name.rpartition("/")[2] for name in top.all_files if name.endswith(SOLUTIONS)}
    for folder in outermost(top.with_any(*solutions)) or [top]:
        if tested := _test_projects(folder):
            own = sorted(filter(folder.has, solutions), key=lambda name: (len(name), name))
            targets = [shlex.quote(f"./{name}") for name in own[:1] or tested]
            restore = " && ".join(f"dotnet restore {target} {ALONE}" for target in targets)
            build = " && ".join(f"dotnet build {target} --no-restore {ALONE}" for target in targets)
            gates = {"build": Gate(run=build, suite="build"), "tests": _test_gate(top, folder, targets, bool(own))}
            yield Project("dotnet", folder, restore, gates, folder.text(*own))


def _test_projects(folder: Folder) -> list[str]:
    """Those that name a test framework, or whose own name says so: shared settings may bring in the framework."""
    found = sorted(name for name in folder.files() if name.endswith(PROJECT_FILES) and name.isprintable())
    return [name for name in found if re.search(r"Tests\.\w+$", name) or TEST_PACKAGES.search(folder.text(name))]


def _test_gate(top: Folder, folder: Folder, targets: list[str], is_solution: bool) -> Gate:
    if "Microsoft.Testing.Platform" in top.text("global.json") + folder.text("global.json"):
        option = "--solution" if is_solution else "--project"  # and it writes a report only with a further package
        return Gate(run=" && ".join(f"dotnet test {option} {target} --no-build" for target in targets))
    options = f"--no-build {ALONE} --logger trx --results-directory {BUILD_FOLDER}"
    run = " && ".join(f"dotnet test {target} {options}" for target in targets)
    return Gate(run=run, junit=f"{BUILD_FOLDER}/*.trx")
