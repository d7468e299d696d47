"""A CLI starts with the project's settings as the base has them, whatever the plan has done to those files.

No CLI can be told to read them from elsewhere without also losing the project's instructions. So a file that differs is
swapped for the moment that the CLI takes to start.
"""

import os
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Self

from tendril.core.processes.guarded import LARGEST_READ, GuardedFolder

MOST_FILES = 100  # for one pattern


class BaseSettings:
    def __init__(self, checkout: Path, patterns: Sequence[str], read_base: Callable[[str], bytes]) -> None:
        self.folder = GuardedFolder(checkout)
        self.swaps: dict[str, tuple[bytes | None, bytes | None]] = {}  # the plan's and the base's; None is no file
        for name in self._names(patterns):
            plans, bases = self._read(name), read_base(name) or None
            is_whole = len(plans or b"") < LARGEST_READ
            if (plans or None) != bases and is_whole and not (checkout / name).is_symlink():
                self.swaps[name] = plans, bases

    def __enter__(self) -> Self:
        for name, (_, bases) in self.swaps.items():
            self._put(name, bases)
        return self

    def __exit__(self, *_: object) -> None:
        self.put_back()

    def put_back(self) -> None:
        while self.swaps:
            name, (plans, bases) = self.swaps.popitem()
            if self._read(name) == bases:  # otherwise the agent has written it anew
                self._put(name, plans)

    def _names(self, patterns: Sequence[str]) -> list[str]:
        root = self.folder.root
        found = (path for pattern in patterns if "*" in pattern for path in islice(root.glob(pattern), MOST_FILES))
        return [*(name for name in patterns if "*" not in name), *(str(path.relative_to(root)) for path in found)]

    def _read(self, name: str) -> bytes | None:
        return self.folder.read(name) if os.path.lexists(self.folder.root / name) else None  # reading makes folders

    def _put(self, name: str, content: bytes | None) -> None:
        if content is None:
            self.folder.remove(name)
        else:
            self.folder.write(name, content, 0o644)
