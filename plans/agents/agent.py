"""What every adapter tells the runner: how to start its CLI, with which login, and how to read it."""

import copy
import os
import re
import shutil
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Self

from plans.agents.journal import Journal
from plans.agents.transcript import Transcript
from plans.agents.turns import Options, Turn, Workspace
from tendril.core.masking import secrets_in
from tendril.core.processes import search_path
from tendril.core.processes.user_files import locate

SHORTEST_TOKEN = 20  # a login file's shorter values are labels, which the stream may hold too


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    transcript: Transcript
    env: dict[str, str] = field(default_factory=dict)
    journal: Journal | None = None


class Agent(ABC):
    name: str
    program: str
    install_hint = ""
    login_hint = ""
    models: re.Pattern[str] | None = None
    credentials: tuple[str, ...] = ()  # variables that are passed on and masked
    settings: tuple[str, ...] = ()  # variables that are passed on
    home_links: tuple[str, ...] = ()  # where, under HOME, it keeps its settings and login
    login_files: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()  # of its models and its login
    options = Options()

    @abstractmethod
    def launch(self, turn: Turn, workspace: Workspace) -> Launch: ...

    def configured(self, options: Options) -> Self:
        agent = copy.copy(self)
        agent.options = options
        return agent

    def on_subscription(self) -> bool:
        """Whether its login is paid for by the month, so that its tokens have no price."""
        return False

    def installed(self) -> bool:
        return shutil.which(self.program, path=search_path()) is not None

    def knows_model(self, model: str) -> bool:
        return bool(self.models and self.models.fullmatch(model))

    def login_found(self) -> bool:
        """Whether a key or a stored login is there. Only the provider could say whether it is still good."""
        return bool(variables(*self.credentials)) or self.has_stored_login()

    def has_stored_login(self) -> bool:
        return bool(self.stored_secrets())

    def stored_secrets(self) -> list[str]:
        found = (secret for name in self.login_files for secret in secrets_in(locate(name)))
        return [secret for secret in found if len(secret) >= SHORTEST_TOKEN]

    def secrets(self) -> tuple[str, ...]:
        return (*variables(*self.credentials).values(), *self.stored_secrets())

    def environment(self, turn: Turn) -> dict[str, str]:
        return variables(*self.credentials, *self.settings, *self.options.env)


def variables(*names: str) -> dict[str, str]:
    return {name: value for name in names if (value := os.environ.get(name))}


def option(flag: str, value: str | None) -> list[str]:
    return [flag, value] if value else []


def read_home_file(name: str) -> bytes:
    try:
        return locate(name).read_bytes()
    except OSError:
        return b""
