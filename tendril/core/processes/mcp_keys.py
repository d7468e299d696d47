"""Takes the MCP servers that an agent was not given out of the settings and logins that it is lent.

Switching a server off is not enough: the agent could read its key, and act with it.
"""

from collections.abc import Collection, Iterator
from pathlib import PurePath
from typing import Any

from tendril.core import settings_formats

Place = tuple[str, ...]  # the keys that lead to a value

# Tables with an entry for each server. OpenCode has two spellings.
TABLES = [("mcpServers",), ("mcp_servers",), ("mcp",), ("mcp", "servers"), ("mcpOAuth",), ("mcpOAuthClientConfig",)]
# Files that are such a table, or a list.
TOKEN_FILES = (".codex/.credentials.json", "opencode/mcp-auth.json", ".gemini/mcp-oauth-tokens.json")


def may_be_in(name: str, content: bytes) -> bool:
    return name.endswith(TOKEN_FILES) or (PurePath(name).suffix in (".json", ".jsonc", ".toml") and b"mcp" in content)


def withhold(name: str, content: bytes, given: Collection[str]) -> bytes:
    settings = settings_formats.load(content, name) if may_be_in(name, content) else None
    if isinstance(settings, list) and name.endswith(TOKEN_FILES):
        kept = [entry for entry in settings if isinstance(entry, dict) and entry.get("serverName") in list(given)]
        return settings_formats.dump(kept, name)
    if not (places := list(_places(name, settings, given))):
        return content
    for *table, key in places:
        del _table(settings, table)[key]
    return settings_formats.dump(settings, name)


def put_back(name: str, refreshed: bytes, whole: bytes, given: Collection[str]) -> bytes:
    """A login that the agent has refreshed, with what was withheld from it."""
    old, new = settings_formats.load(whole, name), settings_formats.load(refreshed, name)
    if not (places := list(_places(name, old, given))):
        return refreshed
    for *table, key in places:
        _table(new, table)[key] = _table(old, table)[key]
    return settings_formats.dump(new, name)


def _places(name: str, settings: object, given: Collection[str]) -> Iterator[Place]:
    for table in [()] if name.endswith(TOKEN_FILES) else TABLES:
        for key, entry in _table(settings, table).items():
            is_server = isinstance(entry, dict) and (*table, key) not in TABLES
            if is_server and key.partition("|")[0] not in given:  # a token's key ends in a hash of the address
                yield (*table, key)
    # Claude Code's servers for single folders. It is handed those that it may use.
    for folder in _table(settings, ["projects"]):
        for key in _table(settings, ["projects", folder, "mcpServers"]):
            yield "projects", folder, "mcpServers", key


def _table(settings: Any, place: Collection[str]) -> dict[str, Any]:
    for key in place:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings if isinstance(settings, dict) else {}
