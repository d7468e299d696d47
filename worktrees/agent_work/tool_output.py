"""Telling what tools wrote from what somebody wrote, among files that git does not track."""

import csv
import os
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path

from worktrees import disk
from worktrees.manifests import folders_above

SOURCE_SUFFIXES = frozenset(
    """.py .pyi .pyx .js .mjs .cjs .jsx .ts .mts .cts .tsx .vue .svelte .astro .css .scss .sass .less .go .rs .c .h
    .cc .cpp .hpp .m .mm .swift .java .kt .kts .scala .groovy .clj .cs .fs .rb .rake .erb .php .pl .pm .ex .exs .erl
    .hs .ml .lua .dart .zig .r .jl .sh .bash .ps1 .sql .proto .graphql .tf .nix .cmake""".split()  # noqa: SIM905
)
VENV_MARKER = "pyvenv.cfg"
CACHE_MARKER = "CACHEDIR.TAG"
CONDA_MARKER = "conda-meta"
# What `venv`, `virtualenv` and `uv venv` write. Anything else in their folder is somebody's.
VENV_PARTS = re.compile(
    r"""( pyvenv\.cfg | CACHEDIR\.TAG | \.lock | lib64
        | (lib|lib64|Lib|include|Include)/((python|pypy)[\d.]*t?|site|site-packages)(/.*)?
        | (bin|Scripts)/(de)?[aA]ctivate(_this)?(\.\w+)?
        | (bin|Scripts)/(python|pypy|pip|pydoc|\N{MATHEMATICAL ITALIC SMALL PI}thon)w?[\d.]*t?(\.exe|\.bat)?
    )""",
    re.VERBOSE | re.DOTALL,
)
FIXTURE_FOLDERS = {"fixtures", "testdata"}
MAX_RECORD_BYTES = 20_000_000


def is_source(path: str) -> bool:
    return posixpath.splitext(path)[1].lower() in SOURCE_SUFFIXES


def is_test_data(path: str) -> bool:
    return not FIXTURE_FOLDERS.isdisjoint(path.split("/")[:-1])


class ToolFolders:
    """The virtual environments and build caches of one checkout, by whatever name."""

    def __init__(self, root: Path, untracked: Iterable[str]) -> None:
        self.root = root
        self.venvs: dict[str, set[str]] = {}  # by folder: what its packages installed outside site-packages
        self.caches: set[str] = set()
        for path in untracked:
            self.notice(path)

    def notice(self, path: str) -> None:
        folder, _, name = path.rpartition("/")
        if name == VENV_MARKER and not is_test_data(path):
            self.venvs[folder] = _installed_by_packages(self.root / folder)
        elif name == CACHE_MARKER and folder and not self._is_shared(folder):
            self.caches.add(folder)
        elif folder.endswith(f"/{CONDA_MARKER}") and name == "history":
            self.caches.add(posixpath.dirname(folder))

    def owner(self, path: str) -> str | None:
        """The folder of the environment or cache that `path` is a part of. That of the top is empty."""
        if not (self.venvs or self.caches):
            return None
        for folder in (*folders_above(path), ""):
            if folder in self.caches or (folder in self.venvs and self._is_part_of_venv(path, folder)):
                return folder
        return None

    def phrases(self, paths: Iterable[str]) -> dict[str, str]:
        """For those of `paths` that a tool made."""
        owners = {path: self.owner(path) for path in paths}
        return {
            path: f"is part of the {'virtual environment' if folder in self.venvs else 'cache'} in {folder or '.'}/"
            for path, folder in owners.items()
            if folder is not None
        }

    def ignores_all_in(self, folder: str) -> bool:
        """Newer virtual environments put `*` in the .gitignore of their folder, whatever else that holds."""
        return folder in self.venvs and disk.read_plain(self.root / folder / ".gitignore", 4096).split()[-1:] == [b"*"]

    def _is_part_of_venv(self, path: str, folder: str) -> bool:
        inner = path.removeprefix(f"{folder}/")
        if inner == ".gitignore":
            return self.ignores_all_in(folder)
        return inner in self.venvs[folder] or bool(VENV_PARTS.fullmatch(inner))

    def _is_shared(self, folder: str) -> bool:
        """A tool that is aimed at a folder of sources marks that too."""
        return any(file.name == VENV_MARKER or is_source(file.name) for file in (self.root / folder).glob("*"))


def _installed_by_packages(venv: Path) -> set[str]:
    """Scripts, headers and manuals, as each package's RECORD lists them."""
    found = set()
    for record in venv.glob("lib/*/site-packages/*.dist-info/RECORD"):
        packages = str(record.parents[1].relative_to(venv))
        lines = os.fsdecode(disk.read_plain(record, MAX_RECORD_BYTES)).splitlines()
        outside = (line[:4096] for line in lines if line.startswith(("../", '"../')))
        found |= {posixpath.normpath(f"{packages}/{row[0]}") for row in csv.reader(outside)}
    return found
