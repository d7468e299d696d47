"""Taking known secret values out of new commits, before any branch has them."""

import mmap
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tendril.core.errors import Invalid
from tendril.core.masking import forms_of
from tendril.plain import printable, some_of
from worktrees.agent_work import unpacking
from worktrees.git import objects, rewriting, trees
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
    """Replace the secrets in every commit that `since` and `base` lack: in files, names, authors and messages."""
    holders, leaked = _leaks(clone, commit, since, base, secrets)
    if not leaked:
        return Scrubbed(commit, [])
    scrubber = _Scrubber(clone.git, leaked, holders)
    commits = rewriting.commits_since(clone.git, commit, since, base)
    rewritten = rewriting.rewrite(clone.git, commits, scrubber.entries_for, scrubber.clean)
    return Scrubbed(rewritten[commit], sorted(scrubber.paths))


def files_holding(clone: Clone, fork: str, commit: str, secrets: Iterable[str]) -> set[str]:
    """The files of `commit` that hold a secret which `fork` does not."""
    holders, _ = _leaks(clone, commit, fork, fork, secrets)
    entries = trees.entries(clone.git, commit) if holders else []
    return {path for path, entry in entries if entry.blob in holders}


def refusal(paths: Sequence[str]) -> Invalid:
    """For commits that are a person's, and so not to be rewritten."""
    where = some_of(list(map(printable, paths))) or "a commit message"
    hint = "Take it out of every commit of the branch, and verify again."
    return Invalid("SECRET_IN_CHANGE", f"The change has a secret value in {where}.", hint)


def is_in_identity(clone: Clone, text: str) -> bool:
    """The name and address of the author are in every commit anyway."""
    return any(text in value for value in clone.identity.values())


def placeholders_in(clone: Clone, fork: str, commit: str) -> list[str]:
    """The changed files in which a removed secret has left its placeholder."""
    paths = [change.path for change in clone.changes(fork, commit) if change.status != "D"]
    named = [path for path in paths if PLACEHOLDER in path]
    holding = clone.holding(commit, PLACEHOLDER, paths) if paths else []

    def count(revision: str, path: str) -> int:
        return (clone.read(revision, path) or b"").count(PLACEHOLDER.encode())

    return sorted({*named, *(path for path in holding if count(commit, path) > count(fork, path))})


def _leaks(clone: Clone, commit: str, since: str, base: str, secrets: Iterable[str]) -> tuple[set[str], set[str]]:
    """The new objects that hold a secret, and the forms found. What the base holds, such as a test key, is none."""
    forms = forms_of(secrets)
    holders = _objects_holding(clone, _new_objects(clone, commit, since, base), forms) if forms else {}
    found = set().union(*holders.values())
    leaked = {form for form in found if not any(_is_held(clone, base, text) for text in {form, forms[form]})}
    return {name for name in holders if holders[name] & leaked}, leaked


def _is_held(clone: Clone, commit: str, text: str) -> bool:
    is_in_a_name = any(text in path for path in clone.files(commit))
    return is_in_identity(clone, text) or is_in_a_name or bool(clone.holding(commit, text))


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
        for path, entry in trees.entries(self._git, commit):
            mode, _, blob = entry
            name = self.clean(path)
            if name != path:
                yield trees.removal(path, commit)
            if blob in self._holders and mode != GITLINK:
                blob = self._clean_blob(blob)
            elif name == path:
                continue
            self.paths.add(name)
            yield f"{mode} {blob}\t{name}"

    def _clean_blob(self, blob: str) -> str:
        if blob not in self._cleaned:
            content = self._git.run("cat-file", "blob", blob)
            cleaned = os.fsencode(self.clean(os.fsdecode(unpacking.BASE64_BLOCK.sub(self._clean_block, content))))
            # An archive goes whole. For a file in LFS, dropping the pointer keeps its content from being pushed.
            if LFS_POINTER.match(content) or _forms_in(unpacking.layers(cleaned), self._leaked):
                cleaned = f"{PLACEHOLDER}\n".encode()
            self._cleaned[blob] = self._git.text("hash-object", "-w", "--stdin", stdin=cleaned)
        return self._cleaned[blob]

    def _clean_block(self, block: re.Match[bytes]) -> bytes:
        decoded = islice(unpacking.layers(block[0]), 1, None)
        return PLACEHOLDER.encode() if _forms_in(decoded, self._leaked) else block[0]


def _objects_holding(clone: Clone, new: Iterable[tuple[str, bytes]], forms: Collection[str]) -> dict[str, set[str]]:
    """Each object that holds any of the forms, with those that it holds."""
    holders = {}
    for name, content in new:
        if pointer := LFS_POINTER.match(content):
            digest = pointer[1].decode()
            found = _forms_in_file(clone.common_dir / "lfs" / "objects" / digest[:2] / digest[2:4] / digest, forms)
        else:
            found = _forms_in(unpacking.layers(content), forms)
        if found:
            holders[name] = found
    return holders


def _forms_in(contents: Iterable[bytes | mmap.mmap], forms: Collection[str]) -> set[str]:
    return {form for content in contents for form in forms if content.find(form.encode(errors="replace")) >= 0}


def _forms_in_file(path: Path, forms: Collection[str]) -> set[str]:
    if not path.is_file():
        return set()
    if path.stat().st_size <= unpacking.LARGEST_PART:
        return _forms_in(unpacking.layers(path.read_bytes()), forms)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return _forms_in([content], forms)


def _new_objects(clone: Clone, commit: str, *known: str) -> Iterator[tuple[str, bytes]]:
    """The id and content of each commit, tree and file, read a bounded amount at a time."""
    batch, size = [], 0
    for name, length in clone.new_objects(commit, *known).items():
        batch.append(name)
        size += length
        if size >= BYTES_AT_ONCE:
            yield from zip(batch, objects.contents(clone.git, batch), strict=True)
            batch, size = [], 0
    if batch:
        yield from zip(batch, objects.contents(clone.git, batch), strict=True)
