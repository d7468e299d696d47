"""What a change holds that should not land. What its base already has is not junk."""

import os
import posixpath
import re
import unicodedata
from collections import Counter
from io import BytesIO

from pathspec import GitIgnoreSpec

from worktrees.agent_work.conversions import FILE_MODES
from worktrees.agent_work.tool_output import FIXTURE_FOLDERS, is_test_data
from worktrees.git import large_files, objects, raw_diff, trees
from worktrees.git.command import SYMLINK, nul_separated
from worktrees.git.raw_diff import Entry
from worktrees.manifests import folders_above, is_within
from worktrees.repositories.clones import Clone


def _numbered(*suffixes: str) -> list[str]:
    """As in a.bak, a.bak2, a.bak_1 and a.bak.2026-01-31."""
    return [f"*.{suffix}{number}" for suffix in suffixes for number in ("", "[0-9]", "[-_.][0-9]", "[-_.0-9]*[0-9]")]


# Patterns as in .gitignore, in lower case.
LEFTOVERS = {
    "is left over from a merge or a patch": (*_numbered("orig", "rej"), "!**/vendor/**/cargo.toml.orig"),
    "is a backup or temporary file": (
        *_numbered("bak", "backup", "old", "save", "tmp"),
        *("*.bak.*", "*~", ".*.sw[a-p]", "*.swp", ".#*", r"\#*#", ".nfs[0-9]*", ".ds_store", "thumbs.db"),
    ),
    "is a log": (
        *_numbered("log"),
        *(f"!**/{folder}/**" for folder in (*FIXTURE_FOLDERS, "__fixtures__", "test*/data")),
    ),
    "is left over from running a program": ("nohup.out", "*.pid", "*.stackdump"),
}
_LEFTOVERS = {phrase: GitIgnoreSpec.from_lines(patterns) for phrase, patterns in LEFTOVERS.items()}
# What `git mergetool` leaves, and core dumps: each is named after a process.
NUMBERED_LEFTOVER = re.compile(r"_(BACKUP|BASE|LOCAL|REMOTE)_\d+(\.\w+)?$|(^|/)core\.\d{2,}$")
INSTALLATION_FOLDERS = ("node_modules", "site-packages", "conda-meta")


def junk_in(clone: Clone, fork: str, commit: str) -> dict[str, str]:
    """Each path, or folder with a closing slash, that should not land, with a phrase that says why."""
    entries = raw_diff.between(clone.git, fork, commit)
    removed = {(entry.old_blob, posixpath.basename(entry.path)) for entry in entries if entry.status == "D"}
    written = [entry for entry in entries if entry.status != "D"]
    added = [entry for entry in written if entry.status == "A"]
    new = [entry for entry in added if (entry.blob, posixpath.basename(entry.path)) not in removed]  # not just moved

    found = _leftovers(new) | _links_leading_out(clone, commit, written) | _large(clone, entries)
    if not added:
        return found
    kept = set(clone.files(fork)).difference(entry.path for entry in entries if entry.status == "D")
    kept_folders = {folder for path in kept for folder in folders_above(path)}
    found |= _clashes(kept | kept_folders, added)
    folders = _installations(new, kept_folders) | _copies(clone, fork, kept, new)
    outermost = {folder: why for folder, why in folders.items() if not is_within(posixpath.dirname(folder), folders)}
    found = {path: why for path, why in found.items() if not is_within(path, outermost)}
    found |= {f"{folder}/": why for folder, why in outermost.items()}
    if any(entry.path == "pyvenv.cfg" for entry in new):
        found["pyvenv.cfg"] = "belongs to a virtual environment at the top of the repository"
    return found


def _leftovers(new: list[Entry]) -> dict[str, str]:
    found = {entry.path: "is left over from running a program" for entry in new if NUMBERED_LEFTOVER.search(entry.path)}
    for why, patterns in _LEFTOVERS.items():
        found |= {entry.path: why for entry in new if patterns.match_file(entry.path.lower())}
    return found


def _large(clone: Clone, entries: list[Entry]) -> dict[str, str]:
    before = {entry.old_blob for entry in entries}
    files = [entry for entry in entries if entry.mode in FILE_MODES and entry.blob not in before]
    sizes = large_files.among_blobs(clone.git, (entry.blob for entry in files))
    large = [entry for entry in files if entry.blob in sizes]
    large_before = large_files.among_blobs(clone.git, (entry.old_blob for entry in large))
    return {entry.path: large_files.phrase(sizes[entry.blob]) for entry in large if entry.old_blob not in large_before}


def _links_leading_out(clone: Clone, commit: str, written: list[Entry]) -> dict[str, str]:
    links = [entry for entry in written if entry.mode == SYMLINK]
    if not links:
        return {}
    targets = map(os.fsdecode, objects.contents(clone.git, [link.blob for link in links]))
    # Git follows a link through other links, but gives up at a folder that is not in the commit.
    names = nul_separated(f"{commit}:{link.path}" for link in links)
    ends = BytesIO(clone.git.run("cat-file", "--batch-check=found", "--follow-symlinks", "-z", stdin=names))
    found = {}
    for link, target in zip(links, targets, strict=True):
        verdict, *size = ends.readline().split()
        if size and size[0].isdigit():
            ends.read(int(size[0]) + 1)
        top = posixpath.normpath(posixpath.join(posixpath.dirname(link.path), target)).partition("/")[0]
        if verdict == b"symlink" or top.lower() in ("", "..", ".git"):
            found[link.path] = "is a link that leads out of the repository"
    return found


def _clashes(kept: set[str], added: list[Entry]) -> dict[str, str]:
    """Names that macOS or Windows would take for one."""
    spellings = {_folded(path): path for path in sorted(kept)}
    found: dict[str, str] = {}
    new = {path for entry in added for path in (entry.path, *folders_above(entry.path))} - kept
    for path in sorted(new):
        other = spellings.setdefault(_folded(path), path)
        if other != path and not is_within(path, found):
            found[path] = f"differs from {other} only in case or Unicode form, so macOS and Windows cannot hold both"
    return found


def _folded(path: str) -> str:
    return unicodedata.normalize("NFD", path).casefold()


def _installations(new: list[Entry], kept_folders: set[str]) -> dict[str, str]:
    found = {}
    for folder in {folder for entry in new for folder in folders_above(entry.path)} - kept_folders:
        if posixpath.basename(folder) in INSTALLATION_FOLDERS:
            found[folder] = "holds installed packages"
    for entry in new:
        folder, _, name = entry.path.rpartition("/")
        if name == "pyvenv.cfg" and folder:
            found[folder] = "holds a virtual environment"
        elif name == "RECORD" and folder.endswith(".dist-info") and not is_test_data(entry.path):
            target = posixpath.dirname(folder)  # of `pip install --target`
            found[target if target and target not in kept_folders else folder] = "holds installed packages"
    return found


def _copies(clone: Clone, fork: str, kept: set[str], new: list[Entry]) -> dict[str, str]:
    """Folders in which most of the project's files appear again, unchanged."""
    twins = [
        (folder, entry.path[len(folder) + 1 :], entry.blob) for entry in new for folder in folders_above(entry.path)
    ]
    twins = [(folder, path, blob) for folder, path, blob in twins if path in kept]
    enough = max(2, len(kept) / 2)
    if len(twins) < enough:
        return {}
    originals = dict(trees.entries(clone.git, fork))
    counts = Counter(folder for folder, path, blob in twins if originals[path].blob == blob)
    return {folder: "is a second copy of the project" for folder, count in counts.items() if count >= enough}
