"""Where git changes a file's bytes on their way in or out: line endings, filters, `ident` and encodings."""

import filecmp
import hashlib
import os
from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryDirectory

from django.conf import settings

from worktrees import manifests
from worktrees.git import index, linked
from worktrees.git.command import PATHS_PER_CALL, Git, nul_separated
from worktrees.git.index import IndexEntry

FILE_MODES = ("100644", "100755")
UNSET = ("unspecified", "unset")


def as_checked_out(git: Git, entries: Collection[IndexEntry], hash_name: str) -> list[IndexEntry]:
    """The entries whose files hold what a checkout puts there.

    Git calls such a file modified if it was committed before the rule that now converts it.
    """
    same = {entry.path for entry in entries if exact_id(git.folder / entry.path, hash_name) == entry.blob}
    same |= _reproduced(git, [entry.path for entry in entries if entry.path not in same])
    return [entry for entry in entries if entry.path in same]


def keep_exact_bytes(
    git: Git, hash_name: str, changed: set[str], *, only: bool = False, never: Collection[str] = ()
) -> bool:
    """For saved work: have the index hold files as they are on disk. Tell whether it held any otherwise.

    A conversion stays if a checkout undoes it exactly, so that git-crypt's clear text stays out of the repository.
    Line endings depend on who checks out, so those of `changed` files are always kept.
    With `only`, no other file is looked at. `never` are blobs that may not be stored.
    """
    entries = [
        entry for entry in index.entries(git) if entry.mode in FILE_MODES and (entry.path in changed or not only)
    ]
    there = manifests.signatures(git.folder, (entry.path for entry in entries))
    files = [entry for entry in entries if there[entry.path] and is_plain_file(git.folder / entry.path)]
    ids = {entry.path: exact_id(git.folder / entry.path, hash_name) for entry in files}
    converted = {entry.path: entry for entry in files if ids[entry.path] not in (entry.blob, *never)}
    paths = converted.keys() - in_lfs(git, converted)
    encoded = attribute(git, "filter", paths).keys() | attribute(git, "working-tree-encoding", paths).keys()
    wanted = sorted(paths - _reproduced(git, paths - (changed - encoded)))
    for first in range(0, len(wanted), PATHS_PER_CALL):
        some = wanted[first : first + PATHS_PER_CALL]
        blobs = git.text("hash-object", "-w", "--no-filters", "--", *some).split()
        index.set_entries(git, (converted[path]._replace(blob=blob) for path, blob in zip(some, blobs, strict=True)))
    return bool(wanted)


def is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def exact_id(file: Path, hash_name: str) -> str:
    """The id that a blob of just these bytes has."""
    with file.open("rb") as content:
        header = b"blob %d\0" % os.fstat(content.fileno()).st_size
        return hashlib.file_digest(content, lambda: hashlib.new(hash_name, header)).hexdigest()


def in_lfs(git: Git, paths: Collection[str]) -> set[str]:
    if not (paths and linked.lfs_filter()):
        return set()
    return {path for path, name in attribute(git, "filter", paths).items() if name == "lfs"}


def attribute(git: Git, name: str, paths: Collection[str]) -> dict[str, str]:
    """Its value for each path that has one."""
    fields = git.fields("check-attr", "-z", "--stdin", name, stdin=nul_separated(paths)) if paths else []
    return {path: value for path, value in zip(fields[::3], fields[2::3], strict=True) if value not in UNSET}


def _reproduced(git: Git, paths: Collection[str]) -> set[str]:
    """The files that checking their entries out would write again, byte for byte."""
    if not paths:
        return set()
    with TemporaryDirectory(dir=settings.TENDRIL_HOME) as folder:
        # LFS would download from wherever the checkout's .lfsconfig says. What cannot be written counts as different.
        offline = git.with_env(GIT_LFS_SKIP_SMUDGE="1")
        offline.attempt("checkout-index", f"--prefix={folder}/", "-z", "--stdin", stdin=nul_separated(paths))
        return set(filecmp.cmpfiles(git.folder, folder, paths, shallow=False)[0])
