"""`tendril export` and `tendril import`. Both stream, so their memory does not grow with the file."""

import os
from collections.abc import Iterator
from typing import Annotated, BinaryIO

import typer

from tendril import plain
from tendril.cli import output, tasks
from tendril.cli.common import AsJson, api

CHUNK_BYTES = 2**18


def export_tasks() -> None:
    """Write all tasks to the standard output as JSON Lines, oldest first."""
    with api().stream("GET", "/api/v1/tasks/export") as reply:
        for text in reply.iter_text():
            typer.echo(plain.spelt_out(text).encode(), nl=False)  # the same JSON, and safe on a terminal


def import_tasks(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="A file of tasks; - reads the standard input.")],
    as_json: AsJson = False,
) -> None:
    """Add the tasks of an export, a JSON array or a saved Shipwright list: all or none, and safe to repeat."""
    from rich import progress

    api().get("/tokens")  # a token that is refused, or throttled, is better met before the upload than in it
    columns = (progress.TextColumn("{task.description}"), progress.BarColumn(), progress.TimeElapsedColumn())
    shown = output.stderr.is_interactive
    with progress.Progress(*columns, console=output.stderr, transient=True, disable=not shown) as bars:
        bar = bars.add_task("Sending", total=os.fstat(file.fileno()).st_size or None)

        def chunks(source: BinaryIO) -> Iterator[bytes]:
            sent = 0
            while chunk := source.read(CHUNK_BYTES):
                yield chunk
                sent += len(chunk)
                bars.update(bar, completed=sent)
            bars.remove_task(bar)
            bars.add_task("Checking and storing", total=None)
            if not shown:
                output.note(f"Sent {plain.counted(sent, 'byte')}. The server is checking and storing them.")

        reply = api().upload("/api/v1/tasks/import", chunks(file))
    output.result(reply, as_json, tasks.added(reply["inserted"], reply["skipped"]))
