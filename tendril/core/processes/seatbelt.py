"""The sandbox on macOS: a profile for `sandbox-exec`."""

import json
import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tendril.core.network.hosts import LOCALHOST, WEB_PORTS, Allowed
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


def fenced(argv: Sequence[str], allowed: Allowed, proxy_port: int | None) -> list[str]:
    """Add the network's rules to a command that starts with its profile."""
    program, option, rules, *command = argv
    listing = subprocess.run(["/usr/sbin/netstat", "-an", "-p", "tcp"], capture_output=True, text=True, check=True)
    return [program, option, f"{rules}\n{network_rules(allowed, proxy_port, listing.stdout)}", *command]


def network_rules(allowed: Allowed, proxy_port: int | None, netstat: str) -> str:
    """Seatbelt tells only localhost from the rest, and not whose server it is. So the ones there now are closed."""
    listening = {int(port) for port in re.findall(r"(?m)^tcp\S*\s+\d+\s+\d+\s+\S+\.(\d+)\s.*LISTEN", netstat)}
    closed = listening - allowed.ports_of(LOCALHOST) - {proxy_port}
    remote = {port for one in allowed.endpoints if one.host != LOCALHOST for port in one.ports} - set(WEB_PORTS)
    return "\n".join(
        [
            '(deny network-outbound (remote ip "*:*"))',
            *(f'(allow network-outbound (remote tcp "*:{port}"))' for port in sorted(remote)),
            '(allow network-outbound (remote ip "localhost:*"))',
            *(f'(deny network-outbound (remote tcp "localhost:{port}"))' for port in sorted(closed)),
        ]
    )


def _quoted(path: Path | str) -> str:
    return json.dumps(str(path), ensure_ascii=False)
