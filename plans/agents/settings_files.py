"""Reading a CLI's own settings, from the user's HOME or from the base branch."""

from collections.abc import Collection, Iterator

from plans.agents.fields import Fields
from tendril.core import settings_formats
from tendril.core.processes import mcp_keys
from tendril.core.processes.user_files import locate

DEEPEST = 6


def parse(content: bytes, name: str = "") -> Fields:
    """A file that cannot be parsed reads as empty. It is for the CLI to complain of it."""
    return Fields(settings_formats.load(content, name))


def of_user(name: str) -> Fields:
    try:
        return parse(locate(name).read_bytes(), name)
    except OSError:
        return Fields()


def hides_servers(name: str) -> bool:
    """Whether the user's file may define MCP servers, but cannot be parsed to take them out."""
    try:
        content = locate(name).read_bytes()
    except OSError:
        return False
    return mcp_keys.may_be_in(name, content) and settings_formats.load(content, name) is None


def named_texts(settings: Fields, without: Collection[str] = (), depth: int = DEEPEST) -> Iterator[tuple[str, str]]:
    """Each key that has a text as its value, in nested tables too."""
    for key, value in settings.table.items():
        if value.text:
            yield key, value.text
        elif depth and key not in without:
            yield from named_texts(value, without, depth - 1)
