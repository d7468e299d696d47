"""Seeing which files any process opens, and which folders it lists. Only Linux can tell, through inotify."""

import logging
import os
import select
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from tendril.core import inotify
from tendril.core.inotify import IN_ACCESS, IN_ISDIR, IN_OPEN, IN_Q_OVERFLOW

logger = logging.getLogger(__name__)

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
            with ExitStack() as opening:  # if there are too few watches, all are given back at once
                queue = opening.enter_context(inotify.open_queue())
                events = IN_OPEN | IN_ACCESS  # a file that is mapped into memory is only opened
                watches = {inotify.add_watch(queue, path, events): str(path) for path in folders}
                stack.push(opening.pop_all())
        except OSError as error:
            logger.info(
                "Cannot watch what `setup` reads, so it runs again for every change (see fs.inotify): %s", error
            )
        else:
            done, signal_done = os.pipe()
            stack.callback(os.close, done)
            # The kernel's queue is short, so it is emptied all along.
            thread = stack.enter_context(ThreadPoolExecutor(1, "watch-reads"))
            stack.callback(thread.submit(_collect, queue, watches, done, reads).result)
            stack.callback(os.close, signal_done)
            stack.callback(os.write, signal_done, b".")
        yield reads


def _collect(queue: BinaryIO, watches: dict[int, str], done: int, reads: Reads) -> None:
    poller = select.poll()
    poller.register(done, select.POLLIN)  # first, so that the queue is looked at once more after the end
    poller.register(queue, select.POLLIN)
    while queue.fileno() in dict(poller.poll()):
        for watch, mask, name in inotify.read(queue, CHUNK):
            if mask & IN_Q_OVERFLOW:
                return
            if name and not mask & IN_ISDIR:
                reads.files.add(f"{watches[watch]}/{name}")
            elif not name and mask & IN_ACCESS:
                reads.folders.add(watches[watch])
    reads.complete = True
