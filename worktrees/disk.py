"""Locks, and file operations that are safe in a folder that an untrusted process has had."""

import hashlib
import os
import shutil
import stat
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from filelock import FileLock, Timeout

from tendril.core.errors import Unavailable

LOCK_SECONDS = 1800


def short_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@contextmanager
def locked(subject: Path, activity: str) -> Iterator[None]:
    """Take turns at `activity` with every thread and process of this host. A holder's death frees the lock."""
    path = settings.TENDRIL_HOME / "locks" / f"{activity}-{short_hash(str(subject))}"
    try:
        held = FileLock(path).acquire(timeout=LOCK_SECONDS, poll_interval=0.003)
    except Timeout:
        raise Unavailable("REPOSITORY_BUSY", f"Another process is holding {subject}.", "Try again.") from None
    with held:
        yield


def remove(path: Path) -> None:
    """Remove whatever is at `path`, if anything, without following a link."""
    if path.is_symlink() or not path.is_dir():
        if os.path.lexists(path):
            path.unlink()
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):  # read-only folders, as Go leaves them, or a very deep tree
        subprocess.run(["chmod", "-R", "u+rwX", path], capture_output=True, check=False)
        subprocess.run(["rm", "-rf", path], capture_output=True, check=False)
        if path.exists():
            raise


def is_plain_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def read_plain(path: Path, limit: int) -> bytes:
    """The start of a regular file. A link, a pipe or a missing file reads as empty."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return b""
    try:
        found = os.fstat(descriptor)
        return os.read(descriptor, min(limit, found.st_size)) if stat.S_ISREG(found.st_mode) else b""
    finally:
        os.close(descriptor)


def write_whole(path: Path, content: bytes) -> None:
    """A reader sees the old content or the new, never a part."""
    draft = path.with_name(f"{path.name}.draft")
    draft.write_bytes(content)
    draft.replace(path)
