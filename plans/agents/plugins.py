"""The MCP servers that come with a CLI's plugins. Claude Code, Codex and Copilot share a layout for them."""

from collections.abc import Iterable, Iterator
from os.path import normpath
from pathlib import Path

from plans.agents import settings_files
from plans.agents.fields import Fields
from plans.agents.turns import Turn

SERVER_FILES = (".mcp.json", "mcp.json", ".github/mcp.json")
MANIFEST_FOLDERS = (".", ".plugin", ".claude-plugin", ".codex-plugin", ".github/plugin")


def servers_of(plugins: Iterable[Path], turn: Turn) -> dict[str, Fields]:
    servers: dict[str, Fields] = {}
    for plugin in sorted(plugins):
        sources = [Fields(name) for name in SERVER_FILES]
        for folder in MANIFEST_FOLDERS:
            declared = _read(plugin / folder / "plugin.json", turn)["mcpServers"]  # a table, a path, or a list of those
            sources += declared if isinstance(declared.value, list) else [declared]
        for source in sources:
            file = _read(plugin / source.text, turn) if source.text else source
            servers |= (file["mcpServers"] or file).table
    return {name: server for name, server in servers.items() if server["command"] or server["url"]}


def in_local_marketplaces(settings: Iterable[Fields], turn: Turn) -> Iterator[Path]:
    """These are loaded from where they are, and never installed."""
    paths = (market["source"]["path"].text for file in settings for market in file["extraKnownMarketplaces"])
    for market in map(Path, filter(None, paths)):
        for folder in MANIFEST_FOLDERS:
            listing = _read(market / folder / "marketplace.json", turn)
            yield from (market / plugin["source"].text for plugin in listing["plugins"] if plugin["source"].text)


def _read(path: Path, turn: Turn) -> Fields:
    """A relative path is the project's."""
    if path.is_absolute():
        return settings_files.of_user(str(path))
    name = normpath(path)
    return Fields() if name.startswith("..") else settings_files.parse(turn.read_base(name))
