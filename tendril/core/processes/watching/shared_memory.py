"""A command's files in /dev/shm. They take memory, and outlive their processes unless the folder is its own."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tendril.core.processes.watching import new_files
from tendril.core.processes.watching.disk_use import BLOCK, files_in
from tendril.core.processes.watching.process_tree import ProcessTree

FOLDER = Path("/dev/shm")


class SharedMemory:
    """Where the folder is everybody's, a file counts as the command's if it is new and was seen in its hands.

    The kernel does not say who made a file, and one that merely appeared meanwhile may be the user's own work.
    """

    def __init__(self, launcher_pid: int, tree: ProcessTree) -> None:
        self._as_it_sees_it, self._tree = Path(f"/proc/{launcher_pid}/root{FOLDER}"), tree
        self._known = set(_entries().values())
        self._own: set[int] = set()  # by inode, which stays when a file is renamed
        self._looking = threading.Lock()

    @contextmanager
    def followed(self) -> Iterator[None]:
        """Around the command's whole life. A new file is looked at at once, as it may be closed by the next look."""
        try:
            with new_files.reported(FOLDER, self._note_its_files):
                yield
        finally:
            self._remove()

    def size(self) -> int:
        if self._is_private():
            with suppress(OSError):
                return shutil.disk_usage(self._as_it_sees_it).used
        self._note_its_files()
        return BLOCK * sum(file.st_blocks for file in files_in(self._own_paths()))

    def _is_private(self) -> bool:
        with suppress(OSError):
            return self._as_it_sees_it.stat().st_dev != FOLDER.stat().st_dev
        return False

    def _note_its_files(self) -> None:
        with self._looking:
            seen = self._known | self._own
            new = {name: inode for name, inode in _entries().items() if inode not in seen}
            if new and not self._is_private():
                for process in reversed(self._tree.members()):  # the youngest is the likeliest, and ends soonest
                    self._own.update(new[name] for name in _held_by(process) if name in new)

    def _remove(self) -> None:
        """What another process still holds is that one's."""
        if paths := self._own_paths():
            held = {name for process in psutil.process_iter() for name in _held_by(process)}
            for path in (path for path in paths if path.name not in held):
                shutil.rmtree(path, ignore_errors=True)  # it follows no link
                with suppress(OSError):
                    path.unlink()

    def _own_paths(self) -> list[Path]:
        with self._looking:
            return [FOLDER / name for name, inode in _entries().items() if inode in self._own] if self._own else []


def _entries() -> dict[str, int]:
    with suppress(OSError), os.scandir(FOLDER) as entries:
        return {entry.name: entry.inode() for entry in entries}
    return {}


def _held_by(process: psutil.Process) -> set[str]:
    """The entries of the folder under which it has a file mapped, or open for writing."""
    paths = []
    with suppress(psutil.Error, OSError):
        paths += [file.path for file in process.open_files() if file.mode != "r"]
        lines = os.fsdecode(Path(f"/proc/{process.pid}/maps").read_bytes()).splitlines()
        paths += [line.split(maxsplit=5)[-1] for line in lines if " rw-s " in line]
    return {path.split("/")[3] for path in paths if path.startswith(f"{FOLDER}/")}
