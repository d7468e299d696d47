"""OpenCode's stream leaves out its subagents, and the commands that still run, but its database has them."""

import os
import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from plans.agents.fields import Fields
from plans.agents.journal import MOST_CALLS
from plans.agents.turns import Usage, Workspace
from tendril.core.plain_files import open_plain

DATABASE = ".local/share/opencode/opencode.db"
PARTS = ("", "-wal")
REPLIES = f"SELECT id, data FROM message WHERE json_extract(data, '$.role') = 'assistant' LIMIT {MOST_CALLS}"
RUNNING_COMMAND = """
    SELECT 1 FROM part WHERE time_created >= ?
    AND json_extract(data, '$.tool') = 'bash' AND json_extract(data, '$.state.status') = 'running' LIMIT 1
"""
# The agent can write the database too, so only a copy is opened, and each look is bounded.
LARGEST_FILE = 256 * 1024 * 1024
LARGEST_VALUE = 16 * 1024 * 1024
MOST_SECONDS = 2

Row = TypeVar("Row")


def usage_of(step: Fields) -> Usage:
    tokens, cache = step["tokens"], step["tokens"]["cache"]
    cost = step["cost"].amount or None  # it says 0 for a model whose price it does not know
    usage = Usage(tokens["input"].count, tokens["output"].count, cache["read"].count, cache["write"].count)
    model = step["modelID"].text and f"{step['providerID'].text}/{step['modelID'].text}"
    return usage + Usage(output_tokens=tokens["reasoning"].count, cost_usd=cost, model=model or None)


class Database:
    def __init__(self, workspace: Workspace) -> None:
        self.path = workspace.scratch / "home" / DATABASE
        self.seen: set[int] = set()
        self.began = time.time()
        self.new_usage()  # what is there already belongs to earlier turns

    def new_usage(self) -> Usage:
        total = Usage()
        for reply, usage in self.replies():
            if usage.tokens and reply not in self.seen:
                self.seen.add(reply)
                total += usage
        return total

    def replies(self) -> list[tuple[int, Usage]]:
        return self.query(REPLIES, lambda reply, data: (hash(reply), usage_of(Fields.parse(data))))

    def runs_a_command(self) -> bool:
        """One of this turn's: a turn that was killed leaves its own marked as running."""
        return any(self.query(RUNNING_COMMAND, bool, 1000 * self.began))

    def query(self, sql: str, read_row: Callable[..., Row], *values: object) -> list[Row]:
        with suppress(OSError, sqlite3.Error), tempfile.TemporaryDirectory() as folder:
            for part in PARTS:
                copy_file(Path(f"{self.path}{part}"), Path(folder, f"copy{part}"))
            deadline = time.monotonic() + MOST_SECONDS
            with closing(sqlite3.connect(Path(folder, "copy"))) as database:
                database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, LARGEST_VALUE)
                database.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
                return [read_row(*row) for row in database.execute(sql, values)]
        return []


def copy_file(source: Path, target: Path) -> None:
    with suppress(FileNotFoundError), open_plain(source) as file:
        if (size := os.fstat(file.fileno()).st_size) <= LARGEST_FILE:
            target.write_bytes(file.read(size))
