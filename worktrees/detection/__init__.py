"""The usual set-up and gates of a repository that configures none, found in the files of its base."""

import shlex
from collections import Counter

from worktrees.config import Config, Gate
from worktrees.detection import cmake, dotnet, go, jvm, node, python, recipes, ruby, rust
from worktrees.detection.projects import Folder, Project
from worktrees.git.history import History

LANGUAGES = (python, node, go, rust, jvm, ruby, dotnet)


def complete(clone: History, commit: str, config: Config) -> Config:
    if config.gates:
        return config
    projects = _projects(Folder.top(clone, commit))
    crowded = Counter(project.folder.path for project in projects if project.gates)
    gates = {
        _name(project, name, crowded[project.folder.path] > 1): _placed(gate, project, projects)
        for project in projects
        for name, gate in project.gates.items()
    }
    return config.model_copy(update={"gates": gates, "setup": _setup(config.setup, projects)})


def _projects(top: Folder) -> list[Project]:
    found = [project for language in LANGUAGES for project in language.projects(top)]
    # Inside another project, CMake builds a native part of it.
    found += [project for project in cmake.projects(top) if not _tested_around(project.folder, found)]
    for project in recipes.projects(top):  # beside other tests, these would mostly run the same ones again
        tested_within = any(other.has_tests and project.folder.holds(other.folder) for other in found)
        if not tested_within and not _tested_around(project.folder, found):
            found.append(project)
    return found


def _tested_around(folder: Folder, projects: list[Project]) -> bool:
    return any(project.has_tests and project.folder.covers(folder) for project in projects)


def _setup(configured: str | None, projects: list[Project]) -> str | None:
    """A configured set-up stands. But Python tests never run outside an environment of the checkout's own."""
    if configured is not None:
        has_environment = ".venv" in configured or "uv sync" in configured
        projects = [project for project in projects if project.language == "python" and not has_environment]
    steps = [f"({configured}\n)"] if configured else []
    detected = [
        f"(cd {shlex.quote(f'./{project.folder.path}')} && {project.setup})" if project.folder.path else project.setup
        for project in projects
        if project.setup
    ]
    return " && ".join(steps + detected) if detected else configured


def _name(project: Project, name: str, shares_folder: bool) -> str:
    return "-".join(filter(None, (project.folder.label, project.language if shares_folder else "", name)))


def _placed(gate: Gate, project: Project, projects: list[Project]) -> Gate:
    if not project.folder.path:
        return gate
    used = [project]
    for user in used:  # it grows as the projects that these build on are found
        used += [other for other in projects if other not in used and user.uses(other)]
    paths = () if any(not each.folder.path for each in used) else dict.fromkeys(each.folder.pattern for each in used)
    return gate.model_copy(update={"dir": project.folder.path, "paths": project.paths or tuple(paths)})
