"""A small number and a free port that no other running command has."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tendril.core.errors import Unavailable

# All below the range from which the kernel hands out ports by itself.
FIRST_PORT = 21000
PORTS_PER_SLOT = 40
SLOTS = 250


@dataclass(frozen=True)
class Slot:
    number: int
    port: int

    @property
    def env(self) -> dict[str, str]:
        return {"PORT": str(self.port), "TENDRIL_SLOT": str(self.number)}


@contextmanager
def reserve_slot() -> Iterator[Slot]:
    for number in range(1, SLOTS + 1):
        lock_port, *ports = range(FIRST_PORT + (number - 1) * PORTS_PER_SLOT, FIRST_PORT + number * PORTS_PER_SLOT)
        # A bound UDP port is a lock that every user and instance on the host sees, and that dies with its holder.
        with socket.socket(type=socket.SOCK_DGRAM) as lock:
            if _bind(lock, "127.0.0.1", lock_port) and (port := next(filter(_is_free, ports), None)):
                yield Slot(number, port)
                return
    raise Unavailable("NO_FREE_SLOT", f"All {SLOTS} slots on this host are in use.", "Run fewer workers here.")


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        return _bind(probe, "", port)


def _bind(endpoint: socket.socket, host: str, port: int) -> bool:
    try:
        endpoint.bind((host, port))
    except OSError:
        return False
    return True
