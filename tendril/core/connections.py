"""Shares few database connections among many threads."""

import time

from django.db import connection


def rest(seconds: float) -> None:
    """Sleep, and let another request have this thread's pooled connection meanwhile."""
    if connection.vendor == "postgresql" and not connection.in_atomic_block:
        connection.close()
    time.sleep(seconds)
