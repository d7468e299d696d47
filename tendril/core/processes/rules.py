"""Which paths a command may read and write, whichever sandbox enforces it."""

import os
from enum import IntEnum
from pathlib import Path

from django.conf import settings

from tendril import home
from tendril.core.processes.command import Access, Command
from tendril.core.processes.user_files import CREDENTIAL_VARIABLES, credential_stores

DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm")


class Level(IntEnum):
    HIDDEN = 0
    READ = 1
    WRITE = 2


# Resolved paths. The rule on the longest path wins.
Rules = dict[Path, Level]


def rules_for(command: Command, extra: Access) -> Rules:
    access = command.access | extra
    hidden = (Path("/dev"), *credential_stores(), *access.hidden)  # root could read the disks in /dev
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
    return files
