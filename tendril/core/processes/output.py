"""Turns any amount of any bytes into bounded, masked text."""

import time
from collections import deque
from collections.abc import Callable, Sequence

from tendril.core.masking import Masker

KIB, MIB = 1024, 1024 * 1024
KEPT_START, KEPT_END = 256 * KIB, 768 * KIB
LONGEST_LINE = 4 * MIB  # an agent's event is one line of JSON, and may hold a whole file

# A listener hears every line up to these totals. After that it hears the latest lines, once a second.
FLOOD_LINES, FLOOD_BYTES = 100_000, 32 * MIB
LINES_PER_SECOND, BYTES_PER_SECOND = 2000, MIB

OnLine = Callable[[str, str], object]


def _decode(data: bytes | bytearray) -> str:
    return data.replace(b"\0", b"").decode(errors="replace")


class GrowingMasker(Masker):
    """Learns further secrets while a command runs, as when a login is refreshed."""

    def __init__(self, secrets: Sequence[str]) -> None:
        super().__init__(secrets)
        self.secrets = tuple(secrets)

    def learn(self, secrets: Sequence[str]) -> None:
        if not set(secrets).issubset(self.secrets):
            self.secrets = tuple(dict.fromkeys((*self.secrets, *secrets)))
            super().__init__(self.secrets)


class Transcript:
    """The start and the end of what both streams said."""

    def __init__(self, mask: Masker) -> None:
        self._mask = mask
        self._start, self._end = bytearray(), bytearray()
        self._size = 0

    def add(self, data: bytes) -> None:
        self._size += len(data)
        room = KEPT_START - len(self._start)
        self._start += data[:room]
        self._end += data[max(room, len(data) - KEPT_END) :]
        del self._end[:-KEPT_END]

    def text(self) -> str:
        left_out = self._size - len(self._start) - len(self._end)
        if not left_out:
            return self._mask(_decode(self._start + self._end))
        start, end = self._mask.before_cut(_decode(self._start)), self._mask.after_cut(_decode(self._end))
        return f"{start}\n[tendril] About {left_out:,} bytes of output are left out here.\n{end}"


class Listener:
    """Hands one stream's lines to `on_line`, and thins out a flood, which would take minutes line by line."""

    def __init__(self, name: str, on_line: OnLine, mask: Masker) -> None:
        self._name, self._on_line, self._mask = name, on_line, mask
        self._lines = self._bytes = self._held_bytes = 0
        self._held: deque[bytes] = deque()
        self._skipped = False
        self._next_delivery = 0.0

    def add(self, lines: bytes) -> None:
        if self._lines < FLOOD_LINES and self._bytes < FLOOD_BYTES:
            self._lines += lines.count(b"\n")
            self._bytes += len(lines)
            self._deliver(lines)
            return
        self._held.append(lines)
        self._held_bytes += len(lines)
        while self._held_bytes - len(self._held[0]) >= BYTES_PER_SECOND:
            self._held_bytes -= len(self._held.popleft())
            self._skipped = True

    def catch_up(self, *, last: bool = False) -> None:
        if not self._held or (not last and time.monotonic() < self._next_delivery):
            return
        lines = b"".join(self._held).removesuffix(b"\n").rsplit(b"\n", LINES_PER_SECOND)
        if self._skipped or len(lines) > LINES_PER_SECOND:
            self._on_line("stderr", f"[tendril] Some lines of {self._name} are left out here: there are too many.")
        self._held.clear()
        self._held_bytes, self._skipped = 0, False
        self._deliver(b"\n".join(lines[-LINES_PER_SECOND:]) + b"\n")
        self._next_delivery = time.monotonic() + 1

    def add_cut(self, start_of_line: bytes) -> None:
        self.add(f"{self._mask.before_cut(_decode(start_of_line))} [line cut]\n".encode())

    def _deliver(self, lines: bytes) -> None:
        for line in self._mask(_decode(lines)).removesuffix("\n").split("\n"):
            self._on_line(self._name, line.removesuffix("\r"))


class Stream:
    """Passes on whole lines only, so that neither a read nor the other stream splits a secret."""

    def __init__(self, transcript: Transcript, listener: Listener | None) -> None:
        self._transcript, self.listener = transcript, listener
        self._unfinished = bytearray()
        self._cut = False

    def add(self, data: bytes) -> None:
        lines, newline, rest = data.rpartition(b"\n")
        if newline:
            self._pass_on(b"".join((self._unfinished, lines, newline)))
            self._unfinished.clear()
        self._unfinished += rest
        if len(self._unfinished) > LONGEST_LINE:
            if self.listener and not self._cut:
                self.listener.add_cut(bytes(self._unfinished[:LONGEST_LINE]))
            self._cut = True
            # What stays behind later pushes this seam out of the transcript.
            self._transcript.add(bytes(self._unfinished[:-KEPT_END]))
            del self._unfinished[:-KEPT_END]

    def close(self) -> None:
        if self._unfinished:
            self._pass_on(bytes(self._unfinished))
        if self.listener:
            self.listener.catch_up(last=True)

    def _pass_on(self, lines: bytes) -> None:
        self._transcript.add(lines)
        if self._cut:
            lines, self._cut = lines.partition(b"\n")[2], False
        if self.listener and lines:
            self.listener.add(lines)
