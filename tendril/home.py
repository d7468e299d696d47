"""TENDRIL_HOME and the secrets generated in it. Imports no Django, so that the terminal starts quickly."""

import os
import secrets
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path


def location() -> Path:
    return Path(os.environ.get("TENDRIL_HOME") or user_data_path("tendril")).expanduser().resolve()


def prepare() -> Path:
    """Return the folder, made and private to its owner."""
    home = location()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if home.stat().st_mode & 0o077:
        home.chmod(0o700)
    return home


def remembered(name: str, first_value: str) -> str:
    """Return what the file `name` holds, which is `first_value` if this is the first call ever."""
    path = prepare() / name
    if not path.exists():
        # A link appears whole or not at all, so processes that start together agree on one value.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            draft.write(first_value + "\n")
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_text().strip()


def secret(variable: str) -> str:
    """Return a variable such as TENDRIL_ADMIN_TOKEN or, while it is unset, the generated file `admin-token`."""
    name = variable.removeprefix("TENDRIL_").lower().replace("_", "-")
    return os.environ.get(variable) or remembered(name, secrets.token_hex(32))


def host() -> str:
    """Name the disk that this home is on: processes with the same name see the same clones and worktrees."""
    return remembered("host", f"{socket.gethostname()}-{secrets.token_hex(3)}")
