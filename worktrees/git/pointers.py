"""The small files by which a worktree and its git directory name each other. They are read without git.

Whoever can write to a checkout can make its `.git` name any folder. `linked.git_dir_of` asks the repository instead.
"""

import os
from pathlib import Path

from worktrees import disk

LONGEST_PATH = 8192


def git_dir(checkout: Path) -> Path:
    return checkout / (_path_in(checkout / ".git").removeprefix("gitdir: ") or ".git")


def common_dir(git_dir: Path) -> Path:
    return git_dir / _path_in(git_dir / "commondir")


def worktree(git_dir: Path) -> Path | None:
    """None for the repository's main git directory."""
    link = _path_in(git_dir / "gitdir")
    return (git_dir / link).parent if link else None


def _path_in(file: Path) -> str:
    """It ends at a NUL, as it does for git. No path can have one, and a power cut can leave a file full of them."""
    return os.fsdecode(disk.read_plain(file, LONGEST_PATH).partition(b"\0")[0]).rstrip("\r\n")
