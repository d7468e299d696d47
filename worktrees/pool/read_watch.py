"""Seeing which files any process opens, and which folders it lists. Only Linux can tell, through inotify."""

import logging
import os
import select
import struct
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tendril.core.network.kernel import call

logger = logging.getLogger(__name__)

IN_ACCESS, IN_OPEN, IN_Q_OVERFLOW, IN_ISDIR = 0x1, 0x20, 0x4000, 0x40000000
EVENT = struct.Struct("iIII")  # the watch, the mask, a cookie, and the length of the name that follows
CHUNK = 1024 * 1024


@dataclass
class Reads:
    files: set[str] = field(default_factory=set)
    folders: set[str] = field(default_factory=set)
    complete: bool = False  # otherwise, anything else may have been read too


@contextmanager
def watching(folders: Iterable[Path]) -> Iterator[Reads]:
    """Watch these folders and the files directly in them. The result has absolute paths, and is whole at the end."""
    reads = Reads()
    with ExitStack() as stack:
        try:
            inotify, watches = stack.enter_context(_inotify(folders))
        except OSError as error:
            logger.info(
                "Cannot watch what `setup` reads, so it runs again for every change (see fs.inotify): %s", error
            )
        else:
            done, signal_done = os.pipe()
            stack.callback(os.close, done)
            # The kernel's queue is short, so it is emptied all along.
            thread = stack.enter_context(ThreadPoolExecutor(1, "watch-reads"))
            stack.callback(thread.submit(_collect, inotify, watches, done, reads).result)
            stack.callback(os.close, signal_done)
            stack.callback(os.write, signal_done, b".")
        yield reads


@contextmanager
def _inotify(folders: Iterable[Path]) -> Iterator[tuple[int, dict[int, str]]]:
    if sys.platform != "linux":
        raise OSError("this system has no inotify")
    inotify = call("inotify_init1", os.O_CLOEXEC)
    try:
        events = IN_OPEN | IN_ACCESS  # a file that is mapped into memory is only opened
        yield inotify, {call("inotify_add_watch", inotify, bytes(path), events): str(path) for path in folders}
    finally:
        os.close(inotify)


def _collect(inotify: int, watches: dict[int, str], done: int, reads: Reads) -> None:
    poller = select.poll()
    poller.register(done, select.POLLIN)  # first, so that the queue is looked at once more after the end
    poller.register(inotify, select.POLLIN)
    while inotify in dict(poller.poll()):
        for watch, mask, name in _events(os.read(inotify, CHUNK)):
            if mask & IN_Q_OVERFLOW:
                return
            if name and not mask & IN_ISDIR:
                reads.files.add(f"{watches[watch]}/{name}")
            elif not name and mask & IN_ACCESS:
                reads.folders.add(watches[watch])
    reads.complete = True


def _events(data: bytes) -> Iterator[tuple[int, int, str]]:
    position = 0
    while position < len(data):
        watch, mask, _, length = EVENT.unpack_from(data, position)
        position += EVENT.size + length
        yield watch, mask, os.fsdecode(data[position - length : position].rstrip(b"\0"))
