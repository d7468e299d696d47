"""Moving all tasks out of a store and into one, in bounded memory."""

import codecs
import pickle
import re
import shutil
from collections.abc import Iterator
from itertools import count, islice
from tempfile import TemporaryFile
from typing import IO, Any

import orjson
from django.conf import settings

from tasks import bodies, creation, wire
from tasks.json_stream import JsonStream
from tasks.models import Task
from tasks.validation import read_time
from tendril.core import events
from tendril.core.db import sql, transactions
from tendril.core.errors import Invalid, TooLarge

MAX_IMPORT_BYTES = 2**30
MAX_IMPORT_ROWS = 250_000
BATCH = 1_000
LIST_REPLY = re.compile(rb'\{\s*"(tasks|total|limit|offset|scopeDegraded)"')
LOOKAHEAD_BYTES = 256  # enough to see an object's first key
FORMATS = "Send JSON Lines, a JSON array of tasks or a saved reply of GET /tasks, in UTF-8."

_oldest = sql.Query(Task.objects.oldest_first())
_after = sql.Query(
    Task.objects.oldest_first()
    .filter(created_at__gte=sql.Param("created_at"))
    .exclude(created_at=sql.Param("created_at"), position__lte=sql.Param("position"))
)


def export_tasks() -> Iterator[bytes]:
    """Every task as JSON Lines, oldest first. No cursor stays open meanwhile, so a slow reader holds nothing up."""
    batch = _oldest.all(BATCH)
    while batch:
        yield b"".join(orjson.dumps(wire.task(task), option=orjson.OPT_APPEND_NEWLINE) for task in batch)
        batch = _after.all(BATCH, created_at=batch[-1].created_at, position=batch[-1].position)


def import_tasks(source: IO[bytes], actor: str) -> tuple[int, int]:
    """Add every task of a file or none. Return how many were added, and how many skipped because they exist."""
    # The upload and the checks are over before the transaction starts, since other writers wait for that.
    with TemporaryFile(dir=settings.TENDRIL_HOME) as upload, TemporaryFile(dir=settings.TENDRIL_HOME) as checked:
        shutil.copyfileobj(source, upload)
        rows = _checked_rows(upload)
        while batch := list(islice(rows, BATCH)):
            pickle.dump(batch, checked)
        pickle.dump([], checked)
        checked.seek(0)
        return _insert(iter(lambda: pickle.load(checked), []), actor)


@transactions.writes
def _insert(batches: Iterator[list[dict[str, Any]]], actor: str) -> tuple[int, int]:
    inserted = skipped = 0
    for batch in batches:
        new, existing = creation.insert_missing([creation.unsaved(fields) for fields in batch])
        inserted, skipped = inserted + len(new), skipped + len(existing)
    events.record("tasks", "all", "imported", actor, inserted=inserted, skipped=skipped)
    return inserted, skipped


def _checked_rows(upload: IO[bytes]) -> Iterator[dict[str, Any]]:
    pages = _Pages()
    rows = _rows(_opened(upload), pages)
    for number in count(1):
        try:
            row = next(rows)
        except StopIteration:
            pages.require_all()
            return
        except (Invalid, TooLarge) as error:
            raise type(error)(error.code, f"Row {number}: {error.detail}", error.hint or FORMATS) from None
        if number > MAX_IMPORT_ROWS:
            raise Invalid("TOO_MANY_ROWS", f"An import holds at most {MAX_IMPORT_ROWS:,} rows.", "Split the file.")
        with creation.naming(f"Row {number}", row):
            fields = bodies.task_fields(bodies.ImportedTask, row)
        yield fields | {name: read_time(fields[name]) for name in ("created_at", "updated_at") if name in fields}


def _opened(upload: IO[bytes]) -> JsonStream:
    upload.seek(0)
    head = upload.read(len(codecs.BOM_UTF8))
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise Invalid("INVALID_ENCODING", "The file is in UTF-16.", "Save it as UTF-8.")
    if head != codecs.BOM_UTF8:
        upload.seek(0)
    return JsonStream(upload)


def _rows(stream: JsonStream, pages: "_Pages") -> Iterator[Any]:
    while ahead := stream.peek(LOOKAHEAD_BYTES):
        if ahead.startswith(b"["):
            yield from stream.array_values()
        elif LIST_REPLY.match(ahead):
            yield from pages.rows(stream)
        else:
            yield stream.value()


class _Pages:
    """Saved replies of GET /tasks. Saving only the first is an easy mistake, and would lose tasks without a word."""

    def __init__(self) -> None:
        self._seen = False
        self._rows = 0
        self._total: int | None = None

    def rows(self, stream: JsonStream) -> Iterator[Any]:
        self._seen = True
        for key in stream.object_keys():
            if key == "tasks" and stream.peek() == b"[":
                for row in stream.array_values():
                    self._rows += 1
                    yield row
                continue
            value = stream.value()
            if key == "total" and self._total is None and isinstance(value, int):
                self._total = value

    def require_all(self) -> None:
        if self._seen and (self._total is None or self._rows < self._total):
            total = "an unknown total of" if self._total is None else self._total
            detail = f"The saved reply holds {self._rows} of {total} tasks."
            raise Invalid("INCOMPLETE_LIST", detail, "Save it with a larger limit, or send only its `tasks` array.")
