"""Running usage for CLIs whose stream tells it only at the end, but which note each model call in their HOME."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from plans.agents.fields import Fields
from plans.agents.turns import Usage, Workspace
from tendril.core.plain_files import open_plain

# The agent can write these files too, so each look at them is bounded.
MOST_FILES = 500
MOST_BYTES = 64 * 1024 * 1024
LONGEST_LINE = 1024 * 1024
MOST_CALLS = 100_000


class Journal:
    """Follows JSON Lines files. `read_call` gives a record's model call, as its id (empty if none) and usage."""

    def __init__(self, workspace: Workspace, pattern: str, read_call: Callable[[Fields], tuple[str, Usage]]) -> None:
        self.home, self.pattern, self.read_call = workspace.scratch / "home", pattern, read_call
        self.offsets: dict[Path, int] = {}
        self.seen: set[int] = set()
        self.new_usage()  # what is there already belongs to earlier turns

    def new_usage(self) -> Usage:
        total = Usage()
        for line in self.new_lines():
            call, usage = self.read_call(Fields.parse(line))
            if call and usage.tokens and hash(call) not in self.seen and len(self.seen) < MOST_CALLS:
                self.seen.add(hash(call))
                total += usage
            elif not usage.tokens:
                total += Usage(model=usage.model)  # Codex names it in a record of its own
        return total

    def new_lines(self) -> Iterator[bytes]:
        allowance = MOST_BYTES
        with suppress(OSError):
            for path in islice(self.home.glob(self.pattern), MOST_FILES):
                for line in self.lines_added_to(path):
                    yield line
                    # A short line costs more than its bytes.
                    if (allowance := allowance - len(line) - 1000) < 0:
                        return

    def lines_added_to(self, path: Path) -> Iterator[bytes]:
        with suppress(OSError), open_plain(path) as file:
            offset = self.offsets.get(path, 0)
            file.seek(offset if offset <= os.fstat(file.fileno()).st_size else 0)
            # A line without its end is still being written.
            while (line := file.readline(LONGEST_LINE)).endswith(b"\n") or len(line) == LONGEST_LINE:
                self.offsets[path] = file.tell()
                yield line
