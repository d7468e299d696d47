"""Brings the database's schema up to date."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import DEFAULT_DB_ALIAS, DatabaseError, connection, connections
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from tendril.core.errors import Conflict, Unavailable

logger = logging.getLogger(__name__)

ADVISORY_LOCK = int.from_bytes(b"tendril2")  # 0.1.0 may have left "tendril" locked in a pooler
OUR_PACKAGES = {"tendril", "plans", "tasks", "verification", "worktrees"}


def exists() -> bool:
    """SQLite makes its file when it is first asked anything, so a command that only looks asks this first."""
    return connection.vendor != "sqlite" or Path(connection.settings_dict["NAME"]).exists()


def has_tables() -> bool:
    return bool(connection.introspection.table_names())


def migrated(alias: str = DEFAULT_DB_ALIAS) -> bool:
    executor = MigrationExecutor(connections[alias])
    loader = executor.loader
    known = {*loader.disk_migrations, *(old for new in loader.disk_migrations.values() for old in new.replaces)}
    ours = {app.label for app in apps.get_app_configs() if app.name.partition(".")[0] in OUR_PACKAGES}
    if newer := sorted(f"{app}.{name}" for app, name in loader.applied_migrations.keys() - known if app in ours):
        raise Conflict(
            "NEWER_DATABASE", f"The data is from a newer Tendril (migration {newer[0]}).", "Upgrade Tendril."
        )
    return not executor.migration_plan(loader.graph.leaf_nodes())


def migrate(alias: str = DEFAULT_DB_ALIAS) -> None:
    if not migrated(alias):
        call_command("migrate", database=alias, verbosity=0, interactive=False, skip_checks=True)


@contextmanager
def setup_lock() -> Iterator[None]:
    """Let one process at a time set the database up, whichever host it is on."""
    try:
        with FileLock(settings.TENDRIL_HOME / "setup.lock"), closing(connections.create_connection("default")) as apart:
            if apart.vendor == "postgresql":  # a lock of the session would outlive us behind a pooler
                apart.set_autocommit(False)
                apart.cursor().execute("SET LOCAL idle_in_transaction_session_timeout = 0")
                apart.cursor().execute("SELECT pg_advisory_xact_lock(%s)", [ADVISORY_LOCK])
            yield
    except DatabaseError as error:
        raise Unavailable("DATABASE_UNAVAILABLE", f"Cannot use the database: {first_line(error)}") from error
    finally:
        connection.close()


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
        return first_line(error)
    finally:
        connection.close()


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
