"""The private HOME of a pooled checkout. Each borrower starts from what `setup` left there, and sees nobody else's."""

import os
import shutil
from pathlib import Path

from tendril.core.processes.watching.disk_use import BLOCK, files_in
from worktrees import disk

KEPT = 8  # for that many plans, so that their conversations can resume
MOST_ADDED = 1024**3  # to what `setup` left. A fuller one would go on taking the disk, so its conversation is given up


class Homes:
    def __init__(self, folder: Path) -> None:
        self.scratch = folder / "scratch"
        self._home = self.scratch / "home"
        self._after_setup = folder / "home-after-setup"
        self._kept = folder / "homes"

    def has(self, key: str) -> bool:
        return bool(key) and (self._kept / key).exists()

    def forget_setup(self) -> None:
        disk.remove(self._after_setup)
        self.reset()

    def remember_setup(self) -> None:
        if disk.is_plain_folder(self._home):
            self._home.rename(self._after_setup)
        self.reset()

    def reset(self, *, keep_for: str = "") -> None:
        if keep_for and disk.is_plain_folder(self._home) and not self.has(keep_for) and self._is_small():
            self._kept.mkdir(exist_ok=True)
            os.utime(self._home.rename(self._kept / keep_for))
            for oldest in sorted(self._kept.iterdir(), key=os.path.getmtime)[:-KEPT]:
                disk.remove(oldest)
        disk.remove(self.scratch)
        self.scratch.mkdir()
        if self._after_setup.exists():
            shutil.copytree(self._after_setup, self._home, symlinks=True, copy_function=_copy_if_regular)

    def _is_small(self) -> bool:
        return (size := _size(self._home)) <= MOST_ADDED or size - _size(self._after_setup) <= MOST_ADDED

    def bring_back(self, key: str) -> None:
        if self.has(key):
            _move_missing(self._kept / key, self._home)
            disk.remove(self._kept / key)


def _size(folder: Path) -> int:
    return BLOCK * sum(file.st_blocks for file in files_in([folder]))


def _copy_if_regular(source: str, target: str) -> None:
    if Path(source).is_file():
        shutil.copy2(source, target)


def _move_missing(source: Path, target: Path) -> None:
    if not os.path.lexists(target):
        source.rename(target)
    elif disk.is_plain_folder(source) and disk.is_plain_folder(target):
        for entry in source.iterdir():
            _move_missing(entry, target / entry.name)
