"""Waiting for a command that is a server."""

import socket
import time
from collections.abc import Callable
from concurrent.futures import Future, wait

from tendril.core.processes.command import Outcome


def listens(port: int, server: Future[Outcome], seconds: float, should_stop: Callable[[], bool]) -> bool:
    """Wait until the server answers on its port, and return whether it did."""
    deadline = time.monotonic() + seconds
    while not server.done() and not should_stop() and time.monotonic() < deadline:
        try:
            socket.create_connection(("localhost", port), timeout=1).close()
        except OSError:
            wait([server], 0.05)
        else:
            return True
    return False
