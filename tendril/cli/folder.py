"""The git repository that the user is in."""

import os
import subprocess
from pathlib import Path


def git(*arguments: str) -> str:
    """What git prints here, or nothing if it fails or is not installed."""
    try:
        done = subprocess.run(["git", *arguments], capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(done.stdout).removesuffix("\n") if done.returncode == 0 else ""


def top() -> Path | None:
    found = git("rev-parse", "--show-toplevel")
    return Path(found).resolve() if found else None


def checkouts() -> list[Path]:
    """This checkout and, if it is a linked worktree, the one that it belongs to."""
    if not (here := top()):
        return []
    shared = Path(git("rev-parse", "--git-common-dir")).resolve()
    return [here, shared.parent if shared.name == ".git" else shared]
