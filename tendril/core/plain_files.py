"""Reading a file in whose place an untrusted process may have put a link, a pipe or a device."""

import errno
import os
import stat
from pathlib import Path
from typing import BinaryIO


def open_plain(path: Path | str, dir_fd: int | None = None) -> BinaryIO:
    """Raises OSError unless it is a regular file. It never waits, and follows no link in the last part of `path`."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=dir_fd)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
    return os.fdopen(descriptor, "rb")
