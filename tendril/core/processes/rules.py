"""Which paths a command may read and write, whichever sandbox enforces it."""

import os
from collections.abc import Iterable
from enum import IntEnum
from functools import cache
from pathlib import Path

from django.conf import settings

from tendril.core import home
from tendril.core.processes.command import Access, Command
from tendril.core.processes.user_files import CREDENTIAL_VARIABLES, credential_stores, private_homes_of_others

DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm")
BACKUP_LINKS = "backups/elsewhere"  # in TENDRIL_HOME: a link to each backup that was written outside it


class Level(IntEnum):
    HIDDEN = 0
    READ = 1
    WRITE = 2


# Resolved paths. The rule on the longest path wins.
Rules = dict[Path, Level]


def rules_for(command: Command, extra: Access) -> tuple[Rules, list[str]]:
    """Return the rules, and the tracked paths that are readable in spite of them."""
    access = command.access | extra
    firm = _firm_rules(command, access)
    rules = dict.fromkeys(access.checkouts, Level.HIDDEN) | firm
    for tool in (Path(os.path.realpath(path)) for path in access.tools):
        if level_of(tool, rules) is Level.HIDDEN and level_of(tool, firm) is not Level.HIDDEN:
            rules.setdefault(tool, Level.READ)
    return rules, _openable(access.tracked, firm)


def _firm_rules(command: Command, access: Access) -> Rules:
    hidden = (Path("/dev"), *credential_stores(), *access.hidden)  # root could read the disks in /dev
    if command.avoids_root and os.geteuid() == 0:  # it may keep CAP_DAC_OVERRIDE, to reach its checkout
        hidden += tuple(private_homes_of_others())
    passed_on = [Path(value) for name in CREDENTIAL_VARIABLES if (value := command.env.get(name))]
    own = (command.home, command.tmp, command.cache_folder, *(Path("/dev", name) for name in DEVICES))
    rules: Rules = {}
    for paths, level in (  # for one and the same path, the later line wins
        ((Path("/"),), Level.READ),
        (hidden, Level.HIDDEN),
        ((*access.readable, *passed_on), Level.READ),
        ((*access.writable, *own), Level.WRITE),
        (_tendril_files(), Level.HIDDEN),
        ((command.cwd,), Level.READ if command.read_only else Level.WRITE),
    ):
        rules.update((Path(os.path.realpath(path)), level) for path in paths)
    return rules


def _openable(paths: Iterable[str], firm: Rules) -> list[str]:
    """Leave out what a rule hides, a file that has become a folder, and what is reached through a link."""
    levels = {str(path).rstrip("/"): level for path, level in firm.items()}  # as text, since pathlib is slow
    hidden = [f"{path}/" for path in levels if levels[path] is Level.HIDDEN]

    @cache
    def is_real(folder: str) -> bool:
        return not folder or (is_real(folder.rpartition("/")[0]) and not os.path.islink(folder))  # noqa: PTH114

    @cache
    def is_hidden(folder: str) -> bool:
        return levels[folder] is Level.HIDDEN if folder in levels else is_hidden(folder.rpartition("/")[0])

    def is_open(path: str) -> bool:
        folder, _, name = path.rpartition("/")
        if path in levels or is_hidden(folder) or not is_real(folder):
            return False
        return os.path.isfile(path) if name else not any(other.startswith(path) for other in hidden)  # noqa: PTH113

    return list(filter(is_open, paths))


def level_of(path: Path, rules: Rules) -> Level:
    return next(rules[folder] for folder in (path, *path.parents) if folder in rules)


def _tendril_files() -> list[Path]:
    files = [settings.TENDRIL_HOME]
    if settings.TENDRIL_HOME.name == home.DEMO:  # it lies inside the real one
        files.append(settings.TENDRIL_HOME.parent)
    # A deployment keeps its secrets beside docker-compose.yml, or where it was started.
    for folder in (Path(__file__).parents[3], os.environ.get("PWD", "/")):
        if os.access(dotenv := Path(folder, ".env"), os.F_OK):
            files.append(dotenv)
    files += [link for link in (settings.TENDRIL_HOME / BACKUP_LINKS).glob("*") if os.access(link, os.F_OK)]
    return files
