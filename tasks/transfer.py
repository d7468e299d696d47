"""Moving all tasks out of a store and into one, in bounded memory."""

import codecs
import json
import pickle
import shutil
from collections.abc import Iterator
from itertools import count, islice
from tempfile import TemporaryFile
from typing import IO, Any

import ijson
import orjson
from django.conf import settings

from tasks import bodies, creation, wire
from tasks.models import Task
from tasks.validation import read_time
from tendril.core import commits, events, sql
from tendril.core.errors import Invalid

MAX_IMPORT_BYTES = 2**30
MAX_IMPORT_ROWS = 250_000
BATCH = 1_000
LIST_REPLY_KEYS = ("tasks", "total", "limit", "offset", "scopeDegraded")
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


@commits.writes
def _insert(batches: Iterator[list[dict[str, Any]]], actor: str) -> tuple[int, int]:
    inserted = skipped = 0
    for batch in batches:
        new, existing = creation.insert_missing([creation.unsaved(fields) for fields in batch])
        inserted, skipped = inserted + len(new), skipped + len(existing)
    events.record("tasks", "all", "imported", actor, inserted=inserted, skipped=skipped)
    return inserted, skipped


def _checked_rows(upload: IO[bytes]) -> Iterator[dict[str, Any]]:
    rows = _rows(upload)
    for number in count(1):
        try:
            # The parser's own floats come with a lower limit on integers. This reads numbers as the API does.
            row = orjson.loads(json.dumps(next(rows), default=float))
        except StopIteration:
            return
        except (ijson.JSONError, ValueError, ArithmeticError, RecursionError) as error:
            raise Invalid("INVALID_JSON", f"Row {number}: this is not valid JSON ({_cause(error)}).", FORMATS) from None
        if number > MAX_IMPORT_ROWS:
            raise Invalid("TOO_MANY_ROWS", f"An import holds at most {MAX_IMPORT_ROWS:,} rows.", "Split the file.")
        with creation.naming(f"Row {number}", row):
            fields = bodies.task_fields(bodies.ImportedTask, row)
        yield fields | {name: read_time(fields[name]) for name in ("created_at", "updated_at") if name in fields}


def _rows(upload: IO[bytes]) -> Iterator[Any]:
    upload.seek(0)
    head = upload.read(2**16)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise Invalid("INVALID_ENCODING", "The file is in UTF-16.", "Save it as UTF-8.")
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    if not head[start:].strip() and not upload.read(1):
        return  # the export of an empty store
    upload.seek(start)
    (first, _), *rest = islice(ijson.basic_parse(upload, buf_size=1, multiple_values=True), 2)
    is_list_reply = first == "start_map" and rest[0][1] in LIST_REPLY_KEYS

    def read(place: str) -> Iterator[Any]:
        upload.seek(start)
        return ijson.items(upload, place, multiple_values=True)

    if not is_list_reply:
        yield from read("item" if first == "start_array" else "")
        return
    rows = 0
    for row in read("tasks.item"):
        rows += 1
        yield row
    # Saving only the first page is an easy mistake, and would lose the other tasks without a word.
    totals = [total for total in read("total") if isinstance(total, int)]
    if not totals or rows < totals[0]:
        detail = f"The saved reply holds {rows} of {totals[0] if totals else 'an unknown total of'} tasks."
        raise Invalid("INCOMPLETE_LIST", detail, "Save it with a larger limit, or send only its `tasks` array.")


def _cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it is nested too deep"
    if isinstance(error, ArithmeticError | orjson.JSONDecodeError):
        return "a number or a character is out of range"
    message = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
    return message.partition("\n")[0].rstrip(".")
