"""TENDRIL_HOME and the secrets generated in it. Imports no Django, so that the terminal starts quickly."""

import os
import secrets
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_data_path

from tendril.core.errors import Invalid

DEMO = "demo-home"  # `tendril up --demo` keeps its sample data apart, in this folder of the home


def location() -> Path:
    return Path(os.environ.get("TENDRIL_HOME") or user_data_path("tendril")).expanduser().resolve()


def prepare() -> Path:
    """Return the folder, made and private to its owner."""
    home = location()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if home.stat().st_mode & 0o077:
            home.chmod(0o700)
    except OSError as error:
        raise Invalid("BAD_SETTING", f"Cannot use {home} as TENDRIL_HOME: {error.strerror}.") from error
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
    if value := _read(path):
        return value
    raise Invalid("BAD_SETTING", f"{path} is empty.", "Delete it, and Tendril makes a new one.")


def secret_file(variable: str) -> Path:
    return location() / variable.removeprefix("TENDRIL_").lower().replace("_", "-")


def secret(variable: str) -> str:
    """Return a variable such as TENDRIL_ADMIN_TOKEN or, while it is unset, the generated file `admin-token`."""
    return os.environ.get(variable, "").strip() or remembered(secret_file(variable).name, secrets.token_hex(32))


def host() -> str:
    """Name the disk that this home is on: processes with the same name see the same clones and worktrees."""
    return remembered("host", f"{socket.gethostname()}-{secrets.token_hex(3)}")


@contextmanager
def announcing(url: str) -> Iterator[None]:
    """Tell `local_instance` where the server is, for as long as it runs."""
    path = prepare() / "url"
    path.write_text(url + "\n")
    try:
        yield
    finally:
        if _read(path) == url:
            path.unlink(missing_ok=True)


def local_instance() -> tuple[str, str] | None:
    """Return the URL and admin token of the server that runs from this home, or else of its demo."""
    for home in (location(), location() / DEMO):
        if url := _read(home / "url"):
            return url, os.environ.get("TENDRIL_ADMIN_TOKEN") or _read(home / "admin-token")
    return None


def _read(path: Path) -> str:
    return path.read_text("utf-8-sig").strip() if path.exists() else ""
