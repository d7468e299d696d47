"""Turning the files of a worktree into a git tree, without trusting anything in it.

`git add` is not used: it runs git inside nested repositories, under whatever config it finds there.
"""

import os
import posixpath
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from django.conf import settings

from worktrees import disk, manifests
from worktrees.agent_work import conversions, ignored_work, nested_repositories
from worktrees.agent_work.conversions import FILE_MODES
from worktrees.agent_work.exclusions import GIVEN, Exclusions, blob_id
from worktrees.agent_work.omissions import Omissions
from worktrees.agent_work.tool_output import ToolFolders
from worktrees.errors import GitError
from worktrees.git import large_files, objects
from worktrees.git.command import Git, nul_separated
from worktrees.git.index import IndexEntry, set_entries
from worktrees.repositories import submodules
from worktrees.repositories.clones import Clone

UNTRACKED, IGNORED = "??", "!!"
STATUS = ("status", "--porcelain=v2", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=dirty")
MAX_NESTING = 10
A_COPY = "is a second copy of the project"


class Edit(NamedTuple):
    state: str  # the two letters of `git status --short`
    path: str
    blob: str = ""  # in the index
    index_mode: str = ""
    mode: str = ""


class Staged(NamedTuple):
    edited: bool
    omissions: Omissions
    repositories: list[str]  # nested ones


def edits(git: Git, *options: str, unlock: bool = False) -> list[Edit]:
    """Git only warns of a folder that it cannot read. With `unlock`, that is opened and looked into."""
    reply = git.with_env(GIT_OPTIONAL_LOCKS="0").attempt(*STATUS, *options)
    if unlock and reply.message:
        for folder, names, _ in os.walk(git.folder):
            for name in names:
                unlock_path(Path(folder, name))
        return edits(git, *options)
    if reply.status:
        raise GitError("status", reply.message)
    return [_edit(entry) for entry in os.fsdecode(reply.output).split("\0")[:-1] if entry[0] != "#"]


def unlock_path(path: Path) -> None:
    """Give the owner back the right to read a file, or to use a folder."""
    mode = path.lstat().st_mode
    if (wanted := mode | (stat.S_IRWXU if stat.S_ISDIR(mode) else stat.S_IRUSR)) != mode and not stat.S_ISLNK(mode):
        path.chmod(wanted)


def stage(
    clone: Clone,
    git: Git,
    exclusions: Exclusions,
    *,
    added: Collection[str] = (),
    modified: Collection[str] = (),
    unlock: bool = False,
    screen: bool = False,
) -> Staged:
    """Bring the index up to the files. `added` and `modified` are what their author has staged or committed.

    `unlock` makes readable what is not, and is only for folders of Tendril's own.
    `screen` is for an agent's work: it leaves out large files and second copies of the project.
    """
    found = _edits_through_nested_repositories(clone, git, unlock)
    tracked = {edit.path: edit for edit in found if edit.state not in (UNTRACKED, IGNORED)}
    untracked = {edit.path.rstrip("/") for edit in found if edit.state == UNTRACKED}
    ignored = [edit.path for edit in found if edit.state == IGNORED and edit.path not in added]
    tools = ToolFolders(git.folder, (*untracked, *added, *ignored))
    omissions = Omissions(dict.fromkeys(ignored, "is ignored by git"))

    new = untracked.difference(exclusions.outputs).union(added)
    omissions.routine |= tools.phrases(new) | dict.fromkeys(filter(exclusions.forbids_adding, new), GIVEN)
    new -= omissions.routine.keys()
    repositories = nested_repositories.above(git.folder, new)
    copies: set[str] = set()
    if screen:
        folders = (path for path in ignored if path.endswith("/") and not exclusions.forbids_adding(path[:-1]))
        repositories += nested_repositories.near_the_top_of(git.folder, folders)
        copies = _leave_out_copies(clone, git, repositories, omissions)
        new = {path for path in new if not manifests.is_within(path, copies)}
    ignored_work.note(omissions, git, ignored, exclusions, tools, skip=new | copies)
    for folder in filter(tools.ignores_all_in, tools.venvs):
        if tracked.pop(path := posixpath.join(folder, ".gitignore"), None):
            omissions.notable[path] = "was overwritten by a virtual environment; restore it"

    edited = _update_index(clone, git, exclusions, new, tracked, modified, omissions, unlock=unlock, screen=screen)
    return Staged(edited, omissions, repositories)


def _update_index(
    clone: Clone,
    git: Git,
    exclusions: Exclusions,
    new: set[str],
    tracked: dict[str, Edit],
    modified: Collection[str],
    omissions: Omissions,
    *,
    unlock: bool,
    screen: bool,
) -> bool:
    forced = {path for path, edit in tracked.items() if "A" in edit.state and exclusions.forbids_adding(path)}
    altered = {path for path in new.union(tracked) if exclusions.is_as_setup_left_it(git.folder, path)}
    omissions.routine |= dict.fromkeys(altered, GIVEN)
    # With new attributes, staging a file that has not changed is `git add --renormalize`.
    has_new_rules = any(posixpath.basename(path) == ".gitattributes" for path in (*new, *tracked))
    renormalized = set(modified) - altered if has_new_rules else set()
    present = _present(git, new.union(tracked, renormalized) - forced - altered, unlock)
    gone = new.union(tracked) - altered - present

    secret = {path for path in present if _is_secret(clone, git.folder / path, exclusions)}
    omissions.routine |= dict.fromkeys(secret, GIVEN)
    present -= secret
    doubtful = [edit for path, edit in tracked.items() if path in present and path not in renormalized]
    unchanged, new_modes = _unchanged(clone, git, doubtful)
    only_converted = unchanged.difference(entry.path for entry in new_modes)
    omissions.routine |= dict.fromkeys(only_converted, "has the bytes that it was checked out with")
    present -= unchanged
    if screen:
        large = _too_large(clone, git, present, tracked)
        omissions.notable |= large
        present -= large.keys()

    set_entries(git, new_modes)
    if removed := gone | (renormalized & present):  # or git would trust the entry's time, and not read the file
        git.run("update-index", "--force-remove", "-z", "--stdin", stdin=nul_separated(sorted(removed)))
    add(git, present)
    return bool(gone or present or new_modes)


def add(git: Git, paths: Collection[str]) -> None:
    if paths:
        git.run("update-index", "--add", "--replace", "-z", "--stdin", stdin=nul_separated(sorted(paths)))


def add_for_saving(clone: Clone, git: Git, paths: Iterable[str], exclusions: Exclusions) -> set[str]:
    """Add files that no change would hold, and return them. One in a submodule takes the place of its link."""
    files = {path for path in _present(git, set(paths), unlock=True) if not disk.is_plain_folder(git.folder / path)}
    files = {path for path in files if not _is_secret(clone, git.folder / path, exclusions)}
    add(git, files)
    return files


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


def submodule_edits(git: Git, git_dirs: dict[str, Path], moved: dict[str, str] | None = None) -> list[str]:
    """The paths that differ from the commit that each was filled with, or from the one that it has `moved` to."""
    found = []
    for path, git_dir in git_dirs.items():
        if not manifests.is_folder(manifests.signatures(git.folder, [path])[path]):
            continue
        inner = Git(git.folder, config=git.config).at(git.folder / path, git_dir)
        if moved and path in moved:
            with spare_index(inner) as spare:
                spare.run("read-tree", moved[path])
                changed = [edit for edit in edits(spare) if edit.state[1] != " "]
        else:
            changed = edits(inner)
        for edit in changed:
            is_repository = edit.path.endswith("/")
            found += (
                submodules.files_under(git.folder, inner.folder / edit.path)
                if is_repository
                else [f"{path}/{edit.path}"]
            )
    return found


@contextmanager
def spare_index(git: Git, original: Path | None = None) -> Iterator[Git]:
    """The same git on a copy of its index, which leaves what the owner has staged as it is."""
    assert git.git_dir
    with TemporaryDirectory(dir=settings.TENDRIL_HOME) as folder:
        index, original = Path(folder, "index"), original or git.git_dir / "index"
        if original.is_file() and not original.is_symlink():
            shutil.copy2(original, index)  # git needs its time, to tell which files it must read
        yield git.with_env(GIT_INDEX_FILE=index)


def _edit(entry: str) -> Edit:
    kind = entry[0]
    if kind in "?!":
        return Edit(kind * 2, entry[2:])
    if kind == "u":  # in conflict
        return Edit(entry[2:4], entry.split(" ", 10)[10])
    _, state, _, _, index_mode, mode, _, blob, path = entry.split(" ", 8)
    return Edit(state.replace(".", " "), path, blob, index_mode, mode)


def _present(git: Git, paths: set[str], unlock: bool) -> set[str]:
    """Those that git can hold: files, links and submodules."""
    now = manifests.signatures(git.folder, paths)
    present = set()
    for path in paths:
        file = git.folder / path
        if manifests.is_folder(now[path]):
            if path in submodules.declared_in(git):
                present.add(path)
        elif now[path] is not None and (file.is_symlink() or file.is_file()):
            present.add(path)
            if unlock:
                unlock_path(file)
    return present


def _is_secret(clone: Clone, file: Path, exclusions: Exclusions) -> bool:
    return bool(exclusions.secret_blobs) and blob_id(file, clone.hash_name) in exclusions.secret_blobs


def _unchanged(clone: Clone, git: Git, doubtful: list[Edit]) -> tuple[set[str], list[IndexEntry]]:
    """The files whose bytes nobody has changed, and entries for those of them that have a new mode."""
    files = {edit.path: edit for edit in doubtful if edit.state[1] == "M" and edit.index_mode in FILE_MODES}
    entries = [IndexEntry(edit.mode, edit.blob, edit.path) for edit in files.values()]
    same = conversions.as_checked_out(git, entries, clone.hash_name)
    return {entry.path for entry in same}, [entry for entry in same if entry.mode != files[entry.path].index_mode]


def _too_large(clone: Clone, git: Git, paths: set[str], tracked: dict[str, Edit]) -> dict[str, str]:
    sizes = {path: (git.folder / path).lstat().st_size for path in paths}
    large = {path for path in paths if sizes[path] > large_files.MAX_BYTES}
    found = {}
    for path in large - conversions.in_lfs(git, large):
        replaced = tracked[path].blob if path in tracked else ""
        if large_files.is_new(clone.git, conversions.exact_id(git.folder / path, clone.hash_name), replaced):
            found[path] = large_files.phrase_when_left_out(sizes[path])
    return found | _too_bulky(clone, git, {path: sizes[path] for path in paths - large - tracked.keys()})


def _too_bulky(clone: Clone, git: Git, sizes: dict[str, int]) -> dict[str, str]:
    """New files that are too large together. Those that were only moved, or go to Git LFS, do not count."""
    bulky = {path for path, size in sizes.items() if size > large_files.BULKY_BYTES}
    if sum(sizes[path] for path in bulky) <= large_files.MAX_BULK_BYTES:
        return {}
    bulky -= conversions.in_lfs(git, bulky)
    blobs = {path: conversions.exact_id(git.folder / path, clone.hash_name) for path in bulky}
    known = objects.sizes(clone.git, blobs.values())
    new = [path for path in bulky if blobs[path] not in known]
    total = sum(sizes[path] for path in new)
    return dict.fromkeys(new, large_files.phrase_for_bulk(total)) if total > large_files.MAX_BULK_BYTES else {}


def _leave_out_copies(clone: Clone, git: Git, repositories: list[str], omissions: Omissions) -> set[str]:
    """Return those that are second copies of the project. One with work in it is notable."""
    assert git.git_dir
    copies = {folder for folder in repositories if nested_repositories.is_copy_of(clone, git.folder / folder)}
    for folder in copies:
        there = edits(git.at(git.folder / folder, git.git_dir))  # against the index of the checkout itself
        if work := {f"{folder}/{edit.path}" for edit in there if edit.state[1] not in " D" and edit.path[-1] != "/"}:
            omissions.notable[f"{folder}/"] = f"{A_COPY}; make your changes in the checkout itself"
            omissions.to_save |= work
        else:
            omissions.routine[f"{folder}/"] = A_COPY
    return copies


def _edits_through_nested_repositories(clone: Clone, git: Git, unlock: bool) -> list[Edit]:
    """Git would record a folder with a `.git` of its own as a link, and lose its files.

    It looks inside once the index has any entry there. That entry has no file, so it is staged away again.
    """
    for _ in range(MAX_NESTING):
        found = edits(git, "--ignored=matching", unlock=unlock)
        folders = (edit.path for edit in found if edit.state == UNTRACKED and edit.path.endswith("/"))
        nested = [folder for folder in folders if folder[:-1] not in submodules.declared_in(git)]
        if not nested:
            break
        empty = clone.git.text("hash-object", "-w", "--stdin")
        set_entries(git, (IndexEntry("100644", empty, f"{folder}.tendril-placeholder") for folder in nested))
    return found
