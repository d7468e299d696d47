"""What each language's detection reads, and what it finds."""

import json
import re
import shutil
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import PurePosixPath
from posixpath import join, relpath
from typing import Any, Self

from tendril.core.processes import search_path
from worktrees.config import Gate
from worktrees.git.history import History

# Every checkout ignores these three.
REPORT = ".tendril-junit.xml"
JSON_REPORT = ".tendril-report"  # with no extension, so that a formatter which runs beside the tests passes it by
BUILD_FOLDER = ".tendril-build"
MAX_DEPTH = 4
AUTOMATION = re.compile(r"\.(pre-commit-config|gitlab-ci|circleci/config|\w+/workflows/[^/]+)\.ya?ml")
# Manifests in these belong to samples and to other people's code.
NOT_PROJECTS = re.compile(
    r"(^|/)(\.[^/]*|_*(tests?|testing|testdata|fixtures?|e2e|examples?|samples?|demos?|templates?|docs?|bench(marks?|es)?"
    r"|fuzz|vendor(ed)?|third.?party|external|node_modules|site-packages|venv|dist|build|playground)_*)(/|$)"
)


@dataclass(frozen=True, eq=False)
class Folder:
    path: str  # "" at the top
    all_files: frozenset[str]
    read: Callable[[str], bytes | None]

    @classmethod
    def top(cls, clone: History, commit: str) -> Self:
        return cls("", frozenset(clone.files(commit)), cache(partial(clone.read, commit)))

    @property
    def label(self) -> str:
        return re.sub(r"[^\w.]+", "-", self.path).strip("-")

    @property
    def pattern(self) -> str:
        return "/" + re.sub(r"([*?\[\]\\])", r"\\\1", self.path) + "/**"

    def with_any(self, *names: str) -> list[Self]:
        """The folders that hold one of these files, outer ones first."""
        paths = {path.rpartition("/")[0] for path in self.all_files if path.rpartition("/")[2] in names}
        usable = (path for path in paths if path.count("/") < MAX_DEPTH and path.isprintable())
        return [replace(self, path=path) for path in sorted(usable) if not NOT_PROJECTS.search(path)]

    def holds(self, other: "Folder") -> bool:
        return other.path != self.path and PurePosixPath(other.path).is_relative_to(self.path)

    def covers(self, other: "Folder") -> bool:
        return other.path == self.path or self.holds(other)

    def files(self) -> list[str]:
        prefix = join(self.path, "")
        return [path.removeprefix(prefix) for path in self.all_files if path.startswith(prefix)]

    def has(self, name: str) -> bool:
        return join(self.path, name) in self.all_files

    def text(self, *names: str) -> str:
        contents = (self.read(join(self.path, name)) or b"" for name in names if self.has(name))
        return "\n".join(content.decode("utf-8-sig", errors="replace") for content in contents)

    def automation(self) -> str:
        """The text of the whole repository's CI and pre-commit files."""
        return replace(self, path="").text(*filter(AUTOMATION.fullmatch, self.all_files))

    def manifest(self, name: str) -> "Table":
        """A broken manifest reads as empty here; its own tool will say what is wrong with it."""
        return _parsed(self.text(name), is_json=name.endswith(".json"))


class Table(dict[str, Any]):
    """Part of a manifest, in which anything of an unexpected type is simply absent."""

    def __init__(self, value: object) -> None:
        super().__init__(value if isinstance(value, dict) else {})

    def table(self, *keys: str) -> "Table":
        return Table(self.get(keys[0])).table(*keys[1:]) if keys else self

    def text(self, key: str) -> str:
        return value if isinstance(value := self.get(key), str) else ""

    def texts(self, key: str) -> list[str]:
        return [item for item in value if isinstance(item, str)] if isinstance(value := self.get(key), list) else []


@lru_cache(maxsize=128)
def _parsed(text: str, *, is_json: bool) -> Table:
    try:
        return Table((json.loads if is_json else tomllib.loads)(text))
    except (ValueError, RecursionError):
        return Table({})


@dataclass(frozen=True, eq=False)
class Project:
    language: str
    folder: Folder
    setup: str
    gates: dict[str, Gate]
    manifests: str  # their text, which names the projects that this one builds on
    workspace: Folder | None = None
    paths: tuple[str, ...] = ()  # for its gates, if they are not just the folders of the projects that it uses

    @property
    def has_tests(self) -> bool:
        return any(gate.suite == "unit" for gate in self.gates.values())

    def uses(self, other: "Project") -> bool:
        path = re.escape(relpath(other.folder.path or ".", self.folder.path or "."))
        return other.folder is self.workspace or bool(re.search(rf"(?<![\w./]){path}/?(?![\w./-])", self.manifests))


def outermost(folders: list[Folder]) -> list[Folder]:
    return [folder for folder in folders if not any(other.holds(folder) for other in folders)]


def installed(program: str) -> bool:
    return shutil.which(program, path=search_path()) is not None
