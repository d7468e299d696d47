"""What a command gets of people's checkouts, which are otherwise hidden: its tools, and tracked files.

Each readable path is a rule that the sandbox is given anew for each command. So the tracked files of small checkouts
are always readable, and those of larger ones when something names them.
"""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import dropwhile
from pathlib import Path

from tendril.core import processes
from worktrees import disk, manifests
from worktrees.git.command import Git
from worktrees.repositories import checkout_files
from worktrees.repositories.checkout_files import tracked_at

MOST_FILES = 200  # that are opened one by one: in a checkout that is named, and in all the others together
COST_OF_A_CHECKOUT = 20  # in files
# Where a project names a path that it depends on.
PROJECT_FILES = (
    *("*.sh", "*.toml", "*.cfg", "*.yaml", "*.yml", "*.mk", "*.pth", "*.gradle*", "*.exs", "*requirements*"),
    *("*package.json", "*composer.json", "*tsconfig*.json", "*go.mod", "*go.work", "*Gemfile", "*Pipfile"),
    *("*Makefile", "*[jJ]ustfile", "*CMakeLists.txt", "*setup.py", "*conftest.py", "bin/*", "script*/*"),
)
LONGEST_SCRIPT = 64 * 1024
ABSOLUTE_PATH = re.compile(r"""/[^\s'"`:;,|&<>()]+""")
SHELL = re.compile(r"(ba|da|z)?sh")
INTERPRETER = re.compile(r"(ba|da|z)?sh|python[\d.]*|node|bun|tsx|ruby|perl|php")
BEFORE_PROGRAM = re.compile(r"\w+=.*|exec|(/usr/bin/)?env", re.DOTALL)
TOOLCHAIN_PARTS = ("bin", "lib", "lib64", "libexec", "share", "pyvenv.cfg")


class Needs:
    def __init__(self, checkouts: Iterable[Path]) -> None:
        self._tops = {str(top) for top in checkouts}
        self.tools: set[Path] = set()  # files and folders, tracked or not
        self.named: set[str] = set()  # checkouts

    def add_toolchains(self) -> None:
        """The user's, and the Python that Tendril runs on."""
        for path in (*processes.toolchains(), sys.prefix, sys.base_prefix):
            if os.access(path, os.F_OK):
                self._add_tool(os.path.realpath(path))

    def add_command(self, argv: Sequence[str], texts: Iterable[str]) -> None:
        """`texts` may come from anybody, so a path in them never opens an untracked file."""
        texts = [*argv, *texts]
        for name in dict.fromkeys(_programs([word for word in argv if "\0" not in word])):
            if program := name if name.startswith("/") else shutil.which(name, path=processes.search_path()):
                script = _script_text(program)
                interpreter = script[2:].split(maxsplit=1)[:1] if script.startswith("#!") else []
                texts += [script, *(path for file in (program, *interpreter) for path in self._add_program(file))]
        self._add_named("\n".join(texts))

    def add_grants(self, grants: Iterable[Path]) -> None:
        folders = {os.path.realpath(grant) for grant in grants}
        self.named.update(top for top in self._tops if "/" in folders or manifests.is_within(top, folders))

    def tracked_paths(self, repository: Path, commit: str, *, own: Collection[Path]) -> list[str]:
        """`own` are the checkouts of the command's repository, which it has no use for unless it names them."""
        small, room = set(), MOST_FILES
        others = self._tops.difference(self.named, map(str, own))
        for size, top in sorted((checkout_files.count(top), top) for top in others):
            room -= max(size, COST_OF_A_CHECKOUT)
            if room >= 0:
                small.add(top)
        if self._tops - self.named - small:
            self._add_named(_lines_naming(repository, commit, frozenset(self._tops)))
        paths = []
        for top in self.named | small:
            # A whole folder is cheaper, but would also show a file that appears in it while the command runs.
            is_small = checkout_files.count(top) <= MOST_FILES
            paths += tracked_at(top, top) if is_small else checkout_files.tracked_by_folder(top)
        return paths

    def _add_program(self, program: str) -> list[str]:
        """Return its paths: a virtual environment's Python is a link to another."""
        folder, name = os.path.split(program)
        paths = [f"{os.path.realpath(folder)}/{name}", os.path.realpath(program)]
        for path in paths:
            if self._top_of(path) and Path(path).is_file():
                self.tools.add(Path(path))
                if Path(path).parent.name == "bin":
                    self._add_installation(Path(path).parents[1])
                self.tools.update(filter(Path.is_dir, (above / "node_modules" for above in Path(path).parents)))
        return paths

    def _add_tool(self, path: str) -> None:
        if path in self._tops or not self._top_of(path):
            return
        tool = Path(path)
        if (tool / "pyvenv.cfg").exists():
            self._add_installation(tool)
            return
        self.tools.add(tool)
        if tool.name in ("bin", "shims", ".bin"):
            self._add_installation(tool.parent)

    def _add_installation(self, prefix: Path) -> None:
        """Programs load what lies beside their folder. Where git tracks something, that is a project instead."""
        top = self._top_of(str(prefix))
        if not top:
            return
        if str(prefix) != top and not tracked_at(top, str(prefix)):
            self.tools.add(prefix)
        else:
            parts = (prefix / name for name in TOOLCHAIN_PARTS)
            self.tools.update(part for part in parts if part.exists() and not tracked_at(top, str(part)))

    def _add_named(self, text: str) -> None:
        named = {path.rstrip("./") for path in ABSOLUTE_PATH.findall(text)}
        named.update(top for top in self._tops if not ABSOLUTE_PATH.fullmatch(top) and top in text)
        self.named.update(filter(None, map(self._top_of, named)))

    def _top_of(self, path: str) -> str | None:
        return next((folder for folder in (path, *manifests.folders_above(path)) if folder in self._tops), None)


def _programs(argv: Sequence[str]) -> Iterator[str]:
    """The programs that it starts, with the script of each that is an interpreter. Other arguments are only data."""
    words = list(dropwhile(BEFORE_PROGRAM.fullmatch, argv))
    if not words:
        return
    if "/" not in words[0] or words[0].startswith("/"):
        yield words[0]
    name = words[0].rpartition("/")[2]
    if SHELL.fullmatch(name) and len(words) > 2 and words[1] == "-c":
        for part in re.split(r"[;&|\n]", words[2]):
            with suppress(ValueError):  # it was cut within quotes
                yield from _programs(shlex.split(part))
    elif INTERPRETER.fullmatch(name):
        script = next((word for word in words[1:] if not word.startswith("-")), "")
        if script.startswith("/"):
            yield script


def _script_text(program: str) -> str:
    content = disk.read_plain(Path(os.path.realpath(program)), LONGEST_SCRIPT)
    return "" if b"\0" in content else os.fsdecode(content)


@lru_cache(maxsize=64)
def _lines_naming(repository: Path, commit: str, tops: frozenset[str]) -> str:
    search = ("grep", "--no-color", "-h", "-I", "-F", "-f", "-", commit, "--", *PROJECT_FILES)
    git = Git(repository).with_env(GIT_LITERAL_PATHSPECS="0")
    return os.fsdecode(git.attempt(*search, stdin=os.fsencode("\n".join(tops))).output)
