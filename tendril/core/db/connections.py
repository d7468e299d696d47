"""PostgreSQL connections: few of them for many threads, and new ones after a restart."""

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, InterfaceError, OperationalError, connection, connections

if TYPE_CHECKING:
    from tendril.core.db.pipeline import Pipeline

POOL_WAIT_SECONDS = 5  # with no connection coming free; then the waiting requests are answered with 503
CHECK_SECONDS = 1
IDLE_IN_TRANSACTION_TIMEOUT = "25P03"


class Turnstile:
    """Only the first in line waits on the pool's clock, so a long queue that moves is not taken for an outage."""

    def __init__(self, get_connection: Callable[[], Any]) -> None:
        self._get_connection, self._first_in_line = get_connection, threading.Lock()
        self._failed_at = 0.0

    def __call__(self) -> Any:
        arrived_at = time.monotonic()
        with self._first_in_line:
            if self._failed_at > arrived_at:
                raise OperationalError("no connection came free")
            try:
                return self._get_connection()
            except Exception:
                self._failed_at = time.monotonic()
                raise


def start_pool() -> None:
    """Let the threads of this web process share a few connections. A pool has threads, so start it after the fork."""
    if connection.vendor != "postgresql":
        return
    database: Any = connections[DEFAULT_DB_ALIAS]
    database.settings_dict.update(CONN_MAX_AGE=0, CONN_HEALTH_CHECKS=False)
    database.settings_dict["OPTIONS"]["pool"] = {
        "min_size": 1,
        "max_size": settings.TENDRIL_DATABASE_CONNECTIONS,
        "timeout": POOL_WAIT_SECONDS,
        "max_idle": 30,
        "reconnect_timeout": CHECK_SECONDS,  # or its pauses would grow for as long as the database is away
    }
    database.pool.getconn = Turnstile(database.pool.getconn)
    database.pool.open()
    threading.Thread(target=_check_forever, args=[database.pool], name="pool-check", daemon=True).start()


def pipeline_of(db: Any) -> "Pipeline":
    """The pipeline of an open PostgreSQL connection. It stays with the driver's connection, in the pool too."""
    kept = vars(db.connection)
    if "tendril_pipeline" not in kept:
        from tendril.core.db.pipeline import Pipeline  # the embedded deployment never loads psycopg

        with db.wrap_database_errors:
            kept["tendril_pipeline"] = Pipeline(db.connection)
    return kept["tendril_pipeline"]


def rest(seconds: float) -> None:
    """Sleep, and let another request have this thread's pooled connection meanwhile."""
    if _replaceable():
        connection.close()
    time.sleep(seconds)


def drop_if_broken() -> None:
    """Close this thread's connection if the server has ended it, so that the next query opens a new one."""
    if _replaceable() and not connection.is_usable():
        connection.close()


def is_outage(error: Exception) -> bool:
    # psycopg counts it as an internal error when the server ends the transaction of a process that stayed frozen.
    was_cut_off = getattr(error.__cause__, "sqlstate", None) == IDLE_IN_TRANSACTION_TIMEOUT
    return was_cut_off or isinstance(error, OperationalError | InterfaceError)


def _replaceable() -> bool:
    return connection.vendor == "postgresql" and connection.connection is not None and not connection.in_atomic_block


def _check_forever(pool: Any) -> None:
    """Replace dead connections here: a check before each request would cost a round trip."""
    while True:
        time.sleep(CHECK_SECONDS)
        pool.check()
