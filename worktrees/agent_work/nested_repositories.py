"""Git repositories inside a checkout. They are read as plain files, for their config may run anything."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from worktrees import disk, manifests
from worktrees.git import private_git
from worktrees.git.history import OBJECT_ID
from worktrees.repositories import submodules
from worktrees.repositories.clones import Clone

USUAL_PLACES = (".git", "*/.git", "worktrees/*/.git")
_GIVEN_REF = re.compile(r"^(\w+) refs/(?:remotes|tags)/|^\^(\w+)$", re.MULTILINE)


def above(root: Path, paths: Iterable[str]) -> list[str]:
    """The folders with a `.git` of their own that hold any of `paths`."""
    folders = {folder for path in paths for folder in manifests.folders_above(path)}
    found = [folder for folder in folders if os.path.lexists(root / folder / ".git")]
    marks = manifests.signatures(root, found)  # none for what is only reached through a link
    return sorted(folder for folder in found if manifests.is_folder(marks[folder]))


def near_the_top_of(root: Path, folders: Iterable[str]) -> list[str]:
    """Those where worktrees are usually put, without a walk through all of `folders`."""
    links = (link for folder in folders for pattern in USUAL_PLACES for link in (root / folder).glob(pattern))
    return above(root, (str(link.relative_to(root)) for link in links))


def everywhere(root: Path) -> Iterator[str]:
    """Also those in ignored folders, which takes a walk through every one."""
    for folder, inner, names in os.walk(root):
        if ".git" in (*inner, *names) and Path(folder) != root:
            yield os.path.relpath(folder, root)
        inner[:] = [name for name in inner if name != ".git"]


def is_copy_of(clone: Clone, folder: Path) -> bool:
    """Whether `git worktree add` or `git clone` made it from this project."""
    if link := _text(folder / ".git"):
        return Path(link).parent.name == "worktrees"
    first_move = _text(folder / ".git/logs/HEAD").partition("\n")[0]
    commits = OBJECT_ID.findall(first_move)  # from nothing, to the commit that was cloned
    return "\tclone: " in first_move and len(commits) > 1 and bool(clone.git.commit_id(commits[1]))


def unpushed_tips(git_dir: Path) -> dict[str, str]:
    """Its HEAD, branches and stashes, each with a name, unless a remote has just that commit."""
    tips = private_git.side_tips(git_dir, b"")
    if head := private_git.head(git_dir):
        tips.setdefault(head, "HEAD")
    fetched = _fetched(git_dir)
    return {commit: name for commit, name in tips.items() if commit not in fetched}


def may_hold_only_copy(clone: Clone, git_dir: Path, pristine: Path | None = None) -> bool:
    """Whether it has commits that neither its remotes nor the repository have. When unsure, it has.

    For a submodule, `pristine` is its git directory as it was filled.
    """
    if (git_dir / "reftable").exists() or len(private_git.side_tips(git_dir, b"")) == private_git.MAX_SIDE_TIPS:
        return True
    known = _fetched(git_dir)
    tags = {commit for file in git_dir.glob("refs/tags/**/*") for commit in OBJECT_ID.findall(_text(file))}
    tips = (tags - known).union(unpushed_tips(git_dir))
    if pristine:
        tips = {tip for tip in tips if tip != private_git.head(pristine) and not submodules.has(pristine, tip)}
    if not tips:
        return False
    git = clone.git.with_env(GIT_ALTERNATE_OBJECT_DIRECTORIES=git_dir / "objects")
    revisions = "".join([*(f"{tip}\n" for tip in tips), *(f"^{commit}\n" for commit in known)])
    reply = git.attempt("rev-list", "-1", "--stdin", "--not", "--branches", "--remotes", stdin=revisions.encode())
    return bool(reply.status or reply.output)


def _fetched(git_dir: Path) -> set[str]:
    """The commits that it is known to have from a remote. A clone packs the tags that it gets."""
    found = {commit for file in git_dir.glob("refs/remotes/**/*") for commit in OBJECT_ID.findall(_text(file))}
    if "[remote " in _text(git_dir / "config"):
        found |= {tip or peeled for tip, peeled in _GIVEN_REF.findall(_text(git_dir / "packed-refs"))}
    found |= {line.partition("\t")[0] for line in _text(git_dir / "FETCH_HEAD").splitlines()}
    return set(filter(OBJECT_ID.fullmatch, found))


def _text(path: Path) -> str:
    return os.fsdecode(disk.read_plain(path, private_git.MAX_REFS_BYTES)).strip()
