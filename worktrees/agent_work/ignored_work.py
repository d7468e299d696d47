"""Finding somebody's work among the files that git ignores.

A rule such as `lib/` is meant for build output, and also hides `web/lib/api.js`. Nothing records who wrote a file, so
every source file outside an installation is saved. Names and first lines only decide whether its author is told.
"""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from django.utils.functional import cached_property

from worktrees import disk, manifests
from worktrees.agent_work.exclusions import Exclusions
from worktrees.agent_work.omissions import Omissions
from worktrees.agent_work.tool_output import (
    CACHE_MARKER,
    CONDA_MARKER,
    VENV_MARKER,
    ToolFolders,
    is_source,
    is_test_data,
)
from worktrees.git.command import Git, nul_separated

MOST_FILES, MOST_BYTES = 20_000, 500 * 2**20  # that are saved
LIMIT = f"{MOST_FILES:,} files or {MOST_BYTES // 2**20} MB"

# Folders that only their tool writes in, by name or by a file in them.
TOOLS_FOLDER = re.compile(
    r"""node_modules | bower_components | site-packages | Pods | __pycache__ | .*\.egg-info | htmlcov | lcov-report
      | \.(git|tox|nox|next|nuxt|svelte-kit|angular|yarn|pnpm-store|gradle|terraform|dart_tool)""",
    re.VERBOSE,
)
INSTALLATION_MARKERS = (CONDA_MARKER, "composer/installed.json")
# Saved like source code, but as often written by a tool.
DOCUMENT = re.compile(r"\.(html?|j2|jinja2?|hbs|ejs|md|mdx|rst|ipynb)$|(^|/)(Makefile|Dockerfile)$")
# Agents can read the repository's objects, so a person's .env is never saved.
NEVER_SAVED = re.compile(r"(^|/)(\.DS_Store|\.env(?!.*\.(example|sample|template)$)[^/]*)$|\.pyc$")

# Output wherever they are, as is a folder whose name starts with a dot.
OUTPUT_FOLDER = re.compile(
    r"""\.(?!github$).* | _(build|site|output) | dist([-_].*)? | .*(generated_*|-report|-results) | gen | codegen
      | CMakeFiles | (cmake-build|bazel)-.* | storybook-static | staticfiles | DerivedData | zig-(out|cache)
      | autogen | te?mp | scratch""",
    re.VERBOSE | re.IGNORECASE,
)
# Output at the top of a project. Further down, as in src/build, they are as likely to be a package of it.
OUTPUT_AT_THE_TOP = re.compile(
    r"""build([-_].*)? | target | out | output | obj | coverage | vendor | deps | site | docs | public | static | var
      | cache | storage | reports? | artifacts""",
    re.VERBOSE,
)
PROJECT_FILE = re.compile(
    r"""package\.json | pyproject\.toml | setup\.py | Cargo\.toml | go\.mod | pom\.xml | build\.(gradle(\.kts)?|sbt)
      | CMakeLists\.txt | meson\.build | Makefile | Gemfile | composer\.json | mix\.exs | pubspec\.yaml | conf\.py
      | .*\.[cf]sproj""",
    re.VERBOSE,
)
GENERATED_NAME = re.compile(r"[._-](min|bundle|chunk|gen|generated|g|pb|pb2|pb2_grpc|d)\.\w+$|^_version\.py$|^chunk-")
GENERATED_TEXT = re.compile(
    rb"""(?i: ^\W* ((this\ )?(file|code)\ (is\ |was\ )?)? (auto(matically)?[-\ ]?)? generated\ (by|from|with|file)\b )
       | @generated | DO\ NOT\ EDIT | sourceMappingURL= | __esModule | ^.{1000}""",
    re.VERBOSE,
)
# What a file with the suffix on the left is compiled or copied from.
COMPILED_FROM = {
    **dict.fromkeys((".js", ".mjs", ".cjs"), (".ts", ".tsx", ".mts", ".cts", ".jsx", ".js", ".coffee", ".vue")),
    ".css": (".scss", ".sass", ".less", ".css"),
    **dict.fromkeys((".c", ".cpp", ".h"), (".pyx", ".y", ".l", ".h.in")),
}


class Rule(NamedTuple):
    source: str
    pattern: str


def note(
    omissions: Omissions,
    git: Git,
    ignored: Iterable[str],
    exclusions: Exclusions,
    tools: ToolFolders,
    *,
    skip: Collection[str],
) -> None:
    """`ignored` is from `git status`: folders end in a slash. `skip` has files and folders that are dealt with."""
    search = _Search(git, exclusions, tools, skip)
    found = {entry: search.files_in(entry) for entry in ignored}
    work = [path for files in found.values() for path in search.work_among(files)]
    for path, rule in _rules(git, work).items():
        if posixpath.basename(rule.pattern) != posixpath.basename(path):  # a rule that names the file means it
            advice = "use `git add -f` if it belongs to the change"
            omissions.notable[path] = f"is ignored by {rule.source} ({rule.pattern}); {advice}"

    wanted = {
        entry: [path for path in files if path in omissions.notable or search.is_worth_saving(path)]
        for entry, files in found.items()
    }
    sizes = {entry: sum(_size(git.folder / path) for path in files) for entry, files in wanted.items()}
    count = size = 0
    for entry in sorted(filter(wanted.get, wanted), key=lambda entry: (sizes[entry], entry)):
        if count + len(wanted[entry]) > MOST_FILES or size + sizes[entry] > MOST_BYTES:
            omissions.too_much.append(entry)
            omissions.routine[entry] = f"is ignored by git, and not saved: that takes at most {LIMIT}"
        else:
            count, size = count + len(wanted[entry]), size + sizes[entry]
            omissions.to_save.update(wanted[entry])


class _Search:
    def __init__(self, git: Git, exclusions: Exclusions, tools: ToolFolders, skip: Collection[str]) -> None:
        self.git, self.root, self.exclusions, self.tools = git, git.folder, exclusions, tools
        self.skip = {*skip, *exclusions.outputs}
        self._is_output_folder = cache(self._looks_like_output)
        self._is_beside_venv = cache(self._is_under_venvs_rule)

    def files_in(self, entry: str) -> list[str]:
        """Those that are no part of an installation."""
        path = entry.rstrip("/")
        if manifests.is_within(path, self.skip) or any(map(TOOLS_FOLDER.fullmatch, path.split("/")[:-1])):
            return []
        files = self._walk(path) if entry.endswith("/") else [path]
        return [file for file in files if not self._is_accounted_for(file) and not NEVER_SAVED.search(file)]

    def is_worth_saving(self, path: str) -> bool:
        return is_source(path) or bool(DOCUMENT.search(path)) or self._is_beside_venv(posixpath.dirname(path))

    def work_among(self, files: list[str]) -> list[str]:
        """Those that their author probably expects in the change."""
        files = [file for file in files if not any(map(self._is_output_folder, manifests.folders_above(file)))]
        written = [file for file in files if is_source(file) and not self._is_generated(file)]
        others = [file for file in files if not is_source(file) and not file.endswith((".map", ".o"))]
        if not written:
            others = [file for file in others if is_test_data(file) or self._is_beside_venv(posixpath.dirname(file))]
        return written + others

    def _walk(self, top: str) -> Iterator[str]:
        if self._is_installation(top):
            return
        for folder, inner, names in os.walk(self.root / top):
            prefix = os.path.relpath(folder, self.root)
            for marker in {VENV_MARKER, CACHE_MARKER}.intersection(names):
                self.tools.notice(f"{prefix}/{marker}")
            inner[:] = [name for name in inner if not self._is_installation(f"{prefix}/{name}")]
            yield from (f"{prefix}/{name}" for name in names if name != ".git")

    def _is_installation(self, folder: str) -> bool:
        if TOOLS_FOLDER.fullmatch(posixpath.basename(folder)) or self._is_accounted_for(folder):
            return True
        return any(os.path.lexists(f"{self.root}/{folder}/{marker}") for marker in INSTALLATION_MARKERS)

    def _is_accounted_for(self, path: str) -> bool:
        return path in self.skip or self.exclusions.forbids_adding(path) or self.tools.owner(path) is not None

    def _is_under_venvs_rule(self, folder: str) -> bool:
        return any(map(self.tools.ignores_all_in, (folder, *manifests.folders_above(folder), "")))

    def _looks_like_output(self, folder: str) -> bool:
        parent, _, name = folder.rpartition("/")
        if OUTPUT_FOLDER.fullmatch(name) or os.path.lexists(self.root / folder / "CMakeCache.txt"):
            return True
        return bool(OUTPUT_AT_THE_TOP.fullmatch(name)) and (not parent or parent in self._projects)

    def _is_generated(self, path: str) -> bool:
        if GENERATED_NAME.search(posixpath.basename(path)) or self._has_original(path):
            return True
        lines = disk.read_plain(self.root / path, 200_000).splitlines()
        return any(map(GENERATED_TEXT.search, (line[:1000] for line in (*lines[:5], *lines[-1:]))))

    def _has_original(self, path: str) -> bool:
        """As lib/a/b.js and lib/esm/a/b.js have in src/a/b.js, or in another language in a/b.ts."""
        stem, suffix = posixpath.splitext(path)
        languages = COMPILED_FROM.get(suffix, ())
        others = [end for end in languages if end != suffix]
        originals = [stem + end for end in others]
        parts = stem.split("/")
        for first, last in combinations(range(len(parts)), 2):
            if "src" not in parts[first:last]:
                originals += ["/".join([*parts[:first], "src", *parts[last:]]) + end for end in languages]
                originals += ["/".join([*parts[:first], *parts[last:]]) + end for end in others]
        return not self._in_change.isdisjoint(originals)

    @cached_property
    def _in_change(self) -> set[str]:
        return set(self.git.fields("ls-files", "--cached", "--others", "--exclude-standard", "-z"))

    @cached_property
    def _projects(self) -> set[str]:
        return {folder for folder, name in map(posixpath.split, self._in_change) if PROJECT_FILE.fullmatch(name)}


def _size(file: Path) -> int:
    try:
        return file.lstat().st_size
    except FileNotFoundError:  # its owner is still at work
        return 0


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
