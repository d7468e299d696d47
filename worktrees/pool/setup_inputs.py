"""What of a commit `setup` depended on, and so which changes make it run again."""

import json
import os
import posixpath
import re
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from worktrees import disk, manifests
from worktrees.pool import git_reads, read_watch

# A look for a file that is not there cannot be observed. Package managers look for these, so one that comes or goes
# makes `setup` run again.
LOOKED_FOR = re.compile(
    r"""(^|/)(
      [^/]*[.-]lock(b|file|\.json|\.ya?ml|\.toml)? | pyproject\.toml | setup\.(py|cfg) | Pipfile | uv\.toml
    | package\.json | npm-shrinkwrap\.json | pnpm-workspace\.yaml | \.(npm|yarn|nvm)rc(\.yml)? | patches/[^/]+
    | go\.(mod|sum|work) | Cargo\.toml | rust-toolchain(\.toml)? | Gemfile | composer\.json | mix\.exs | pom\.xml
    | [^/]+\.(gradle(\.kts)?|csproj|gemspec) | \.(python|node|ruby)-version | \.tool-versions | mise\.toml
    | GNUmakefile | Makefile | [Jj]ustfile
    )$""",
    re.VERBOSE,
)
MODULE = re.compile(r"(?<!/__init__)\.pyi?$")
WORD = re.compile(r"[\w.@+/-]+")
LONGEST_SCRIPT = 64 * 1024


@dataclass
class Inputs:
    """Paths are relative to the checkout, whose top is ""."""

    command: str = ""  # empty if there is none
    files: list[str] = field(default_factory=list)  # the tracked files that it read
    folders: list[str] = field(default_factory=list)  # those that it listed
    links: list[str] = field(default_factory=list)  # every tracked link, since following one cannot be observed
    complete: bool = True
    only_installs: bool = False  # see `is_editable_install`

    @classmethod
    def load(cls, record: Path) -> Self:
        try:
            return cls(**json.loads(record.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return cls(complete=False)

    def save(self, record: Path) -> None:
        disk.write_whole(record, json.dumps(asdict(self)).encode())

    def are_among(self, checkout: Path, changed: Collection[str], came_or_went: Collection[str]) -> bool:
        """`changed` holds files, and `came_or_went` folders too. The checkout is still as it was before."""
        if not self.complete:
            return bool(changed)
        if not {*self.files, *self.links}.isdisjoint(changed):
            return True
        if not self.command or not came_or_went:
            return False
        listed = set(self.folders)
        entries = self._without_modules(came_or_went) if self.only_installs else came_or_went
        if any(posixpath.dirname(path) in listed for path in entries) or any(map(LOOKED_FOR.search, came_or_went)):
            return True
        return not set(came_or_went).isdisjoint(self._named_paths(checkout))

    def _without_modules(self, paths: Collection[str]) -> list[str]:
        """Python's build tools list every package, but an editable install finds a new module in one by itself."""
        significant = {"", *map(posixpath.dirname, self.files)}
        return [path for path in paths if not MODULE.search(path) or posixpath.dirname(path) in significant]

    def _named_paths(self, checkout: Path) -> Iterator[str]:
        """What it may have looked for, as `test -f local.json` does: the words of its command, scripts and links."""
        yield from map(posixpath.normpath, WORD.findall(self.command))
        for path in self.files:
            text = disk.read_plain(checkout / path, LONGEST_SCRIPT).decode(errors="replace")
            for word in set(WORD.findall(text)):
                yield posixpath.normpath(word.lstrip("/"))  # as in "$root/local.json"
                yield posixpath.normpath(f"{posixpath.dirname(path)}/{word}")
        for path in self.links:
            yield os.path.relpath(os.path.realpath(checkout / path), checkout.resolve())


@contextmanager
def recording(
    command: str, checkout: Path, tracked: manifests.Manifest, git_dir: Path, record: Path
) -> Iterator[dict[str, str]]:
    """Write to `record` what is read of the checkout meanwhile, also if the command fails. It needs these variables."""
    folders = ["", *(path for path, mark in tracked.items() if manifests.is_folder(mark))]
    links = _links_in(checkout, folders)
    # Git reads every file that is no older than its index, which in a new checkout may be all of them.
    soon = time.time() + 1
    os.utime(git_dir / "index", (soon, soon))
    reads = read_watch.Reads()
    try:
        with read_watch.watching([git_dir, *(checkout / folder for folder in folders)]) as reads:
            yield git_reads.variables(git_dir)
    finally:
        tracked_files = tracked.keys() - folders
        through_git = git_reads.files(checkout, git_dir, tracked_files)
        opened = {path.removeprefix(f"{checkout}/") for path in reads.files}
        files = sorted((opened & tracked_files).union(through_git or ()))
        if str(git_dir / "index") not in reads.files:  # `git ls-files` lists every folder
            folders = [folder for folder in folders if str(checkout / folder) in reads.folders]
        Inputs(command, files, folders, links, reads.complete and through_git is not None).save(record)


def is_editable_install(checkout: Path, made: Collection[str]) -> bool:
    """Whether all that was `made` is Python environments, which hold the project's packages only as editable ones."""
    environments = [path for path in made if os.path.lexists(checkout / path / "pyvenv.cfg")]
    if not all(path in environments or path.endswith((".egg-info", ".lock")) for path in made):
        return False
    # Only a package that came from a folder or a URL has this file.
    notes = (note for path in environments for note in (checkout / path).glob("lib/*/site-packages/*/direct_url.json"))
    origins = [disk.read_plain(note, LONGEST_SCRIPT).replace(b" ", b"") for note in notes]
    from_folders = [origin for origin in origins if b'"dir_info"' in origin]
    return bool(from_folders) and all(b'"editable":true' in origin for origin in from_folders)


def _links_in(checkout: Path, folders: list[str]) -> list[str]:
    found = []
    for folder in folders:
        with os.scandir(checkout / folder) as entries:
            found += [posixpath.join(folder, entry.name) for entry in entries if entry.is_symlink()]
    return found
