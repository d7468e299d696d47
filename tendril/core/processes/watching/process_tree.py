"""A command's processes, and what they use together."""

import re
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from tendril.core.processes.watching import parentage

LINUX = sys.platform == "linux"
WAKE_UP_BYTES = 8  # an event loop wakes itself by writing a counter of this size
KILOBYTES = re.compile(r"^(\w+): +(\d+) kB", re.MULTILINE)
MOST_FREEZING_ROUNDS = 20


@dataclass
class Sample:
    """The totals include the processes that have ended, since the kernel adds a child's to its parent's."""

    resident: dict[psutil.Process, int] = field(default_factory=dict)  # of each process
    threads: int = 0
    cpu_seconds: float = 0
    written: int = 0  # to files and pipes, without wake-ups
    written_to_disk: int = 0

    def memory(self, in_shared_files: int) -> int:
        """Slow, but unlike the resident sizes it counts a shared page once, and a program's own file not at all."""
        private = shared = 0
        for process, resident in self.resident.items():
            try:
                rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
            except OSError:
                private += resident if process.is_running() else 0
                continue
            shares = {name: 1024 * int(size) for name, size in KILOBYTES.findall(rollup)}
            private += shares.get("Pss_Anon", 0) + shares.get("SwapPss", 0)
            shared += shares.get("Pss_Shmem", 0)
        return private + max(shared, in_shared_files)  # those files are usually what is mapped


class ProcessTree:
    """Everything below a launcher."""

    def __init__(self, launcher_pid: int) -> None:
        self._launcher = psutil.Process(launcher_pid)

    def members(self) -> list[psutil.Process]:
        found = []
        with suppress(psutil.Error):
            for pid in parentage.descendants(self._launcher):
                with suppress(psutil.Error):
                    found.append(psutil.Process(pid))
        return found

    def sample(self) -> Sample:
        sample = Sample()
        for process in (self._launcher, *self.members()):
            with suppress(psutil.Error), process.oneshot():
                if process is not self._launcher:
                    sample.resident[process] = process.memory_info().rss
                    sample.threads += process.num_threads()
                times = process.cpu_times()
                sample.cpu_seconds += times.user + times.system + times.children_user + times.children_system
                if LINUX:
                    io = process.io_counters()
                    sample.written += io.write_chars - WAKE_UP_BYTES * io.write_count
                    sample.written_to_disk += io.write_bytes
        return sample

    def open_files(self) -> Iterator[Path]:
        """A link to each file that they have open. It leads there even if the file has lost its name."""
        for process in self.members():
            with suppress(OSError):
                yield from list(Path(f"/proc/{process.pid}/fd").iterdir())

    def kill(self) -> None:
        """At once. They are frozen first, since processes can multiply faster than they are killed."""
        frozen: set[psutil.Process] = set()
        for _ in range(MOST_FREEZING_ROUNDS):
            if not (running := set(self.members()) - frozen):
                break
            _send(running, signal.SIGSTOP)
            frozen |= running
        _send(frozen, signal.SIGKILL)


def _send(processes: set[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)
