"""The logins that agent CLIs keep in the system's keychain, which a sandboxed command cannot reach or cannot write."""

import getpass
import hashlib
import os
import subprocess
import sys
from dataclasses import dataclass

MOST_SECONDS = 10  # a locked keychain asks for its password, and nobody may be there


def is_macos() -> bool:
    return sys.platform == "darwin"


def from_keyring(service: str, account: str) -> str:
    """A password in a Linux desktop's keyring. Libraries differ on what they call the account."""
    for attribute in ("username", "account"):
        if password := _output("secret-tool", "lookup", "service", service, attribute, account):
            return password.decode(errors="replace")
    return ""


@dataclass(frozen=True)
class Item:
    """A password in the macOS keychain."""

    service: str

    def read(self) -> bytes:
        if found := _output("security", "find-generic-password", "-a", getpass.getuser(), "-s", self.service, "-w"):
            return found
        raise FileNotFoundError(self.service)

    def write(self, content: bytes) -> None:
        # Through stdin, since anyone on the host can read a command line.
        order = f'add-generic-password -U -a "{getpass.getuser()}" -s "{self.service}" -X {content.hex()}\n'
        _output("security", "-i", stdin=order.encode())
        if self.read() != content:
            raise PermissionError(self.service)


def items_for(home_links: list[str]) -> dict[str, Item]:
    """By the file that the CLI uses instead when it cannot write to the keychain."""
    if not is_macos() or ".claude" not in home_links:
        return {}
    folder = os.environb.get(b"CLAUDE_CONFIG_DIR")
    suffix = f"-{hashlib.sha256(folder).hexdigest()[:8]}" if folder else ""
    return {".claude/.credentials.json": Item(f"Claude Code-credentials{suffix}")}


def _output(*argv: str, stdin: bytes = b"") -> bytes:
    try:
        done = subprocess.run(argv, input=stdin, capture_output=True, timeout=MOST_SECONDS)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return b""
    return done.stdout.strip() if done.returncode == 0 else b""
