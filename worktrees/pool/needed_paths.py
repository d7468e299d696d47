"""What a command needs from people's checkouts, which are otherwise hidden: its tools, and tracked files that it names.

Each readable file is a rule of its own in the sandbox, so the tracked files of all checkouts would be far too many.
"""

import os
import re
import shlex
import shutil
import sys
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import dropwhile
from pathlib import Path

from tendril.core import processes
from worktrees import disk, manifests
from worktrees.errors import GitError
from worktrees.git.command import Git
from worktrees.repositories import user_checkouts

MOST_FILES = 2000  # that naming one path opens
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
        self.files: set[str] = set()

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
        if str(prefix) != top and not _tracked_at(top, str(prefix)):
            self.tools.add(prefix)
        else:
            parts = (prefix / name for name in TOOLCHAIN_PARTS)
            self.tools.update(part for part in parts if part.exists() and not _tracked_at(top, str(part)))

    def _add_named(self, text: str) -> None:
        named = {path.rstrip("./") for path in ABSOLUTE_PATH.findall(text)}
        named.update(top for top in self._tops if not ABSOLUTE_PATH.fullmatch(top) and top in text)
        opened = set()
        for path in named:
            if top := self._top_of(path):
                # The whole checkout or, of a large one, the largest folder around the path that is within the limit.
                around = (*reversed(list(manifests.folders_above(path))), path)
                places = (place for place in around if len(place) >= len(top))
                place = next((place for place in places if len(_tracked_at(top, place)) <= MOST_FILES), None)
                if place and place not in opened:
                    opened.add(place)
                    self.files.update(_tracked_at(top, place))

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


def _tracked_at(top: str, path: str) -> list[str]:
    """The tracked file at `path`, or those below it."""
    files = _tracked(top, manifests.signature(user_checkouts.git_dir_of(Path(top)) / "index"))
    position = bisect_left(files, path)
    if files[position : position + 1] == [path]:
        return [path]
    return files[bisect_left(files, path + "/") : bisect_left(files, path + "0")]  # "0" comes next after "/"


@lru_cache(maxsize=32)
def _tracked(top: str, _index_signature: int | None) -> list[str]:
    try:
        return sorted(f"{top}/{name}" for name in Git(Path(top)).fields("ls-files", "--recurse-submodules", "-z"))
    except GitError:  # such as a worktree that was deleted
        return []
