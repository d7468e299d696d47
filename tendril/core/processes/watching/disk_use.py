"""How much disk a command has taken since it started."""

import os
import shutil
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from tendril.core.processes.command import Command
from tendril.core.processes.watching.process_tree import ProcessTree, Sample

BLOCK = 512
CLOCK_SLACK = 0.05  # files are stamped by a coarser clock
REST_PER_SECOND_OF_WALKING = 4


class DiskUse:
    def __init__(self, command: Command, tree: ProcessTree) -> None:
        self._tree, self._scratch = tree, command.scratch
        self._own = (command.cwd, command.scratch)
        self._shared = (command.cache_folder, *command.access.writable)
        self._began = time.time() - CLOCK_SLACK
        self._taken, self._written, self._free = 0, 0, self.free()
        self._next_walk = 0.0

    def free(self) -> int:
        with suppress(OSError):
            return shutil.disk_usage(self._scratch).free
        return sys.maxsize

    def exceeds(self, limit: int, sample: Sample) -> bool:
        """Walking its folders is slow, so that waits until the kernel's counters say that it could be true."""
        free = self.free()
        at_most = self._taken + max(sample.written_to_disk - self._written, self._free - free)
        if at_most <= limit or (now := time.monotonic()) < self._next_walk:
            return False
        self._written, self._free = sample.written_to_disk, free
        own = self._new_bytes(files_in(self._own)) + self._new_bytes(self._nameless_files())
        # Others write to the shared folders too, so there it has at most what it wrote and has not in its own.
        self._taken = own + min(self._new_bytes(files_in(self._shared)), max(sample.written_to_disk - own, 0))
        self._next_walk = now + REST_PER_SECOND_OF_WALKING * (time.monotonic() - now)
        return self._taken > limit

    def _new_bytes(self, files: Iterable[os.stat_result]) -> int:
        """By the time of the last change, which `tar` and `cp -p` cannot set. A hard link's file counts once."""
        new = {(file.st_dev, file.st_ino): file.st_blocks for file in files if file.st_ctime >= self._began}
        return BLOCK * sum(new.values())

    def _nameless_files(self) -> Iterator[os.stat_result]:
        for link in self._tree.open_files():
            with suppress(OSError):
                file = link.stat()
                if stat.S_ISREG(file.st_mode) and not file.st_nlink and file.st_dev == self._scratch.stat().st_dev:
                    yield file


def files_in(tops: Iterable[Path]) -> Iterator[os.stat_result]:
    """These and everything below them. It follows no link, and takes any depth."""
    waiting = [str(top) for top in tops]
    while waiting:
        with suppress(OSError):
            yield (file := os.lstat(path := waiting.pop()))
            if stat.S_ISDIR(file.st_mode):
                with os.scandir(path) as entries:
                    waiting.extend(entry.path for entry in entries)
