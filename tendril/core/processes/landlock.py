"""The sandbox on Linux. The worker builds a ruleset, and the launcher applies it to the command."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from py_landlock import AccessFs as Fs
from py_landlock import LandlockError, PathBeneathAttr, RulesetAttr, Scope, add_rule, create_ruleset, get_abi_version
from py_landlock.landlock_sys import RulesetFd

from tendril.core.processes.rules import Level, Rules, level_of

CONNECT = 1 << 16  # to a Unix socket by its path: LANDLOCK_ACCESS_FS_RESOLVE_UNIX, newer than the library
SINCE_ABI: dict[int, int] = {Fs.REFER: 2, Fs.TRUNCATE: 3, Fs.IOCTL_DEV: 5, CONNECT: 9}
SCOPES_SINCE_ABI = 6
FILE_RIGHTS = int(Fs.EXECUTE | Fs.READ_FILE | Fs.WRITE_FILE | Fs.TRUNCATE | Fs.IOCTL_DEV) | CONNECT
READ_RIGHTS = int(Fs.EXECUTE | Fs.READ_FILE | Fs.READ_DIR) | CONNECT


def problem() -> str | None:
    try:
        get_abi_version()
    except LandlockError as error:
        return f"Landlock cannot be used here: {error}."
    return None


@contextmanager
def ruleset() -> Iterator[int]:
    """One that allows nothing yet."""
    scopes = Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET if get_abi_version() >= SCOPES_SINCE_ABI else 0
    descriptor = create_ruleset(RulesetAttr(handled_access_fs=_every_right(), scoped=scopes))
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def add_rules(descriptor: int, rules: Rules) -> None:
    every_right = _every_right()

    def allow(path: str, rights: int) -> None:
        with suppress(OSError):  # it has vanished, or is closed to this user anyway
            target = os.open(path, os.O_PATH | os.O_NOFOLLOW)
            try:
                mode = os.fstat(target).st_mode
                if not stat.S_ISLNK(mode):  # a link is judged by where it leads
                    rights &= every_right if stat.S_ISDIR(mode) else every_right & FILE_RIGHTS
                    add_rule(RulesetFd(descriptor), PathBeneathAttr(allowed_access=rights, parent_fd=target))
            finally:
                os.close(target)

    allow("/", int(Fs.READ_DIR))
    for path, level in rules.items():
        if level is not Level.HIDDEN:
            for part in _around_exceptions(path, rules):
                allow(part, every_right if level is Level.WRITE else READ_RIGHTS)


def _every_right() -> int:
    abi = get_abi_version()
    return sum(right for right in (*Fs, CONNECT) if abi >= SINCE_ABI.get(right, 1))


def _around_exceptions(root: Path, rules: Rules) -> Iterator[str]:
    """Cover `root` but for the stricter rules below it. Landlock only allows, so that takes each of their siblings."""
    prefix = str(root).rstrip("/") + "/"
    exceptions = [
        path
        for path, level in rules.items()
        if level < rules[root] and str(path).startswith(prefix) and level_of(path.parent, rules) >= rules[root]
    ]
    if not exceptions:
        yield str(root)
        return
    on_the_way = {str(folder) for path in exceptions for folder in path.parents if folder.is_relative_to(root)}
    left_out = on_the_way.union(map(str, exceptions))
    for folder in on_the_way:
        if level_of(Path(folder), rules) >= rules[root]:
            with suppress(OSError), os.scandir(folder) as entries:
                yield from (entry.path for entry in entries if entry.path not in left_out)
