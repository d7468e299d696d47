"""The sandbox on Linux. The worker works out a ruleset, and the launcher fills it and applies it to the command."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from py_landlock import AccessFs as Fs
from py_landlock import LandlockError, RulesetAttr, Scope, create_ruleset, get_abi_version

from tendril.core.processes.rules import Level, Rules

Allowed = tuple[bytes, int, int]  # a path, with its rights if it is a folder and if it is a file

CONNECT = 1 << 16  # to a Unix socket by its path: LANDLOCK_ACCESS_FS_RESOLVE_UNIX, newer than the library
SINCE_ABI: dict[int, int] = {Fs.REFER: 2, Fs.TRUNCATE: 3, Fs.IOCTL_DEV: 5, CONNECT: 9}
SCOPES_SINCE_ABI = 6
FILE_RIGHTS = int(Fs.EXECUTE | Fs.READ_FILE | Fs.WRITE_FILE | Fs.TRUNCATE | Fs.IOCTL_DEV) | CONNECT
READ_RIGHTS = int(Fs.EXECUTE | Fs.READ_FILE | Fs.READ_DIR) | CONNECT
TOO_OLD = (
    "This kernel's Landlock lets no file be moved between folders, so `git mv`, cargo and uv would fail. "
    "On Ubuntu 22.04, linux-generic-hwe-22.04 has a newer one."
)


def problem() -> str | None:
    try:
        abi = get_abi_version()
    except LandlockError as error:
        return f"Landlock cannot be used here: {error}."
    return TOO_OLD if abi < SINCE_ABI[Fs.REFER] else None


@contextmanager
def ruleset() -> Iterator[int]:
    """One that allows nothing yet."""
    scopes = Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET if get_abi_version() >= SCOPES_SINCE_ABI else 0
    descriptor = create_ruleset(RulesetAttr(handled_access_fs=all_rights(), scoped=scopes))
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def allowed(rules: Rules, tracked: Iterable[str]) -> list[Allowed]:
    """For the launcher, which adds them to the ruleset. Hundreds of system calls would slow every thread here."""
    every_right = all_rights()
    wanted = [("/", int(Fs.READ_DIR))]
    for level, rights in ((Level.READ, READ_RIGHTS), (Level.WRITE, every_right)):
        wanted += [(path, rights) for path in _covering(level, rules)]
    wanted += [(path.removesuffix("/"), READ_RIGHTS) for path in tracked]
    return [(os.fsencode(path), rights & every_right, rights & every_right & FILE_RIGHTS) for path, rights in wanted]


def all_rights() -> int:
    abi = get_abi_version()
    return sum(right for right in (*Fs, CONNECT) if abi >= SINCE_ABI.get(right, 1))


def _covering(level: Level, rules: Rules) -> Iterator[str]:
    """Cover what has at least this level. Landlock only allows, so a stricter rule takes each of its siblings."""
    # As text, which is many times quicker. The root is "".
    is_allowed = {str(path).rstrip("/"): rule >= level for path, rule in rules.items()}
    on_the_way = {folder for path in is_allowed if not is_allowed[path] for folder in _folders_above(path)}
    for path in on_the_way.union(is_allowed):
        if not next(is_allowed[place] for place in (path, *_folders_above(path)) if place in is_allowed):
            continue
        if path not in on_the_way:
            yield path or "/"
            continue
        with suppress(OSError), os.scandir(path or "/") as entries:
            yield from (
                entry.path for entry in entries if entry.path not in on_the_way and entry.path not in is_allowed
            )


def _folders_above(path: str) -> Iterator[str]:
    while path:
        path = path.rpartition("/")[0]
        yield path
