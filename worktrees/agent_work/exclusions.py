"""What lies in a checkout without being anybody's work."""

import hashlib
import os
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pathspec import GitIgnoreSpec

from worktrees import disk, manifests
from worktrees.config import Config
from worktrees.git.command import Git
from worktrees.repositories.clones import Clone

# Ignored in every pooled checkout, whatever its .gitignore says. A file that is tracked already stays tracked.
LITTER = (
    *("__pycache__/", "*.pyc", "*.egg-info/", ".venv/", ".tox/", ".nox/", ".coverage", ".hypothesis/"),
    *(".pytest_cache/", ".mypy_cache/", ".ruff_cache/", "node_modules/", ".eslintcache", "*.tsbuildinfo"),
    *(".nyc_output/", ".DS_Store", ".tendril-junit.xml", ".tendril-report", ".tendril-build/"),
)
# A folder that `setup` made and that holds more than this is an installation. In a smaller one, an agent may add work.
INSTALLATION_ENTRIES = 200
MAX_SECRET_BYTES = 10_000_000
GIVEN = "comes from `setup`, `copy` or a tool's cache"


@dataclass
class Exclusions:
    # These are kept out of history even if they are forced in:
    copied: list[str] = field(default_factory=list)
    secret_blobs: list[str] = field(default_factory=list)  # the same files, to know them under another name
    installations: list[str] = field(default_factory=list)
    # These are left out unless the agent takes them up on purpose:
    outputs: list[str] = field(default_factory=list)  # the other files that `setup` made
    altered: dict[str, int | None] = field(default_factory=dict)  # tracked files, as `setup` left them

    @classmethod
    def for_copies(cls, clone: Clone, config: Config, files: dict[str, Path], git: Git) -> "Exclusions":
        """`git` is that of the checkout that gets the files."""
        blobs = {blob for source in files.values() if (blob := blob_id(source.resolve(), clone.hash_name))}
        if blobs:  # one that the commit holds, as a copy of .env.example may be, is no secret
            blobs.difference_update(git.fields("ls-tree", "-r", "-z", "--object-only", "HEAD"))
        return cls(sorted({*files, *config.copy_files}), sorted(blobs))

    def add_setup(self, made: dict[str, int | None], now: manifests.Manifest) -> None:
        """`made` has what `setup` changed, each with its signature from before."""
        new = {path for path, before in made.items() if before is None}
        sizes = Counter(folder for path in new for folder in manifests.folders_above(path) if folder in new)
        litter = GitIgnoreSpec.from_lines(LITTER)
        tops = (folder for folder in sizes if folder.rpartition("/")[0] not in new)
        whole = {top for top in tops if sizes[top] > INSTALLATION_ENTRIES or litter.match_file(top + "/")}
        self.installations = sorted(whole)
        self.outputs = sorted(p for p in new if not manifests.is_folder(now[p]) and not manifests.is_within(p, whole))
        self.altered = {path: now.get(path) for path in made.keys() - new}

    def forbids_adding(self, path: str) -> bool:
        copied, installations = self._sets
        return path in copied or manifests.is_within(path, installations) or "/__pycache__/" in f"/{path}"

    def is_as_setup_left_it(self, checkout: Path, path: str) -> bool:
        return path in self.altered and self.altered[path] == manifests.signature(checkout / path)

    def ignore_rules(self) -> bytes:
        return os.fsencode("\n".join([*LITTER, *map(_literally, (*self.installations, *self.outputs)), ""]))

    @cached_property
    def _sets(self) -> tuple[set[str], set[str]]:
        return set(self.copied), set(self.installations)


def blob_id(path: Path, hash_name: str) -> str | None:
    content = disk.read_plain(path, MAX_SECRET_BYTES)
    return hashlib.new(hash_name, b"blob %d\0" % len(content) + content).hexdigest() if content.strip() else None


def _literally(path: str) -> str:
    return "/" + re.sub(r"([\\*?\[ ])", r"\\\1", path).replace("\n", "?")
