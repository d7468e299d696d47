"""Deciding, from a look at its processes now and then, whether a command must be stopped."""

import resource
import sys
import time
from contextlib import suppress
from pathlib import Path

from tendril.core import sizes
from tendril.core.processes.command import Command, Ending
from tendril.core.processes.limits import Excess, Limit, Limits
from tendril.core.processes.watching.disk_use import DiskUse
from tendril.core.processes.watching.idleness import Idleness
from tendril.core.processes.watching.process_tree import ProcessTree, Sample
from tendril.core.processes.watching.shared_memory import SharedMemory

SHORTEST_REST, LONGEST_REST = 0.25, 2.0
REST_PER_SECOND_OF_LOOKING = 100
LAST_OF_THE_DISK = 1024**3  # a command that has taken more than this may not take this too
FIRST_TO_BE_KILLED = "500"  # of 1000


class Watch:
    """Make it before the launcher starts the command."""

    def __init__(self, command: Command, launcher_pid: int) -> None:
        now = time.monotonic()
        self.excess: Excess | None = None
        self._limits, self._tree = command.limits, ProcessTree(launcher_pid)
        self._disk, self.shared_memory = DiskUse(command, self._tree), SharedMemory(launcher_pid, self._tree)
        self._idleness = Idleness(command.idle_timeout, command.is_waiting, now) if command.idle_timeout else None
        self._next_look = now + SHORTEST_REST
        _guard_between_looks(launcher_pid, command.limits)

    def note_activity(self) -> None:
        if self._idleness:
            self._idleness.note_activity(time.monotonic())

    def look(self) -> Ending | None:
        """Cheap to call often. A command that is over a limit is killed here, as it could take more while it ends."""
        if (now := time.monotonic()) < self._next_look:
            return None
        began = time.thread_time()
        sample = self._tree.sample()
        self.excess = self._too_many(sample) or self._too_much_memory(sample) or self._too_much_disk(sample)
        rest = REST_PER_SECOND_OF_LOOKING * (time.thread_time() - began)
        self._next_look = now + min(max(rest, SHORTEST_REST), LONGEST_REST)
        if self.excess:
            self._tree.kill()
            return Ending.OVER_LIMIT
        if self._idleness and self._idleness.is_due(now) and self._idleness.is_idle(sample, now):
            return Ending.IDLE
        return None

    def _too_many(self, sample: Sample) -> Excess | None:
        if len(sample.resident) > self._limits.processes:
            return Excess(Limit.PROCESSES, f"ran more than {self._limits.processes:,} processes", _hint("processes"))
        if sample.threads > self._limits.threads:
            return Excess(Limit.PROCESSES, f"ran more than {self._limits.threads:,} threads", _hint("processes"))
        return None

    def _too_much_memory(self, sample: Sample) -> Excess | None:
        limit = self._limits.memory
        in_files = self.shared_memory.size()
        if in_files + sum(sample.resident.values()) > limit and sample.memory(in_files) > limit:
            return Excess(Limit.MEMORY, f"used more than {sizes.to_text(limit)} of memory", _hint("memory"))
        return None

    def _too_much_disk(self, sample: Sample) -> Excess | None:
        limit = self._limits.disk
        if self._disk.free() < LAST_OF_THE_DISK < limit:
            if self._disk.exceeds(LAST_OF_THE_DISK, sample):
                what = f"took more than {sizes.to_text(LAST_OF_THE_DISK)} of a disk that is now nearly full"
                return Excess(Limit.DISK, what, "If it needs that much, free some space on the worker.")
        elif self._disk.exceeds(limit, sample):
            return Excess(Limit.DISK, f"took more than {sizes.to_text(limit)} of disk", _hint("disk"))
        return None


def _hint(key: str) -> str:
    return f"If it needs more, raise `{key}` under [sandbox] in .tendril.toml on the base branch."


def _guard_between_looks(launcher_pid: int, limits: Limits) -> None:
    """Have the kernel refuse endless forks and, when memory runs out, kill the command before the worker."""
    if sys.platform != "linux":
        return
    with suppress(OSError):
        Path(f"/proc/{launcher_pid}/oom_score_adj").write_text(FIRST_TO_BE_KILLED)
    with suppress(OSError):
        # The kernel counts all of the user's threads against this, so it starts from all that there are.
        present = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
        soft, hard = resource.getrlimit(resource.RLIMIT_NPROC)
        if soft == resource.RLIM_INFINITY or soft > present + limits.threads:
            resource.prlimit(launcher_pid, resource.RLIMIT_NPROC, (present + limits.threads, hard))
