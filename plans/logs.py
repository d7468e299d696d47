"""A plan's log: written in batches within a fixed size, and read by cursor."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

from django.db.models import QuerySet, Subquery, Sum

from plans.models import LogLine, Plan, Run
from tendril.core.db.leases import Lease
from tendril.core.db.sql import Param, Query
from tendril.core.masking import mask
from tendril.core.network.hosts import Grant, Refusal, observed_by

KB, MB = 1000, 1000_000
START_BYTES = 15 * MB  # kept from the start of a run,
END_BYTES = 2 * MB  # and from its end; so a run stores under 20 MB
LINE_CHARS = 16 * KB
TAIL_BYTES = 64 * KB
PAGE_BYTES = 500 * KB
PAGE_LINES = 500
WRITTEN_ROWS, WRITTEN_BYTES = 150, 500 * KB  # in one transaction
FLOOD_LINES = 200  # between two flushes
MOST_REFUSALS = 10
CUT = "The log is at its size limit. From here on only its end is kept."


@dataclass(frozen=True, slots=True)
class Entry:
    kind: str
    text: str
    size: int


class RunLog:
    """Any thread may write; `flush` stores what has gathered."""

    def __init__(self, lease: Lease[Run]) -> None:
        self._lease = lease
        self._lock, self._flushing = threading.Lock(), threading.Lock()
        self._start: list[Entry] = []
        self._end: deque[Entry] = deque()
        self._end_size = 0
        self._unstored: list[Entry] = []  # rows that a flush has taken on
        stored = lease.row.log
        self._cut_marks = stored.filter(size=0)  # no other row is without a size
        self._is_cut = self._cut_marks.exists()
        self._room = 0 if self._is_cut else START_BYTES - (stored.aggregate(total=Sum("size"))["total"] or 0)

    def say(self, text: str) -> None:
        self.write("tendril", text)

    def output(self, text: str) -> None:
        self.write("output", text)

    def network(self, news: Grant | Refusal) -> None:
        self.write("refusal" if isinstance(news, Refusal) else "notice", mask(str(news)))

    def write(self, kind: str, text: str) -> None:
        text = text.replace("\0", "").removesuffix("\n")
        with self._lock:
            for start in range(0, len(text) or 1, LINE_CHARS):
                encoded = text[start : start + LINE_CHARS].encode(errors="replace")
                self._keep(Entry(kind, encoded.decode(), len(encoded) + 1))

    def flush(self) -> None:
        with self._flushing:
            self._store_rows()  # those that an outage has left. While that lasts, newer lines stay within the limits
            with self._lock:
                entries, end = self._start, self._end
                self._start, self._end, self._end_size = [], deque(), 0
            if end and not self._is_cut:
                entries.append(Entry("tendril", CUT, 0))
                self._is_cut = True
            self._unstored = _joined([*entries, *end])
            self._store_rows()

    def _keep(self, entry: Entry) -> None:
        if self._room > 0:
            self._room -= entry.size
            self._start.append(entry)
            return
        self._end.append(entry)
        self._end_size += entry.size
        while self._end_size > END_BYTES:
            self._end_size -= self._end.popleft().size

    def _store_rows(self) -> None:
        """A part at a time, with rests as long as the writes, since each holds SQLite's one write lock."""
        run = self._lease.row
        while self._unstored:
            count = _how_many_fill([entry.size for entry in self._unstored[:WRITTEN_ROWS]], WRITTEN_BYTES)
            rows = [
                LogLine(plan_id=run.plan_id, run=run, kind=entry.kind, text=entry.text, size=entry.size)
                for entry in self._unstored[:count]
            ]
            with self._lease.guard():
                began = time.monotonic()
                LogLine.objects.bulk_create(rows)
            del self._unstored[:count]
            if self._unstored:
                time.sleep(time.monotonic() - began)
            elif self._is_cut:
                self._drop_middle()

    def _drop_middle(self) -> None:
        after_cut, size = self._lease.row.log.filter(pk__gt=self._cut_at), 0
        for pk, line_size in after_cut.order_by("-id").values_list("id", "size"):
            size += line_size
            if size > END_BYTES:
                with self._lease.guard():
                    after_cut.filter(pk__lte=pk).delete()
                return

    @cached_property
    def _cut_at(self) -> int:
        return self._cut_marks.values_list("id", flat=True)[0]


def _joined(entries: list[Entry]) -> list[Entry]:
    """Join lines of plain output, so that a chatty process costs few rows. In a flood, all that it prints is that."""
    plain = ("output", "text", "notice") if len(entries) > FLOOD_LINES else ("output",)
    rows: list[Entry] = []
    for kind, same_kind in groupby(entries, lambda entry: entry.kind):
        texts: list[str] = []
        size = 0
        for entry in same_kind:
            if texts and (kind not in plain or size + entry.size > LINE_CHARS):
                rows.append(Entry(kind, "\n".join(texts), size))
                texts, size = [], 0
            texts.append(entry.text)
            size += entry.size
        rows.append(Entry(kind, "\n".join(texts), size))
    return rows


class _Reader:
    """Every watcher of a run asks several times a second, so its statements are built once."""

    def __init__(self, lines: QuerySet[LogLine]) -> None:
        self._lines, self._sizes = Query(lines), Query(lines.values_list("size"))

    def read(self, most: int, room: int, **values: Any) -> tuple[list[LogLine], bool]:
        """Just enough lines to fill `room` bytes, and whether there are more."""
        sizes = [size for (size,) in self._sizes.all(most + 1, **values)]
        count = _how_many_fill(sizes[:most], room)
        return self._lines.all(count, **values) if count else [], count < len(sizes)


_ONWARDS = _Reader(LogLine.objects.filter(plan=Param("plan"), pk__gt=Param("after")))
_BACKWARDS = _Reader(LogLine.objects.filter(plan=Param("plan")).order_by("-id"))


def page(plan: Plan, after: int = 0) -> tuple[list[LogLine], bool]:
    """The lines that follow the id `after`, and whether there are more."""
    return _ONWARDS.read(PAGE_LINES, PAGE_BYTES, plan=plan.pk, after=after)


def last_lines(plan: Plan, size: int = TAIL_BYTES) -> list[LogLine]:
    """Just enough of the newest lines to fill `size` bytes, oldest first."""
    return _BACKWARDS.read(size // 8, size, plan=plan.pk)[0][::-1]


@contextmanager
def keeping_refusals(plans: Sequence[Plan]) -> Iterator[None]:
    """For gates that belong to no run, as in the merge queue. The lines are added to each plan's last run."""
    heard: list[Grant | Refusal] = []
    try:
        with observed_by(heard.append):
            yield
    finally:
        texts = [mask(str(news)) for news in heard if isinstance(news, Refusal)][:MOST_REFUSALS]
        for plan in plans if texts else ():
            if run := Run.objects.filter(plan=plan).order_by("pk").last():
                known = set(run.log.filter(kind="refusal").values_list("text", flat=True))
                LogLine.objects.bulk_create(
                    LogLine(plan=plan, run=run, kind="refusal", text=text, size=len(text.encode()) + 1)
                    for text in texts
                    if text not in known
                )


def refusals(plan: Plan) -> list[str]:
    """The connections that the sandbox refused in the plan's last run."""
    last_run = Subquery(plan.log.order_by("-id").values("run")[:1])
    return list(plan.log.filter(run=last_run, kind="refusal").values_list("text", flat=True)[:MOST_REFUSALS])


def tail(plan: Plan) -> str:
    text = "".join(f"{line.text}\n" for line in last_lines(plan))
    return text.encode()[-TAIL_BYTES:].decode(errors="ignore")


def _how_many_fill(sizes: list[int], room: int) -> int:
    for count, size in enumerate(sizes, start=1):
        room -= size
        if room <= 0:
            return count
    return len(sizes)
