"""Finding the files that look like somebody's work among those that git ignores.

A rule such as `lib/` is meant for build output, and also hides `web/lib/api.js`. Nothing records who wrote a file, so
this goes by names and first lines.
"""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from worktrees import disk, manifests
from worktrees.agent_work.exclusions import INSTALLATION_ENTRIES, Exclusions
from worktrees.agent_work.tool_output import (
    CACHE_MARKER,
    CONDA_MARKER,
    VENV_MARKER,
    ToolFolders,
    is_source,
    is_test_data,
)
from worktrees.git.command import Git, nul_separated

# Output wherever they are, as is a folder whose name starts with a dot.
OUTPUT_FOLDER = re.compile(
    r"""\.(?!github$).* | _.* | dist([-_].*)? | node_modules | bower_components | site-packages | htmlcov | lcov-report
      | .*(generated|\.egg-info|-report|-results) | gen | codegen | autogen | CMakeFiles | (cmake-build|bazel)-.*
      | storybook-static | staticfiles | Pods | DerivedData | zig-(out|cache) | te?mp | scratch""",
    re.VERBOSE | re.IGNORECASE,
)
# Output at the top of a project. Further down, as in src/build, they are as likely to be a package of it.
OUTPUT_AT_THE_TOP = re.compile(
    r"build([-_].*)?|target|out|output|obj|coverage|vendor|deps|site|public|static|var|cache|storage|reports?|artifacts"
)
PROJECT_FILE = re.compile(
    r"""package\.json | pyproject\.toml | setup\.py | Cargo\.toml | go\.mod | pom\.xml | build\.(gradle(\.kts)?|sbt)
      | CMakeLists\.txt | meson\.build | Makefile | Gemfile | composer\.json | mix\.exs | pubspec\.yaml | conf\.py
      | .*\.[cf]sproj""",
    re.VERBOSE,
)
GENERATED_NAME = re.compile(r"[._-](min|bundle|chunk|gen|generated|g|pb|pb2|pb2_grpc|d)\.\w+$|^_version\.py$")
GENERATED_TEXT = re.compile(rb"(?i:generated|do not edit)|sourceMappingURL=|__esModule|[^\n]{1000}")
# What a file with the suffix on the left is compiled or copied from.
COMPILED_FROM = {
    **dict.fromkeys((".js", ".mjs", ".cjs"), (".ts", ".tsx", ".mts", ".cts", ".jsx", ".js", ".coffee", ".vue")),
    ".css": (".scss", ".sass", ".less", ".css"),
    **dict.fromkeys((".c", ".cpp", ".h"), (".pyx", ".y", ".l", ".h.in")),
}
MAX_ENTRIES_WALKED = 5000


class Rule(NamedTuple):
    source: str
    pattern: str


def find(git: Git, ignored: Iterable[str], exclusions: Exclusions, tools: ToolFolders) -> dict[str, str]:
    """Each such file, with a phrase that names its rule. `ignored` is from `git status`: folders end in a slash."""
    search = _Search(git, exclusions, tools)
    files = [path for entry in ignored for path in search.work_in(entry)]
    return {
        path: f"is ignored by {rule.source} ({rule.pattern}); use `git add -f` if it belongs to the change"
        for path, rule in _rules(git, files).items()
        if posixpath.basename(rule.pattern) != posixpath.basename(path)  # a rule that names the file means it
    }


class _Search:
    def __init__(self, git: Git, exclusions: Exclusions, tools: ToolFolders) -> None:
        self.git, self.root, self.exclusions, self.tools = git, git.folder, exclusions, tools
        self.setup_outputs = set(exclusions.outputs)

    def work_in(self, entry: str) -> list[str]:
        path = entry.rstrip("/")
        if self._is_accounted_for(path) or any(map(self._is_output_folder, manifests.folders_above(path))):
            return []
        found = list(islice(self._walk(path), MAX_ENTRIES_WALKED)) if entry.endswith("/") else [path]
        files = [file for file in found if not self._is_accounted_for(file)]
        if len(files) > INSTALLATION_ENTRIES:
            return []
        sources = [file for file in files if is_source(file)]
        written = [file for file in sources if not self._is_generated(file)]
        pages = [file for file in files if file.endswith(".html")]
        if 2 * len(written) < len(sources) + len(pages):  # a compiler's folder or a report, with a few helpers
            written = []
        others = [file for file in files if not is_source(file) and not file.endswith((".map", ".pyc", ".o"))]
        return written + [file for file in others if self._is_kept_by_hand(file, beside_sources=bool(written))]

    def _walk(self, top: str) -> Iterator[str]:
        if self._is_output_folder(top):
            return
        for folder, inner, names in os.walk(self.root / top):
            prefix = os.path.relpath(folder, self.root)
            for marker in {VENV_MARKER, CACHE_MARKER}.intersection(names):
                self.tools.notice(f"{prefix}/{marker}")
            inner[:] = [name for name in inner if not self._is_output_folder(f"{prefix}/{name}")]
            yield from (f"{prefix}/{name}" for name in names)

    def _is_output_folder(self, path: str) -> bool:
        parent, _, name = path.rpartition("/")
        if OUTPUT_FOLDER.fullmatch(name) and name not in ("__tests__", "__mocks__"):
            return True
        if self._is_accounted_for(path):
            return True
        if any(os.path.lexists(self.root / path / marker) for marker in (CONDA_MARKER, "CMakeCache.txt")):
            return True
        return bool(OUTPUT_AT_THE_TOP.fullmatch(name)) and (not parent or parent in self._projects)

    def _is_accounted_for(self, path: str) -> bool:
        return path in self.setup_outputs or self.exclusions.forbids_adding(path) or self.tools.owner(path) is not None

    def _is_kept_by_hand(self, path: str, *, beside_sources: bool) -> bool:
        if path.endswith(".DS_Store") or posixpath.basename(path).startswith(".env"):
            return False
        beside_venv = any(map(self.tools.ignores_all_in, (*manifests.folders_above(path), "")))
        return beside_sources or beside_venv or is_test_data(path)

    def _is_generated(self, path: str) -> bool:
        if GENERATED_NAME.search(posixpath.basename(path)) or self._has_original(path):
            return True
        lines = disk.read_plain(self.root / path, 200_000).splitlines()
        return any(map(GENERATED_TEXT.search, (line[:1000] for line in (*lines[:5], *lines[-1:]))))

    def _has_original(self, path: str) -> bool:
        """As lib/a/b.js has in src/a/b.ts, or in a/b.ts."""
        stem, suffix = posixpath.splitext(path)
        parts = stem.split("/")
        stems = {stem}
        for position in range(len(parts) - 1):
            stems |= {"/".join([*parts[:position], *swap, *parts[position + 1 :]]) for swap in (["src"], [])}
        return any(stem + end in self._tracked for stem in stems for end in COMPILED_FROM.get(suffix, ()))

    @cached_property
    def _tracked(self) -> set[str]:
        return set(self.git.fields("ls-files", "-z"))

    @cached_property
    def _projects(self) -> set[str]:
        return {folder for folder, name in map(posixpath.split, self._tracked) if PROJECT_FILE.fullmatch(name)}


def _rules(git: Git, paths: list[str]) -> dict[str, Rule]:
    if not paths:
        return {}
    names = nul_separated(f"./{path}" for path in paths)  # or a leading colon would be read as magic
    reply = git.attempt("check-ignore", "--no-index", "-v", "-z", "--stdin", stdin=names)
    fields = os.fsdecode(reply.output).split("\0")[:-1]
    return {
        path.removeprefix("./"): Rule("this host's ignore rules" if Path(source).is_absolute() else source, pattern)
        for source, pattern, path in zip(fields[::4], fields[2::4], fields[3::4], strict=True)
    }
