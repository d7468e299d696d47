"""Taking known secret values out of new commits, before any branch has them."""

import io
import mmap
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from django.conf import settings

from tendril.core.masking import forms_of
from worktrees.git import rewriting
from worktrees.git.command import GITLINK, Git
from worktrees.repositories.clones import Clone

# It stands where a secret stood, and fits into a name, a string or a line of code.
PLACEHOLDER = "TENDRIL_REMOVED_SECRET"
BYTES_AT_ONCE = 32_000_000
LFS_POINTER = re.compile(rb"version https://git-lfs\S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\n")


class Scrubbed(NamedTuple):
    commit: str
    paths: list[str]  # those that held a secret in any of the commits


def scrub(clone: Clone, commit: str, *, since: str, base: str, secrets: Iterable[str]) -> Scrubbed:
    """Replace the secrets in every commit that `since` and `base` lack: in files, names, authors and messages.

    A value that the base holds already, such as a test key, is no secret.
    """
    holders = _objects_holding(clone, _new_objects(clone, commit, since, base), forms_of(secrets))
    leaked = [form for form in set().union(*holders.values()) if not _is_held(clone, base, form)]
    if not leaked:
        return Scrubbed(commit, [])
    with TemporaryDirectory(dir=settings.TENDRIL_HOME) as folder:
        git = clone.git.with_env(GIT_INDEX_FILE=Path(folder, "index"))
        scrubber = _Scrubber(git, leaked, {name for name, forms in holders.items() if forms.intersection(leaked)})
        commits = rewriting.commits_since(git, commit, since, base)
        rewritten = rewriting.rewrite(git, commits, scrubber.entries_for, scrubber.clean)
    return Scrubbed(rewritten[commit], sorted(scrubber.paths))


def placeholders_in(clone: Clone, fork: str, commit: str) -> list[str]:
    """The changed files in which a removed secret has left its placeholder."""
    paths = [change.path for change in clone.changes(fork, commit) if change.status != "D"]
    named = [path for path in paths if PLACEHOLDER in path]
    holding = clone.holding(commit, PLACEHOLDER, paths) if paths else []

    def count(revision: str, path: str) -> int:
        return (clone.read(revision, path) or b"").count(PLACEHOLDER.encode())

    return sorted({*named, *(path for path in holding if count(commit, path) > count(fork, path))})


def _is_held(clone: Clone, commit: str, form: str) -> bool:
    return any(form in path for path in clone.files(commit)) or bool(clone.holding(commit, form))


class _Scrubber:
    def __init__(self, git: Git, leaked: Collection[str], holders: set[str]) -> None:
        self._git, self._holders = git, holders
        self._leaked = sorted(leaked, key=len, reverse=True)  # a secret may contain another
        self._cleaned: dict[str, str] = {}
        self.paths: set[str] = set()

    def clean(self, text: str) -> str:
        for form in self._leaked:
            text = text.replace(form, PLACEHOLDER)
        return text

    def entries_for(self, commit: str) -> Iterator[str]:
        for entry in self._git.fields("ls-tree", "-r", "-z", commit):
            about, _, path = entry.partition("\t")
            mode, _, blob = about.split()
            name = self.clean(path)
            if name != path:
                yield rewriting.removal(path, commit)
            if blob in self._holders and mode != GITLINK:
                blob = self._clean_blob(blob)
            elif name == path:
                continue
            self.paths.add(name)
            yield f"{mode} {blob}\t{name}"

    def _clean_blob(self, blob: str) -> str:
        if blob not in self._cleaned:
            content = self._git.run("cat-file", "blob", blob)
            # For a file in LFS, dropping the pointer is what keeps its content from being pushed.
            text = f"{PLACEHOLDER}\n" if LFS_POINTER.match(content) else self.clean(os.fsdecode(content))
            self._cleaned[blob] = self._git.text("hash-object", "-w", "--stdin", stdin=os.fsencode(text))
        return self._cleaned[blob]


def _objects_holding(clone: Clone, objects: Iterable[tuple[str, bytes]], forms: set[str]) -> dict[str, set[str]]:
    """Each object that holds any of the forms, with those that it holds."""
    encoded = {form: form.encode(errors="replace") for form in forms}
    holders = {}
    for name, content in objects:
        if pointer := LFS_POINTER.match(content):
            digest = pointer[1].decode()
            stored = clone.common_dir / "lfs" / "objects" / digest[:2] / digest[2:4] / digest
            found = _forms_in_file(stored, encoded)
        else:
            found = {form for form, needle in encoded.items() if needle in content}
        if found:
            holders[name] = found
    return holders


def _forms_in_file(path: Path, encoded: dict[str, bytes]) -> set[str]:
    if not path.is_file() or not path.stat().st_size:
        return set()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return {form for form, needle in encoded.items() if content.find(needle) >= 0}


def _new_objects(clone: Clone, commit: str, *known: str) -> Iterator[tuple[str, bytes]]:
    """The id and content of each commit, tree and file, read a bounded amount at a time."""
    names = clone.git.run("rev-list", "--objects", "--no-object-names", commit, "--not", *known)
    batch, size = [], 0
    for line in clone.git.text("cat-file", "--batch-check", stdin=names).splitlines() if names else ():
        name, _, length = line.split()
        batch.append(name)
        size += int(length)
        if size >= BYTES_AT_ONCE:
            yield from _read(clone, batch)
            batch, size = [], 0
    if batch:
        yield from _read(clone, batch)


def _read(clone: Clone, names: list[str]) -> Iterator[tuple[str, bytes]]:
    reply = io.BytesIO(clone.git.run("cat-file", "--batch", stdin="\n".join(names).encode()))
    for name in names:
        size = int(reply.readline().split()[2])
        yield name, reply.read(size + 1)[:size]
