"""How much of the machine one command may take, together with everything that it starts."""

from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Self

import psutil

from tendril.core import sizes

CONTAINER_MEMORY = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
SHARE_OF_MEMORY = 0.75
PROCESSES = 4096
DISK = 50 * 1024**3
THREADS = 20_000


@cache
def default_memory() -> int:
    known = [psutil.virtual_memory().total]
    for file in CONTAINER_MEMORY:
        with suppress(OSError, ValueError):  # it reads "max" when there is no limit
            known.append(int(Path(file).read_text()))
    return int(min(known) * SHARE_OF_MEMORY)


@dataclass(frozen=True)
class Limits:
    memory: int
    processes: int
    disk: int

    @classmethod
    def of(cls, memory: str | None = None, processes: int | None = None, disk: str | None = None) -> Self:
        """From the keys of `[sandbox]`."""
        return cls(
            memory=sizes.to_bytes(memory) if memory else default_memory(),
            processes=processes or PROCESSES,
            disk=sizes.to_bytes(disk) if disk else DISK,
        )

    @property
    def threads(self) -> int:
        """Each takes a process id too, but one ordinary program has dozens."""
        return max(THREADS, 4 * self.processes)


class Limit(StrEnum):
    MEMORY = "MEMORY_LIMIT"
    PROCESSES = "PROCESS_LIMIT"
    DISK = "DISK_LIMIT"


@dataclass(frozen=True)
class Excess:
    """Why a command was stopped."""

    code: Limit
    what: str  # follows the command's name: "used more than 8G of memory"
    hint: str

    def sentence(self, subject: str) -> str:
        return f"{subject} was stopped because it {self.what}. {self.hint}"
