"""A command's files in /dev/shm. They take memory, and outlive their processes unless the folder is its own."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from tendril.core.processes.watching.disk_use import BLOCK, files_in

FOLDER = Path("/dev/shm")


class SharedMemory:
    """Where the folder is everybody's, a file counts as the command's if it is new and was seen in its hands."""

    def __init__(self, launcher_pid: int) -> None:
        self._as_it_sees_it = Path(f"/proc/{launcher_pid}/root{FOLDER}")
        self._known = _entries()
        self._own: dict[str, int] = {}

    def size(self, processes: Iterable[psutil.Process]) -> int:
        with suppress(OSError):
            if self._as_it_sees_it.stat().st_dev != FOLDER.stat().st_dev:
                return shutil.disk_usage(self._as_it_sees_it).used
        if new := dict(_entries().items() - self._known.items() - self._own.items()):
            held = {name for process in processes for name in _held_by(process)}
            self._own |= {name: inode for name, inode in new.items() if name in held}
        return BLOCK * sum(file.st_blocks for file in files_in(self._own_paths()))

    def remove(self) -> None:
        """Call it once the command has ended. What another process still holds is that one's."""
        if paths := self._own_paths():
            held = {name for process in psutil.process_iter() for name in _held_by(process)}
            for path in (path for path in paths if path.name not in held):
                shutil.rmtree(path, ignore_errors=True)  # it follows no link
                with suppress(OSError):
                    path.unlink()

    def _own_paths(self) -> list[Path]:
        return [FOLDER / name for name, _ in self._own.items() & _entries().items()] if self._own else []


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
