"""Turning the files of a worktree into a git tree, without trusting anything in it.

`git add` is not used: it runs git inside nested repositories, under whatever config it finds there.
"""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from django.conf import settings

from worktrees import manifests, submodules
from worktrees.clones import Clone
from worktrees.errors import GitError
from worktrees.exclusions import Exclusions, blob_id
from worktrees.git import Git, nul_separated

UNTRACKED = "??"
STATUS = ("status", "--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=dirty")
CACHE_MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG")  # a virtual environment or a build cache, by whatever name
MAX_NESTING = 10


class Edit(NamedTuple):
    state: str  # the two letters of `git status --short`
    path: str


def edits(git: Git, *, unlock: bool = False) -> list[Edit]:
    """Git only warns of a folder that it cannot read. With `unlock`, that is opened and looked into."""
    reply = git.with_env(GIT_OPTIONAL_LOCKS="0").attempt(*STATUS)
    if unlock and reply.message:
        for folder, names, _ in os.walk(git.folder):
            for name in names:
                unlock_path(Path(folder, name))
        return edits(git)
    if reply.status:
        raise GitError("status", reply.message)
    return [Edit(entry[:2], entry[3:]) for entry in os.fsdecode(reply.output).split("\0")[:-1]]


def unlock_path(path: Path) -> None:
    """Give the owner back the right to read a file, or to use a folder."""
    mode = path.lstat().st_mode
    if (wanted := mode | (stat.S_IRWXU if stat.S_ISDIR(mode) else stat.S_IRUSR)) != mode and not stat.S_ISLNK(mode):
        path.chmod(wanted)


def stage(clone: Clone, git: Git, exclusions: Exclusions, *, added: Iterable[str] = (), unlock: bool = False) -> bool:
    """Bring the index up to the files, and tell whether any differed. `added` paths count even if they are ignored.

    `unlock` makes readable what is not, and is only for folders of Tendril's own.
    """
    found = _edits_through_nested_repositories(clone, git, unlock)
    untracked = {path.rstrip("/") for state, path in found if state == UNTRACKED}
    caches = {path.rpartition("/")[0] for path in untracked if path.rpartition("/")[2] in CACHE_MARKERS}
    wanted = {path for path in untracked.difference(exclusions.outputs) if not manifests.is_within(path, caches)}
    new = {path for path in wanted.union(added) if not exclusions.forbids_adding(path)}
    paths = new | {path for state, path in found if state != UNTRACKED}
    forced = {path for state, path in found if "A" in state and exclusions.forbids_adding(path)}
    now = manifests.signatures(git.folder, paths)
    present: list[str] = []
    gone: list[str] = []
    for path in sorted(paths):
        file = git.folder / path
        if exclusions.is_as_setup_left_it(git.folder, path):
            continue
        if now[path] is None or path in forced:
            gone.append(path)
        elif manifests.is_folder(now[path]):
            (present if path in submodules.declared_in(git) else gone).append(path)
        elif not (file.is_symlink() or file.is_file()):
            gone.append(path)
        else:
            if unlock:
                unlock_path(file)
            if not exclusions.secret_blobs or blob_id(file, clone.hash_name) not in exclusions.secret_blobs:
                present.append(path)
    if gone:
        git.run("update-index", "--force-remove", "-z", "--stdin", stdin=nul_separated(gone))
    if present:
        git.run("update-index", "--add", "--replace", "-z", "--stdin", stdin=nul_separated(present))
    return bool(gone or present)


def untrack_ignored(git: Git, paths: Iterable[str]) -> bool:
    """Take those of `paths` that are still there, but ignored, out of the index. Tell whether there were any."""
    if there := {path for path in paths if os.path.lexists(git.folder / path)}:
        there.intersection_update(git.fields("ls-files", "--cached", "--ignored", "--exclude-standard", "-z"))
        git.run("update-index", "--force-remove", "-z", "--stdin", stdin=nul_separated(there))
    return bool(there)


def distrust_marks(git: Git) -> None:
    """Have git look at the files that their owner marked assume-unchanged or skip-worktree."""
    marked = (entry[2:] for entry in git.fields("ls-files", "-v", "-z") if entry[0] in "hsS")
    if paths := nul_separated(path for path in marked if (git.folder / path).exists()):
        for option in ("--no-assume-unchanged", "--no-skip-worktree"):
            git.run("update-index", option, "-z", "--stdin", stdin=paths)


def stage_submodule_edits(git: Git, git_dirs: dict[str, Path]) -> bool:
    """For saved work: put the files that were edited in a submodule in the place of its link."""
    if not (paths := submodule_edits(git, git_dirs)):
        return False
    now = manifests.signatures(git.folder, paths)
    files = [path for path in paths if now[path] is not None and not manifests.is_folder(now[path])]
    git.run("update-index", "--force-remove", "-z", "--stdin", stdin=nul_separated(_holding(git_dirs, files)))
    git.run("update-index", "--add", "--replace", "-z", "--stdin", stdin=nul_separated(files))
    return bool(files)


def submodule_edits(git: Git, git_dirs: dict[str, Path]) -> list[str]:
    there = (path for path in git_dirs if manifests.is_folder(manifests.signatures(git.folder, [path])[path]))
    inner = {path: Git(git.folder, config=git.config).at(git.folder / path, git_dirs[path]) for path in there}
    return [f"{path}/{edit.path.rstrip('/')}" for path in inner for edit in edits(inner[path])]


@contextmanager
def spare_index(git: Git, original: Path | None = None) -> Iterator[Git]:
    """The same git on a copy of its index, which leaves what the owner has staged as it is."""
    assert git.git_dir
    with TemporaryDirectory(dir=settings.TENDRIL_HOME) as folder:
        index, original = Path(folder, "index"), original or git.git_dir / "index"
        if original.is_file() and not original.is_symlink():
            shutil.copy2(original, index)  # git needs its time, to tell which files it must read
        yield git.with_env(GIT_INDEX_FILE=index)


def _holding(git_dirs: dict[str, Path], files: list[str]) -> set[str]:
    return {folder for path in files for folder in manifests.folders_above(path) if folder in git_dirs}


def _edits_through_nested_repositories(clone: Clone, git: Git, unlock: bool) -> list[Edit]:
    """Git would record a folder with a `.git` of its own as a link, and lose its files.

    It looks inside once the index has any entry there. That entry has no file, so it is staged away again.
    """
    for _ in range(MAX_NESTING):
        found = edits(git, unlock=unlock)
        nested = [path for _, path in found if path.endswith("/") and path[:-1] not in submodules.declared_in(git)]
        if not nested:
            break
        empty = clone.git.text("hash-object", "-w", "--stdin")
        entries = (f"100644 {empty}\t{folder}.tendril-placeholder" for folder in nested)
        git.run("update-index", "-z", "--index-info", stdin=nul_separated(entries))
    return found
