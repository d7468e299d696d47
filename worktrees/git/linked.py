"""The worktrees that git knows of: the user's own, and those that Tendril links to a repository."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from worktrees import disk
from worktrees.errors import EditsInTheWay
from worktrees.git import pointers
from worktrees.git.command import Git
from worktrees.git.history import History

# Whatever the user has chosen for their own checkout, ours hold every file and have a plain index.
PLAIN_CHECKOUT = {
    "core.sparseCheckout": "false",
    "core.splitIndex": "false",
    "core.fileMode": "true",
    "core.ignoreStat": "false",
    "core.trustctime": "true",
    "core.checkStat": "default",
    "core.untrackedCache": "false",
    "core.safecrlf": "false",
    "index.sparse": "false",
}
LFS_FILTER = {"filter.lfs.process": "git-lfs filter-process", "filter.lfs.required": "true"}
_FILTER = re.compile(r"filter\.(?!lfs\.).+\.(clean|smudge|process)")

# What git leaves in a worktree's git directory until a command is finished. The first that is there names it.
UNFINISHED = {
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "rebase-merge": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick or revert",
    "BISECT_START": "bisect",
}
# Files with a line for each branch that a command will come back to: the command, and how it spells the branch.
RETURNS_TO = {
    "rebase-merge/head-name": ("rebase", "refs/heads/"),
    "rebase-merge/update-refs": ("rebase", "refs/heads/"),
    "rebase-apply/head-name": ("rebase", "refs/heads/"),
    "BISECT_START": ("bisect", ""),
}


class Unfinished(EditsInTheWay):
    def __init__(self, checkout: Path, branch: str, command: str) -> None:
        super().__init__(checkout, reason=f"{branch} is in the middle of a git {command}")
        self.hint = "Finish or abort that, and it goes on by itself."


class Linked(NamedTuple):
    path: Path
    git_dir: Path
    branch: str


def having(clone: History, branch: str) -> list[Linked]:
    """The worktrees in which `branch` is checked out."""
    found = []
    fields = clone.git.fields("worktree", "list", "--porcelain", "-z")
    for position, field in enumerate(fields):
        if field == f"branch refs/heads/{branch}":
            path = Path(fields[position - 2].removeprefix("worktree "))
            if position == 2:  # the main one, whose path git gets wrong if its git directory is elsewhere
                found.append(Linked(clone.path if path == clone.common_dir else path, clone.common_dir, branch))
            elif git_dir := git_dir_of(clone, path):
                found.append(Linked(path, git_dir, branch))
    return [worktree for worktree in found if worktree.path.is_dir()]


def require_at_rest(clone: History, branch: str, checkouts: Sequence[Linked]) -> None:
    """Refuse while git is halfway through something on the branch. `checkouts` are the worktrees that have it."""
    for checkout in checkouts:
        for sign, command in UNFINISHED.items():
            if (checkout.git_dir / sign).exists():
                raise Unfinished(checkout.path, branch, command)
    if found := borrowing(clone, branch):
        raise found


def borrowing(clone: History, branch: str) -> Unfinished | None:
    """A rebase or a bisection leaves its branch for a while, so that no worktree seems to have it."""
    for git_dir in (clone.common_dir, *clone.common_dir.glob("worktrees/*")):
        for note, (command, prefix) in RETURNS_TO.items():
            if os.fsencode(prefix + branch) in disk.read_plain(git_dir / note, 1_000_000).splitlines():
                return Unfinished(pointers.worktree(git_dir) or clone.path, branch, command)
    return None


def git_dir_of(clone: History, path: Path) -> Path | None:
    """Ask the repository, because the worktree's own `.git` may have been changed to point anywhere."""
    return next((git_dir for git_dir in clone.common_dir.glob("worktrees/*") if belongs_to(git_dir, path)), None)


def belongs_to(git_dir: Path, path: Path) -> bool:
    worktree = pointers.worktree(git_dir)
    return worktree is not None and os.path.normpath(worktree) == str(path)


def git_for(clone: History, path: Path, git_dir: Path) -> Git:
    """Git for a worktree that Tendril made."""
    return clone.git.at(path, git_dir).with_config(PLAIN_CHECKOUT | users_filters(clone) | lfs_filter())


def users_filters(clone: History) -> dict[str, str]:
    """A filter's command may name a script in the tree. Run it as in the user's checkout, not where an agent was."""
    start = at_home(clone)
    filters = ((key, command) for key, command in clone.settings.items() if command and _FILTER.fullmatch(key))
    return {key: (start if key.endswith("process") else start.replace("%", "%%")) + text for key, text in filters}


def at_home(clone: History) -> str:
    """The start of a shell command that runs as if git had started it in the user's checkout."""
    return f"unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE; cd {shlex.quote(str(clone.path))} || exit; "


def lfs_filter() -> dict[str, str]:
    return LFS_FILTER if shutil.which("git-lfs") else {}


def add(clone: History, path: Path, *target: str) -> Path:
    """Link an empty worktree and return its git directory. Filling it is slow, and needs no lock."""
    with disk.locked(clone.common_dir, "worktrees"):
        clone.git.with_config(PLAIN_CHECKOUT).run("worktree", "add", "--quiet", "--no-checkout", path, *target)
    return pointers.git_dir(path)


def fill(git: Git) -> None:
    git.with_config({"checkout.workers": "0"}).run("read-tree", "--reset", "-u", "HEAD")


def remove(clone: History, path: Path) -> None:
    """Remove one of our worktrees. `git worktree prune` would also forget the user's, if their disk is away."""
    disk.remove(path)
    with disk.locked(clone.common_dir, "worktrees"):
        if git_dir := git_dir_of(clone, path):
            disk.remove(git_dir)


def point_at(path: Path, git_dir: Path) -> None:
    disk.remove(path / ".git")
    with (path / ".git").open("xb") as link:
        link.write(b"gitdir: " + os.fsencode(git_dir) + b"\n")


def relink(clone: History, path: Path, commit: str) -> Path:
    """Give files that git has forgotten a git directory again, in which `commit` is checked out."""
    stand_in = path.with_name(f"{path.name}.relink")
    remove(clone, stand_in)
    git_dir = add(clone, stand_in, "--detach", commit)
    git_for(clone, stand_in, git_dir).run("read-tree", commit)
    disk.write_whole(git_dir / "gitdir", os.fsencode(path / ".git") + b"\n")
    disk.remove(stand_in)
    return git_dir
