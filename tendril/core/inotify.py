"""Linux's reports of what happens to files: https://man7.org/linux/man-pages/man7/inotify.7.html"""

import os
import select
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from tendril.core.network.kernel import call

IN_ACCESS, IN_OPEN, IN_CREATE, IN_Q_OVERFLOW, IN_IGNORED = 0x1, 0x20, 0x100, 0x4000, 0x8000
IN_ONLYDIR, IN_DONT_FOLLOW, IN_ISDIR = 0x1000000, 0x2000000, 0x40000000
EVENT = struct.Struct("iIII")  # the watch, the mask, a cookie, and the length of the name that follows
CHUNK = 65536


def open_queue() -> BinaryIO:
    if sys.platform != "linux":
        raise OSError("this system has no inotify")
    return os.fdopen(call("inotify_init1", os.O_CLOEXEC), "rb", buffering=0)


def add_watch(queue: BinaryIO, folder: Path, mask: int) -> int:
    return call("inotify_add_watch", queue.fileno(), bytes(folder), mask)


def remove_watch(queue: BinaryIO, watch: int) -> None:
    call("inotify_rm_watch", queue.fileno(), watch)


def has_events(queue: BinaryIO, within: float) -> bool:
    poller = select.poll()
    poller.register(queue, select.POLLIN)
    return bool(poller.poll(within * 1000))


def read(queue: BinaryIO, most_bytes: int = CHUNK) -> Iterator[tuple[int, int, str]]:
    """Wait for events, and give the watch, the mask and the name of each."""
    data, position = queue.read(most_bytes), 0
    while position < len(data):
        watch, mask, _, length = EVENT.unpack_from(data, position)
        position += EVENT.size + length
        yield watch, mask, os.fsdecode(data[position - length : position].rstrip(b"\0"))
