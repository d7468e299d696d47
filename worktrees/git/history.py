"""Reading and making commits. Nothing here moves a branch or touches a checkout."""

import hashlib
import os
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from django.utils.functional import cached_property

from tendril.core.git_config import FALLBACK_IDENTITY
from worktrees.errors import GitError
from worktrees.git import objects, searching
from worktrees.git.command import Git

MAX_DIFF_BYTES = 5_000_000
MAX_FILE_BYTES = 50_000_000
PLACE_IN_PATCH = re.compile(rb"^(@@|index) .*\n", re.MULTILINE)
OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


class Change(NamedTuple):
    status: str  # A, M, D or T
    path: str


class History:
    def __init__(self, git: Git, path: Path, common_dir: Path) -> None:
        self.git, self.path, self.common_dir = git, path, common_dir

    @cached_property
    def settings(self) -> dict[str, str]:
        return self.git.settings()

    @cached_property
    def identity(self) -> dict[str, str]:
        return {key: self.settings.get(key) or fallback for key, fallback in FALLBACK_IDENTITY.items()}

    @property
    def hash_name(self) -> str:
        return self.settings.get("extensions.objectformat", "sha1")

    def tree(self, commit: str) -> str:
        return _tree(self.common_dir, self._id(commit))

    def files(self, commit: str) -> list[str]:
        return list(_files(self.common_dir, self._id(commit)))

    def read(self, commit: str, path: str) -> bytes | None:
        """The first MAX_FILE_BYTES of a file, or None if the commit has no such file."""
        reply = self.git.attempt("cat-file", "blob", f"{self._id(commit)}:{path}", limit=MAX_FILE_BYTES)
        return None if reply.status else reply.output

    def holding(self, commit: str, text: str, paths: Sequence[str] = ()) -> list[str]:
        """The files, of all or of `paths`, that hold any line of `text`, which stays off the command line."""
        commit, options = self._id(commit), ("-l", "-z", "-F", "-f", "-")
        listing = searching.grep(self.git, commit, paths or None, *options, stdin=os.fsencode(text))
        return searching.files_in(listing, commit)

    def changes(self, a: str, b: str) -> list[Change]:
        return [] if a == b else list(_changes(self.common_dir, self._id(a), self._id(b)))

    def new_objects(self, commit: str, *known: str) -> dict[str, int]:
        """The size of each commit, tree and file that `commit` has and those `known` lack, by its id."""
        return dict(_new_objects(self.common_dir, self._id(commit), frozenset(map(self._id, known))))

    def diff(self, a: str, b: str) -> str:
        patch = self.git.run("diff-tree", "-p", "-M", self._id(a), self._id(b), limit=MAX_DIFF_BYTES)
        if len(patch) == MAX_DIFF_BYTES:
            whole_files = patch.rpartition(b"\ndiff --git ")[0] or patch.rpartition(b"\n")[0]
            patch = whole_files + f"\n[The rest is cut: the diff is over {MAX_DIFF_BYTES // 10**6} MB.]\n".encode()
        return patch.decode(errors="replace").replace("\0", "\N{REPLACEMENT CHARACTER}")

    def lines_digest(self, a: str, b: str) -> str:
        """The same for two changes that add and remove the same bytes in the same files, wherever those lines are."""
        patch = self.git.run("diff-tree", "-p", "-U0", "--binary", "--no-renames", self._id(a), self._id(b))
        return hashlib.sha256(PLACE_IN_PATCH.sub(b"", patch)).hexdigest()

    def merge_base(self, a: str, b: str) -> str | None:
        return _merge_base(self.common_dir, *sorted((self._id(a), self._id(b))))  # one answer serves both orders

    def fork_point(self, commit: str, base: str) -> str:
        """Where `commit` left `base`, or `base` itself if they share no history."""
        return self.merge_base(commit, base) or base

    def is_ancestor(self, ancestor: str, commit: str) -> bool:
        return self.merge_base(ancestor, commit) == self._id(ancestor)

    def commit_tree(self, tree: str, parents: Sequence[str], message: str) -> str:
        options = [word for parent in parents for word in ("-p", parent)]
        text = message.replace("\0", "").strip().encode(errors="replace") + b"\n"
        return self.git.with_config(self.identity).text("commit-tree", "--no-gpg-sign", *options, tree, stdin=text)

    def pack(self, commit: str, *known: str) -> bytes:
        """The objects of `commit` that the `known` commits lack, for `unpack` on another host."""
        wanted = "".join([f"{commit}\n", *(f"^{other}\n" for other in known)]).encode()
        return self.git.run("pack-objects", "--quiet", "--revs", "--stdout", stdin=wanted)

    def unpack(self, pack: bytes, commit: str) -> bool:
        """Return whether all of `commit` is here now."""
        try:
            if pack:
                self.git.run("unpack-objects", "-q", stdin=pack)
            self.git.run("rev-list", "--quiet", "--objects", commit, "--not", "--all")
        except GitError:
            return False
        return True

    def _id(self, revision: str) -> str:
        if OBJECT_ID.fullmatch(revision):
            return revision
        return self.git.text("rev-parse", "--verify", "--end-of-options", revision)


# What an object id names never changes, so each process asks git once.


def _git(common_dir: Path) -> Git:
    return Git(common_dir, common_dir)


@lru_cache(maxsize=1024)
def _tree(common_dir: Path, commit: str) -> str:
    return _git(common_dir).text("rev-parse", "--verify", f"{commit}^{{tree}}")


@lru_cache(maxsize=4)
def _files(common_dir: Path, commit: str) -> tuple[str, ...]:
    return tuple(_git(common_dir).fields("ls-tree", "-r", "-z", "--name-only", "--full-tree", commit))


@lru_cache(maxsize=256)
def _changes(common_dir: Path, a: str, b: str) -> tuple[Change, ...]:
    options = ("-r", "-z", "--name-status", "--no-renames", "--ignore-submodules=none")
    fields = _git(common_dir).fields("diff-tree", *options, a, b)
    return tuple(map(Change, fields[::2], fields[1::2]))


@lru_cache(maxsize=16)
def _new_objects(common_dir: Path, commit: str, known: frozenset[str]) -> tuple[tuple[str, int], ...]:
    git = _git(common_dir)
    names = git.text("rev-list", "--objects", "--no-object-names", commit, "--not", *known).split()
    return tuple(objects.sizes(git, names).items())


@lru_cache(maxsize=1024)
def _merge_base(common_dir: Path, a: str, b: str) -> str | None:
    return a if a == b else _git(common_dir).ask("merge-base", a, b)
