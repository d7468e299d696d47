"""What to run, and what came of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from django.conf import settings

from tendril.core.network.hosts import Observer, current_observer
from tendril.core.processes.limits import Excess, Limits

Editions = Mapping[str, int]  # for each tool whose package cache has been pruned: the number of its new one


def edition_name(tool: str, editions: Editions) -> str:
    return f"{tool}.{editions[tool]}" if tool in editions else tool


@dataclass(frozen=True)
class Access:
    """Paths that a command may write, may read, or may not read. The rule on the longest path wins."""

    writable: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    # People's checkouts, as real paths. They are hidden too, but for what follows. That opens nothing else.
    checkouts: tuple[Path, ...] = ()
    tools: tuple[Path, ...] = ()
    tracked: tuple[str, ...] = ()  # files, and folders with a closing slash; there may be thousands

    def __or__(self, other: "Access") -> "Access":
        return Access(**{name: paths + getattr(other, name) for name, paths in vars(self).items()})


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    cwd: Path  # readable, and writable unless `read_only`
    scratch: Path  # holds the private HOME and temporary folder
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    timeout: float = 3600
    idle_timeout: float | None = None
    is_waiting: Callable[[], bool] = field(default=lambda: False, repr=False)  # with good reason, and so not idle
    limits: Limits = field(default_factory=Limits.of)
    stdin: str = field(default="", repr=False)
    more_stdin: Callable[[], str | None] | None = field(default=None, repr=False)  # is asked until it gives None
    access: Access = Access()
    secrets: Sequence[str] = field(default=(), repr=False)
    home_links: Sequence[str | Path] = ()  # a CLI's login and settings, relative to the user's HOME
    mcp_servers: Sequence[str] = ()  # the others, with their keys, are taken out of those settings
    read_only: bool = False
    subfolder: str = ""  # where in `cwd` to start; it may be a link that an agent made, so it grants nothing
    cache: str = "agent"  # commands with the same name here share package caches
    cache_editions: Editions = field(default_factory=dict)
    hosts: Sequence[str] = ()  # that it may reach beyond the automatic grants; "*" opens the network
    serves: int | None = None  # a port of its own that is to answer on the host's loopback too
    avoids_root: bool = False  # under root, it runs as `nobody`: databases refuse root
    observer: Observer = field(default_factory=current_observer, repr=False)

    @property
    def home(self) -> Path:
        return self.scratch / "home"

    @property
    def tmp(self) -> Path:
        return self.scratch / "tmp"

    @property
    def cache_folder(self) -> Path:
        return settings.TENDRIL_HOME / "caches" / self.cache

    def cache_of(self, tool: str) -> Path:
        return self.cache_folder / edition_name(tool, self.cache_editions)


class Ending(StrEnum):
    EXITED = "exited"
    TIMED_OUT = "timed_out"
    IDLE = "idle"
    OVER_LIMIT = "over_limit"
    STOPPED = "stopped"
    NOT_FOUND = "not_found"


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    exit_code: int  # as a shell gives it: 128 plus the signal, 127 for a program that could not start
    output: str
    seconds: float
    secrets: Sequence[str] = field(default=(), repr=False)  # every value that was masked
    excess: Excess | None = None  # with OVER_LIMIT

    @property
    def ok(self) -> bool:
        return self.ending is Ending.EXITED and self.exit_code == 0
