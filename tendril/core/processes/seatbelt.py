"""The sandbox on macOS: a profile for `sandbox-exec`."""

import json
import os

from tendril.core.processes.rules import Level, Rules

PROGRAM = "/usr/bin/sandbox-exec"
CLAUSES = {
    Level.HIDDEN: ("deny file-read-data file-write*",),
    Level.READ: ("allow file-read-data", "deny file-write*"),
    Level.WRITE: ("allow file-read-data file-write*",),
}


def problem() -> str | None:
    return None if os.access(PROGRAM, os.X_OK) else f"{PROGRAM} is missing."


def profile(rules: Rules) -> str:
    lines = ["(version 1)", "(allow default)", "(deny signal)", "(allow signal (target same-sandbox))"]
    # The last rule that matches wins, so longer paths come later.
    for path in sorted(rules, key=lambda path: path.parts):
        quoted = json.dumps(str(path), ensure_ascii=False)
        lines += [f"({clause} (subpath {quoted}))" for clause in CLAUSES[rules[path]]]
    lines.append('(allow file-read-data file-write* (subpath "/dev/fd") (regex #"^/dev/(ttys[0-9]+|dtracehelper)$"))')
    return "\n".join(lines)
