"""Writing a git config file, without starting git."""

from collections.abc import Mapping

FALLBACK_IDENTITY = {"user.name": "Tendril", "user.email": "tendril@localhost"}


def text_of(settings: Mapping[str, str]) -> str:
    return "".join(_entry(key, value) for key, value in settings.items())


def _entry(key: str, value: str) -> str:
    section, _, name = key.rpartition(".")
    quoted = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'[{section}]\n\t{name} = "{quoted}"\n'
