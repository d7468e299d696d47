"""The usual set-up and gates of a repository that configures none, found in the files of its base."""

import shlex
from collections import Counter
from collections.abc import Iterator

from worktrees.config import Config, Gate
from worktrees.detection import go, node, python, rust
from worktrees.detection.projects import Folder, Project
from worktrees.git.history import History

LANGUAGES = (python, node, go, rust)


def complete(clone: History, commit: str, config: Config) -> Config:
    if config.gates:
        return config
    projects = list(_projects(Folder.top(clone, commit)))
    crowded = Counter(project.folder.path for project in projects if project.gates)
    gates = {
        _name(project, name, crowded[project.folder.path] > 1): _placed(gate, project, projects)
        for project in projects
        for name, gate in project.gates.items()
    }
    return config.model_copy(update={"gates": gates, "setup": _setup(config.setup, projects)})


def _projects(top: Folder) -> Iterator[Project]:
    for language in LANGUAGES:
        yield from language.projects(top)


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
    return gate.model_copy(update={"dir": project.folder.path, "paths": tuple(paths)})
