"""Locks, and file operations that are safe in a folder that an untrusted process has had."""

import os
import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

import psutil
from django.conf import settings
from filelock import FileLock, Timeout

from tendril.core.errors import Unavailable
from tendril.core.hashing import digest_of
from tendril.core.plain_files import open_plain

LOCK_SECONDS = 1800
LOOK_SECONDS = 10.0  # between two looks for a holder that will never finish

_thread_locks: "WeakValueDictionary[Path, threading.Lock]" = WeakValueDictionary()
os.register_at_fork(after_in_child=_thread_locks.clear)


def short_hash(*parts: object) -> str:
    return digest_of(parts)[:16]


def lock_file(subject: Path, activity: str) -> Path:
    return settings.TENDRIL_HOME / "locks" / f"{activity}-{short_hash(str(subject))}"


@contextmanager
def locked(subject: Path, activity: str) -> Iterator[None]:
    """Take turns at `activity` with every thread and process of this host. A holder's death frees the lock."""
    path = lock_file(subject, activity)
    for _ in range(int(LOCK_SECONDS / LOOK_SECONDS)):
        with ExitStack() as held:
            if _acquire(path, held):
                yield
                return
        if pid := _frozen_holder(path):
            detail = f"The process {pid} on {settings.TENDRIL_HOST} is frozen, and holds {subject}."
            raise Unavailable("REPOSITORY_BUSY", detail, "Resume it or end it.")
    raise Unavailable("REPOSITORY_BUSY", f"Another process is holding {subject}.", "Try again.")


def _acquire(path: Path, held: ExitStack) -> bool:
    """A file lock has to be polled, so the threads of one process first wait for each other."""
    among_threads = _thread_locks.setdefault(path, threading.Lock())
    if not among_threads.acquire(timeout=LOOK_SECONDS):
        return False
    held.callback(among_threads.release)
    try:
        held.enter_context(FileLock(path).acquire(timeout=LOOK_SECONDS, poll_interval=0.003))
    except Timeout:
        return False
    return True


def _frozen_holder(path: Path) -> int | None:
    for process in psutil.process_iter(["status"]):
        with suppress(psutil.Error):
            stopped = process.info["status"] == psutil.STATUS_STOPPED
            if stopped and any(file.path == str(path.resolve()) for file in process.open_files()):
                return process.pid
    return None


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
    with suppress(OSError), open_plain(path) as file:
        return file.read(min(limit, os.fstat(file.fileno()).st_size))
    return b""


def write_whole(path: Path, content: bytes) -> None:
    """A reader sees the old content or the new, never a part."""
    draft = path.with_name(f"{path.name}.draft")
    draft.write_bytes(content)
    draft.replace(path)
