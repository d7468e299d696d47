"""The lock files that git leaves when its host crashes. Each would refuse every later change to its ref."""

import re
import time
from contextlib import suppress
from pathlib import Path

import psutil
from django.conf import settings

LEAST_AGE_SECONDS = 5  # git holds a ref's lock for an instant
_REFUSAL = re.compile(r"[Uu]nable to create (?:'|file )(.+?)'?: File exists")
_ANY_REF = re.compile(r"refs/.+\.lock|packed-refs\.(lock|new)")
_OWN_REF = re.compile(r"refs/(heads/|remotes/[^/]+/)?tendril/.+\.lock")


def clear(git_dir: Path, message: str) -> bool:
    """Remove the dead locks that git's `message` names. In a user's repository, only those of Tendril's own refs."""
    cleared = False
    for named in _REFUSAL.findall(message):
        lock = Path(named).resolve()
        ours = _ANY_REF if git_dir.is_relative_to(settings.TENDRIL_HOME) else _OWN_REF
        with suppress(OSError, ValueError):  # gone already, or not in this repository
            if ours.fullmatch(lock.relative_to(git_dir.resolve()).as_posix()) and _is_dead(lock, git_dir):
                lock.unlink()
                cleared = True
    return cleared


def _is_dead(lock: Path, git_dir: Path) -> bool:
    made_at = lock.stat().st_mtime
    return time.time() - made_at > LEAST_AGE_SECONDS and not any(
        f"--git-dir={git_dir}" in (process.info["cmdline"] or ()) and process.info["create_time"] < made_at + 2
        for process in psutil.process_iter(["cmdline", "create_time"])
    )
