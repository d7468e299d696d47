"""Lends an agent CLI its login and settings.

The CLI works on copies in its private HOME. Only a refreshed login is written back, so an agent cannot leave a hook
or a setting for the user's own CLI to run outside the sandbox.
"""

import json
import os
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Self

from tendril.core import keychains
from tendril.core.masking import secrets_among, secrets_in
from tendril.core.processes import mcp_keys
from tendril.core.processes.command import Access, Command
from tendril.core.processes.guarded import GuardedFolder
from tendril.core.processes.user_files import locate

LOGIN_FILES = {".credentials.json", "auth.json", "oauth_creds.json", "mcp-auth.json"}
HISTORY_SUFFIXES = (".jsonl", ".log", ".lock", ".db", ".sqlite", "-wal", "-shm")
BACKUP = re.compile(r"\.(jsonc?|toml)[.~_-][^/]*$")  # such as settings.json.orig, with the keys of the original
# The user's extensions, and the CLI itself where it is installed here. Other folders hold the user's conversations.
READ_ONLY_FOLDERS = {"agent", "agents", "command", "commands", "extensions", "hooks", "plugin", "plugins", "prompts"}
READ_ONLY_FOLDERS |= {"rules", "skills", "bin", "local", "packages", "scripts", "skill", "tool", "tools", "policies"}
READ_ONLY_FOLDERS |= {"instructions", "installed-plugins", "output-styles", "workflows"}
# Hooks name their scripts, and instructions their imports, by a path in the user's HOME.
NAMING_FILES = (
    "settings.json",
    "hooks.json",
    "config.toml",
    "mcp-config.json",
    "opencode.json",
    "opencode.jsonc",
    ".md",
)
SCRIPT_SUFFIXES = (".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".md")
KEYCHAINS = "Library/Keychains"  # on macOS a login may be kept there, and is looked up through HOME
LARGEST_SETTINGS = 256 * 1024
SYNC_SECONDS = 1


@dataclass(frozen=True)
class LoginFile:
    path: Path

    def read(self) -> bytes:
        return self.path.read_bytes()

    def write(self, content: bytes) -> None:
        real = self.path.resolve()
        with tempfile.NamedTemporaryFile(dir=real.parent, delete=False) as draft:
            draft.write(content)
            draft.flush()
            os.fsync(draft.fileno())
        Path(draft.name).replace(real)


class Logins:
    def __init__(self, command: Command) -> None:
        self._home = GuardedFolder(command.home)
        self._links, self._servers = command.home_links, command.mcp_servers
        self._with_servers: list[str] = []  # settings that may hold their keys
        self._stores: dict[str, LoginFile | keychains.Item] = {}
        self._agreed: dict[str, bytes] = {}  # each login as it was when both copies were last the same
        self._next_sync = 0.0
        self.access = Access()
        self.secrets: list[str] = []

    def __enter__(self) -> Self:
        for name in _entries(self._links):
            self._lend(name)
            self.secrets += _secrets_of(name)
        for name in _entries(self._links):
            for script in _scripts_named_in(name):
                self._lend_script(script)
        for name, item in keychains.items_for(list(map(_within_home, self._links))).items():
            with suppress(OSError):
                self._lend_login(name, item)
        if self._links and locate(KEYCHAINS).exists():
            self._home.link(KEYCHAINS, locate(KEYCHAINS))
        return self

    def __exit__(self, *_: object) -> None:
        for name in self._agreed:
            self._sync(name)
        for name in (*self._agreed, *self._with_servers):
            self._home.remove(name)  # `setup` or another agent may get this HOME next

    def keep_in_step(self) -> None:
        """A refresh token works once, so the user and other running agents need the new one soon."""
        if time.monotonic() >= self._next_sync:
            self._next_sync = time.monotonic() + SYNC_SECONDS
            for name in self._agreed:
                self._sync(name)

    def _lend(self, name: str) -> None:
        real = locate(name)
        with suppress(OSError):
            if real.is_dir() and real.name in READ_ONLY_FOLDERS:
                self.access |= Access(readable=(real,))
                self._home.link_each(name, real)
            elif real.is_file() and real.name in LOGIN_FILES:
                self._lend_login(name, LoginFile(real))
            elif real.is_file() and not name.endswith(HISTORY_SUFFIXES) and not BACKUP.search(name):
                self._lend_settings(name, real)

    def _lend_settings(self, name: str, real: Path) -> None:
        copy, status, content = self._home.root / name, real.stat(), real.read_bytes()
        if mcp_keys.may_be_in(name, content):
            self._with_servers.append(name)
        elif copy.exists() and copy.lstat().st_mtime >= status.st_mtime:
            return
        self._home.write(name, self._as_lent(name, content), 0o600 | status.st_mode & 0o100)

    def _as_lent(self, name: str, content: bytes) -> bytes:
        return mcp_keys.withhold(name, content, self._servers)

    def _lend_login(self, name: str, store: LoginFile | keychains.Item) -> None:
        self._agreed[name], self._stores[name] = store.read(), store
        self._home.write(name, self._as_lent(name, self._agreed[name]))
        self.secrets += _secrets_in_login(self._agreed[name])

    def _lend_script(self, name: str) -> None:
        """Outside the CLI's own folder it is only linked, so what the sandbox hides stays hidden."""
        if any(PurePath(name).is_relative_to(_within_home(link)) for link in self._links):
            self.access |= Access(readable=(locate(name),))
        if not os.path.lexists(self._home.root / name):
            self._home.link(name, locate(name))

    def _refreshed(self, name: str) -> bytes | None:
        ours = self._as_lent(name, self._home.read(name) or b"")
        return ours if _is_refresh(self._as_lent(name, self._agreed[name]), ours) else None

    def _sync(self, name: str) -> None:
        store, agreed = self._stores[name], self._agreed[name]
        with suppress(OSError):  # such as after the user logged out
            if (theirs := store.read()) != agreed:
                self._home.write(name, self._as_lent(name, theirs))
                self._agreed[name] = theirs
            elif ours := self._refreshed(name):
                whole = mcp_keys.put_back(name, ours, agreed, self._servers)
                store.write(whole)
                self._agreed[name] = whole
        if self._agreed[name] != agreed:
            self.secrets += _secrets_in_login(self._agreed[name])


def secrets_under(home_links: Sequence[str | Path]) -> list[str]:
    return [secret for name in _entries(home_links) for secret in _secrets_of(name)]


def _entries(home_links: Sequence[str | Path]) -> Iterator[str]:
    """Each link that is a file, and what each that is a folder holds."""
    for name in map(_within_home, home_links):
        real = locate(name)
        with suppress(OSError):
            is_opened = real.is_dir() and real.name not in READ_ONLY_FOLDERS
            yield from [f"{name}/{child.name}" for child in real.iterdir()] if is_opened else [name]


def _scripts_named_in(name: str) -> list[str]:
    """The scripts in HOME that a settings file names, with those beside them, which they may call."""
    home = rf"""(?:~|\$HOME|\$\{{HOME\}}|{re.escape(str(Path.home()))})(?:\\?["'])?"""
    found = []
    with suppress(OSError):
        text = locate(name).read_text(errors="replace") if name.endswith(NAMING_FILES) else ""
        for path in map(PurePath, set(re.findall(rf"{home}/([\w.@+-][\w.@+/-]*\w)", text))):
            if ".." not in path.parts and _is_script(real := locate(str(path))):
                found += [str(path.with_name(file.name)) for file in _script_family(real)]
    return found


def _script_family(script: Path) -> list[Path]:
    if script.parent == Path.home() or script.suffix == ".md":
        return [script]
    return list(filter(_is_script, script.parent.iterdir()))


def _is_script(path: Path) -> bool:
    is_program = not path.suffix and os.access(path, os.X_OK)
    return os.path.isfile(path) and (is_program or path.suffix in SCRIPT_SUFFIXES)  # noqa: PTH113


def _secrets_in_login(login: bytes) -> list[str]:
    return secrets_among(re.findall(r'"(\w+)"\s*:\s*"([^"\\]+)"', login.decode(errors="replace")))


def _secrets_of(name: str) -> list[str]:
    real = locate(name)
    with suppress(OSError):
        is_settings = not name.endswith(HISTORY_SUFFIXES) and real.stat().st_size < LARGEST_SETTINGS
        if is_settings or real.name in LOGIN_FILES:
            return secrets_in(real, named_only=True)
    return []


def _within_home(link: str | Path) -> str:
    path = PurePath(str(link).removeprefix("~/"))
    return str(path.relative_to(Path.home()) if path.is_absolute() else path)


def _is_refresh(before: bytes, after: bytes) -> bool:
    """Tell new tokens from a half-written file, a logout, or a further account or provider."""
    try:
        old, new = json.loads(before), json.loads(after)
    except (ValueError, RecursionError):
        return False
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return False
    return bool(new) and new != old and _accounts(old) == _accounts(new)


def _accounts(login: dict) -> dict:
    return {name: entry.get("type") for name, entry in login.items() if isinstance(entry, dict)}
