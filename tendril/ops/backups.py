"""A backup is a tar file of the secrets and one SQLite database, whichever database it was taken from."""

import gzip
import os
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.contrib.auth.models import User
from django.db import DEFAULT_DB_ALIAS, DatabaseError, connection, connections
from django.utils import timezone

from tendril.core.errors import Conflict, Invalid, Unavailable
from tendril.core.ids import new_id
from tendril.core.masking import GENERATED_SECRETS
from tendril.core.processes.rules import BACKUP_LINKS
from tendril.ops import copying, database

SNAPSHOT = "tendril.sqlite3"
ALIAS = "backup"


def new_archive() -> Path:
    """A name in the home, which agents cannot read."""
    folder = settings.TENDRIL_HOME / "backups"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder / f"tendril-{timezone.now():%Y%m%d-%H%M%S}.tar.gz"


def save(archive: Path) -> None:
    if archive.exists():
        raise Conflict("BACKUP_EXISTS", f"{archive} exists already.", "Name a new file.")
    with _scratch_folder() as folder:
        if not database.has_tables():
            raise Invalid("NOTHING_TO_SAVE", "The database is empty.", "Check TENDRIL_HOME and TENDRIL_DATABASE_URL.")
        _snapshot(folder / SNAPSHOT)
        files = [folder / SNAPSHOT, *(settings.TENDRIL_HOME / name for name in GENERATED_SECRETS)]
        # The draft is private to its owner, and takes the archive's name only once it is whole.
        with tempfile.NamedTemporaryFile(dir=archive.parent, prefix=f".{archive.name}.") as draft:
            with tarfile.open(fileobj=draft, mode="w:gz", compresslevel=1, dereference=True) as tar:
                for file in filter(Path.exists, files):
                    tar.add(file, file.name)
            draft.flush()
            os.fsync(draft.fileno())
            _hide_from_agents(archive)
            Path(draft.name).rename(archive)
            Path(draft.name).touch()  # for the `with` to remove


def restore(archive: Path) -> int:
    """Return the number of rows."""
    with _scratch_folder() as folder, database.setup_lock():
        _unpack(archive, folder)
        if database.has_tables() and (not database.migrated() or User.objects.exists()):
            hint = "Restore into a new TENDRIL_HOME, or an empty PostgreSQL database."
            raise Conflict("DATABASE_IN_USE", "This database is in use, and a restore would replace it.", hint)
        with _attached(folder / SNAPSHOT):
            database.migrate(ALIAS)
            database.migrate()
            rows = copying.copy_rows(ALIAS, DEFAULT_DB_ALIAS)
        for name in GENERATED_SECRETS:
            if (folder / name).exists():
                (folder / name).replace(settings.TENDRIL_HOME / name)
    return rows


def _hide_from_agents(archive: Path) -> None:
    if archive.resolve().is_relative_to(settings.TENDRIL_HOME.resolve()):
        return
    links = settings.TENDRIL_HOME / BACKUP_LINKS
    links.mkdir(mode=0o700, parents=True, exist_ok=True)
    for link in links.iterdir():
        if not os.access(link, os.F_OK):  # that backup was deleted
            link.unlink(missing_ok=True)
    (links / new_id()).symlink_to(archive.resolve())


def _snapshot(path: Path) -> None:
    if connection.vendor == "sqlite":
        connection.cursor().execute("VACUUM INTO %s", [str(path)])
    elif not database.migrated():
        raise Invalid("NOT_MIGRATED", "The database is from an older Tendril.", "Back it up with that version.")
    else:
        with _attached(path):
            database.migrate(ALIAS)
            copying.copy_rows(DEFAULT_DB_ALIAS, ALIAS)


def _unpack(archive: Path, folder: Path) -> None:
    """Take only the names that we know, so that an archive cannot write anywhere else."""
    try:
        with gzip.open(archive) as packed, tarfile.open(fileobj=packed, mode="r:") as tar:
            for member in tar:
                is_ours = member.name in (SNAPSHOT, *GENERATED_SECRETS) and member.isfile()
                if is_ours and (content := tar.extractfile(member)):
                    (folder / member.name).touch(mode=0o600)
                    with (folder / member.name).open("wb") as file:
                        shutil.copyfileobj(content, file)
            packed.read(1 << 20)  # gzip compares its checksum only at the very end
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Invalid("BAD_BACKUP", f"{archive} is not a whole backup: {error}.") from error
    if not (folder / SNAPSHOT).exists():
        raise Invalid("BAD_BACKUP", f"{archive} is not a backup: it has no {SNAPSHOT}.")


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(dir=settings.TENDRIL_HOME, prefix="backup-") as folder:
            yield Path(folder)
    except (OSError, DatabaseError) as error:
        raise Unavailable("BACKUP_FAILED", database.first_line(error)) from error


@contextmanager
def _attached(path: Path) -> Iterator[None]:
    sqlite = {"ENGINE": "django.db.backends.sqlite3", "NAME": path}
    connections.settings[ALIAS] = connections.configure_settings({DEFAULT_DB_ALIAS: sqlite})[DEFAULT_DB_ALIAS]
    try:
        yield
    finally:
        connections[ALIAS].close()
        del connections[ALIAS], connections.settings[ALIAS]
