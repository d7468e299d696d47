"""What every adapter tells the runner: how to start its CLI, with which login, and how to read it."""

import copy
import json
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol, Self

from plans.agents import settings_files
from plans.agents.fields import Fields
from plans.agents.transcript import Transcript
from plans.agents.turns import Options, Turn, Usage, Workspace
from tendril.core.masking import secrets_among, secrets_in
from tendril.core.network.hosts import in_urls
from tendril.core.processes import search_path
from tendril.core.processes.user_files import locate

SHORTEST_TOKEN = 20  # a login file's shorter values are labels, which the stream may hold too
BASE_URL = re.compile(r"base_?url$", re.IGNORECASE)


class UsageSource(Protocol):
    def new_usage(self) -> Usage: ...


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    transcript: Transcript
    env: dict[str, str] = field(default_factory=dict)
    journal: UsageSource | None = None
    runs_a_command: Callable[[], bool] = lambda: False  # for a CLI whose output shows one only when it has ended


class Agent(ABC):
    name: str
    program: str
    install_hint = ""
    login_hint = ""
    models: re.Pattern[str] | None = None
    efforts: tuple[str, ...] = ()
    credentials: tuple[str, ...] = ()  # variables that are passed on and masked
    settings: tuple[str, ...] = ()  # variables that are passed on
    home_links: tuple[str, ...] = ()  # where, under HOME, it keeps its settings and login
    login_files: tuple[str, ...] = ()
    user_settings: tuple[str, ...] = ()  # files under HOME; later ones win
    project_settings: tuple[str, ...] = ()  # files in the repository, which win over those
    mcp_key = "mcpServers"
    hosts: tuple[str, ...] = ()  # of its models and its login
    options = Options()

    @abstractmethod
    def launch(self, turn: Turn, workspace: Workspace) -> Launch: ...

    def configured(self, options: Options) -> Self:
        agent = copy.copy(self)
        agent.options = options
        return agent

    def installed(self) -> bool:
        return shutil.which(self.program, path=search_path()) is not None

    def knows_model(self, model: str) -> bool:
        return bool(self.models and self.models.fullmatch(model))

    def knows_effort(self, effort: str) -> bool:
        return effort in self.efforts or (bool(self.efforts) and effort == self.options.effort)

    def on_subscription(self) -> bool:
        """Whether its login is paid for by the month, so that its tokens have no price."""
        return False

    def login_found(self) -> bool:
        """Whether a key or a stored login is there. Only the provider could say whether it is still good."""
        return bool(variables(*self.credentials) or self.stored_secrets())

    def stored_secrets(self) -> list[str]:
        found = (secret for name in self.login_files for secret in secrets_in(locate(name)))
        return [secret for secret in found if len(secret) >= SHORTEST_TOKEN]

    def secrets(self, turn: Turn | None = None) -> tuple[str, ...]:
        found = [*variables(*self.credentials).values(), *self.stored_secrets()]
        for server in self.chosen_servers(turn or Turn("")).values():
            found += secrets_among(settings_files.named_texts(server))
            found += server["headers"]["Authorization"].text.split()[1:]
        return tuple(found)

    def environment(self, turn: Turn) -> dict[str, str]:
        return variables(*self.credentials, *self.settings, *self.options.env)

    def read_user_settings(self) -> list[Fields]:
        return [settings_files.of_user(name) for name in self.user_settings]

    def read_settings(self, turn: Turn) -> list[Fields]:
        """The user's and then the project's."""
        names = [name for name in self.project_settings if "*" not in name]
        return [*self.read_user_settings(), *(settings_files.parse(turn.read_base(name), name) for name in names)]

    def servers_in(self, settings: Fields) -> dict[str, Fields]:
        return settings[self.mcp_key].table

    def mcp_servers(self, turn: Turn) -> dict[str, Fields]:
        """All that the plain CLI would load."""
        tables = map(self.servers_in, self.read_settings(turn))
        return {name: server for table in tables for name, server in table.items()}

    def chosen_servers(self, turn: Turn) -> dict[str, Fields]:
        servers = self.mcp_servers(turn) if self.options.mcp else {}
        return {name: server for name, server in servers.items() if name in self.options.mcp}

    def other_servers(self, turn: Turn) -> list[str]:
        return [name for name in self.mcp_servers(turn) if name not in self.options.mcp]

    def mcp_problem(self, turn: Turn) -> str:
        if broken := next(filter(settings_files.hides_servers, self.user_settings), None):
            return f"{locate(broken)} cannot be parsed, so its MCP servers cannot be kept from {self.name}. Mend it."
        missing = [name for name in self.options.mcp if name not in self.chosen_servers(turn)]
        if not missing:
            return ""
        return (
            f"`mcp` under [agents.{self.name}] names {', '.join(missing)}, but {self.name} has no such server "
            f"in your settings or the base branch's. It has: {', '.join(self.mcp_servers(turn)) or 'none'}."
        )

    def provider_hosts(self, turn: Turn) -> list[str]:
        return list(self.hosts)

    def hosts_for(self, turn: Turn) -> list[str]:
        """Its providers' hosts, the gateways that its settings name, and its MCP servers."""
        texts = [json.dumps(server.value, default=str) for server in self.chosen_servers(turn).values()]
        for settings in self.read_settings(turn):
            named = settings_files.named_texts(settings, without=(self.mcp_key, "projects"))
            texts += [text for key, text in named if BASE_URL.search(key)]
        return list(dict.fromkeys([*self.provider_hosts(turn), *in_urls(" ".join(texts))]))


def variables(*names: str) -> dict[str, str]:
    return {name: value for name in names if (value := os.environ.get(name))}


def option(flag: str, value: str | None) -> list[str]:
    return [flag, value] if value else []
