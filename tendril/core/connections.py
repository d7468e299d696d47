"""PostgreSQL connections: few of them for many threads, and new ones after a restart."""

import threading
import time
from typing import Any

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connection, connections

POOL_WAIT_SECONDS = 5  # then the request is answered with 503
CHECK_SECONDS = 1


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
    database.pool.open()
    threading.Thread(target=_check_forever, args=[database.pool], name="pool-check", daemon=True).start()


def rest(seconds: float) -> None:
    """Sleep, and let another request have this thread's pooled connection meanwhile."""
    if _replaceable():
        connection.close()
    time.sleep(seconds)


def drop_if_broken() -> None:
    """Close this thread's connection if the server has ended it, so that the next query opens a new one."""
    if _replaceable() and not connection.is_usable():
        connection.close()


def _replaceable() -> bool:
    return connection.vendor == "postgresql" and connection.connection is not None and not connection.in_atomic_block


def _check_forever(pool: Any) -> None:
    """Replace dead connections here: a check before each request would cost a round trip."""
    while True:
        time.sleep(CHECK_SECONDS)
        pool.check()
