"""The sandbox on macOS: a profile for `sandbox-exec`."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from tendril.core.processes.rules import Level, Rules

PROGRAM = "/usr/bin/sandbox-exec"
CLAUSES = {
    Level.HIDDEN: ("deny file-read-data file-write*",),
    Level.READ: ("allow file-read-data", "deny file-write*"),
    Level.WRITE: ("allow file-read-data file-write*",),
}


def problem() -> str | None:
    return None if os.access(PROGRAM, os.X_OK) else f"{PROGRAM} is missing."


def profile(rules: Rules, tracked: Sequence[str] = ()) -> str:
    lines = ["(version 1)", "(allow default)", "(deny signal)", "(allow signal (target same-sandbox))"]
    # The last rule that matches wins, so longer paths come later.
    for path in sorted(rules, key=lambda path: path.parts):
        lines += [f"({clause} (subpath {_quoted(path)}))" for clause in CLAUSES[rules[path]]]
    # To list a folder is to read it, and Python lists the one that it imports from.
    folders = {str(Path(path).parent) for path in tracked}
    for opened in sorted(folders.union(tracked)):
        kind = "subpath" if opened.endswith("/") else "literal"
        lines.append(f"(allow file-read-data ({kind} {_quoted(Path(opened))}))")
    lines.append('(allow file-read-data file-write* (subpath "/dev/fd") (regex #"^/dev/(ttys[0-9]+|dtracehelper)$"))')
    return "\n".join(lines)


def _quoted(path: Path | str) -> str:
    return json.dumps(str(path), ensure_ascii=False)
