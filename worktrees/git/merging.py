"""Merging two commits without a checkout, under the merge attributes of the base."""

import os
import re
import shlex
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import NamedTuple

from worktrees.errors import GitError
from worktrees.git import linked, trees
from worktrees.git.history import History

ATTRIBUTES = ".gitattributes"
_DRIVER = re.compile(r"merge\..+\.driver")
_DRIVERS_FILES = re.compile(r"%[%OAB]")
_MARKER = re.compile(rb"^(<{7,}|>{7,}|\|{7,}) [0-9a-f]{7,64}\b", re.MULTILINE)


class Merged(NamedTuple):
    tree: str
    conflicts: list[str]


def merge(clone: History, ours: str, theirs: str, base: str) -> Merged:
    # Git 2.38 reads attributes only from a work tree, so it gets one that holds the base's and nothing else.
    with TemporaryDirectory(prefix="tendril-merge-") as name:
        folder = Path(name).resolve()
        _write_attributes(clone, base, folder)
        git = clone.git.at(folder, clone.common_dir).with_env(GIT_INDEX_FILE=folder / ".git")
        git = git.with_config(linked.users_filters(clone) | _users_drivers(clone, folder))
        reply = git.attempt("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs)
    tree, *conflicts = os.fsdecode(reply.output).rstrip("\0").split("\0")
    if not tree:
        raise GitError("merge-tree", reply.message)
    # Some conflicts, such as a folder renamed in two ways, belong to no one file.
    return Merged(tree, conflicts or (["(renamed folders)"] if reply.status else []))


def with_plain_markers(clone: History, merged: Merged, ours: str, theirs: str) -> str:
    """The tree, with these names in place of commit ids. The same conflict is then the same text each time."""
    if not merged.conflicts:
        return merged.tree
    names, entries = {b"<": ours.encode(), b"|": b"before", b">": theirs.encode()}, []
    for path, (mode, kind, blob) in trees.entries(clone.git, merged.tree):
        if kind == "blob" and path in merged.conflicts:
            text = _MARKER.sub(
                lambda found: found[1] + b" " + names[found[1][:1]], clone.git.run("cat-file", kind, blob)
            )
            entries.append(f"{mode} {clone.git.text('hash-object', '-w', '--stdin', stdin=text)}\t{path}")
    return trees.edited(clone.git, merged.tree, entries)


def _write_attributes(clone: History, commit: str, folder: Path) -> None:
    for name in clone.files(commit):
        if f"/{name}".endswith(f"/{ATTRIBUTES}") and _is_plain(PurePosixPath(name)):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(clone.read(commit, name) or b"")


def _is_plain(path: PurePosixPath) -> bool:
    """A tree can be crafted to hold paths that git would never check out."""
    return not path.is_absolute() and not {"..", ".git"}.intersection(part.casefold() for part in path.parts)


def _users_drivers(clone: History, folder: Path) -> dict[str, str]:
    """A driver's command may name a script in the user's checkout. Run it there, on the files that git puts here."""
    at_home = linked.at_home(clone).replace("%", "%%")
    prefix = shlex.quote(f"{folder}/").replace("%", "%%")

    def in_folder(placeholder: re.Match[str]) -> str:
        return placeholder[0] if placeholder[0] == "%%" else prefix + placeholder[0]

    drivers = {key: command for key, command in clone.settings.items() if _DRIVER.fullmatch(key)}
    return {key: at_home + _DRIVERS_FILES.sub(in_folder, command) for key, command in drivers.items()}
