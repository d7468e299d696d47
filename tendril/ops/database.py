"""Brings the database's schema up to date."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from tendril.core.errors import Unavailable

logger = logging.getLogger(__name__)

ADVISORY_LOCK = int.from_bytes(b"tendril")


def migrated() -> bool:
    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())


def migrate() -> None:
    if not migrated():
        call_command("migrate", verbosity=0, interactive=False, skip_checks=True)


@contextmanager
def setup_lock() -> Iterator[None]:
    """Let one process at a time set the database up, whichever host it is on."""
    try:
        with FileLock(settings.TENDRIL_HOME / "setup.lock"):
            if connection.vendor == "postgresql":
                connection.cursor().execute("SELECT pg_advisory_lock(%s)", [ADVISORY_LOCK])
            yield
    except DatabaseError as error:
        raise Unavailable("DATABASE_UNAVAILABLE", f"Cannot use the database: {_first_line(error)}") from error
    finally:
        connection.close()  # which ends the advisory lock


def wait_until_migrated() -> None:
    said = None
    while problem := _problem():
        if problem != said:
            logger.warning("Waiting for the database: %s", said := problem)
        time.sleep(0.5)


def _problem() -> str | None:
    try:
        return None if migrated() else "`tendril serve` has not migrated it yet"
    except DatabaseError as error:
        return _first_line(error)
    finally:
        connection.close()


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
