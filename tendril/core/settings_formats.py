"""The JSON and TOML in which agent CLIs keep their settings."""

import json
import re

import tomlkit

# Most of the CLIs allow comments and trailing commas in their JSON. Strings are matched so that they are kept whole.
STRING = r'("(?:[^"\\]++|\\.)*+"?)'
COMMENT = re.compile(rf"{STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
TRAILING_COMMA = re.compile(rf"{STRING}|,(?=\s*+[\]}}])")


def load(content: bytes, name: str) -> object:
    """None for a file that cannot be parsed."""
    text = content.decode("utf-8-sig", "replace")
    try:
        if name.endswith(".toml"):
            return tomlkit.parse(text).unwrap()  # Codex takes TOML 1.1, and tomllib does not
        # orjson would refuse half an emoji, which JavaScript writes when it shortens a text.
        return json.loads(TRAILING_COMMA.sub(r"\1", COMMENT.sub(r"\1", text)))
    except (ValueError, RecursionError, tomlkit.exceptions.TOMLKitError):
        return None


def dump(settings: object, name: str) -> bytes:
    if name.endswith(".toml") and isinstance(settings, dict):
        return tomlkit.dumps(settings).encode()
    return json.dumps(settings).encode()
