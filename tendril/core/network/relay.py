"""Carrying bytes between two sockets, for as many connections as one command may have."""

import socket
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from tendril.core.network.hosts import LOCALHOST, is_address

CHUNK = 120 * 1024  # just under the size from which malloc maps new pages each time
MOST_CONNECTIONS = 512  # at once; more wait their turn
CONNECT_SECONDS = 30
LAST_WORDS_SECONDS = 1  # for what a command sent just before it ended
LOOPBACK = ("127.0.0.1", "::1")


class Connection:
    """One that was accepted, and the one that carries it on."""

    def __init__(self, client: socket.socket) -> None:
        self.client = client
        self.server: socket.socket | None = None
        self.one_side_ended = threading.Event()

    def join(self, server: socket.socket, send: Callable[[], object] | None = None) -> None:
        """Carry both directions to their end. `send` carries the client's in place of a plain copy."""
        self.server = server
        for end in (self.client, server):
            end.settimeout(None)
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        replies = threading.Thread(target=self._carry, args=(lambda: copy(server, self.client),), daemon=True)
        replies.start()
        self._carry(send or (lambda: copy(self.client, server)))
        replies.join()

    def _carry(self, direction: Callable[[], object]) -> None:
        try:
            direction()
        except (OSError, ValueError):
            self.cut()
        self.one_side_ended.set()

    def cut(self) -> None:
        for end in filter(None, (self.client, self.server)):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def reset(self) -> None:
        """Have the client see an error, and not an empty reply."""
        with suppress(OSError):
            self.client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def close(self) -> None:
        for end in filter(None, (self.client, self.server)):
            end.close()
        self.one_side_ended.set()


def copy(source: socket.socket, target: socket.socket) -> None:
    while data := source.recv(CHUNK):
        target.sendall(data)
    target.shutdown(socket.SHUT_WR)


Handler = Callable[[Connection], object]


class Connections:
    def __init__(self) -> None:
        self._open: set[Connection] = set()

    @property
    def full(self) -> bool:
        return len(self._open) >= MOST_CONNECTIONS

    def handle(self, client: socket.socket, handler: Handler) -> None:
        connection = Connection(client)
        self._open.add(connection)
        try:
            threading.Thread(target=self._run, args=(connection, handler), name="fence-relay", daemon=True).start()
        except RuntimeError:  # the machine has no thread to spare
            self._forget(connection)

    def _run(self, connection: Connection, handler: Handler) -> None:
        try:
            handler(connection)
        except OSError:
            connection.reset()
        finally:
            self._forget(connection)

    def _forget(self, connection: Connection) -> None:
        self._open.discard(connection)
        connection.close()

    def close(self) -> None:
        deadline = time.monotonic() + LAST_WORDS_SECONDS
        for connection in self._open.copy():
            connection.one_side_ended.wait(max(deadline - time.monotonic(), 0))
            connection.cut()


def addresses_of(host: str) -> tuple[str, ...]:
    """Those that are known without a look-up."""
    return LOOPBACK if host == LOCALHOST else (host,) if is_address(host) else ()


def dial(host: str, port: int) -> socket.socket:
    """Connect from the worker, with no proxy."""
    if host != LOCALHOST:
        return socket.create_connection((host, port), CONNECT_SECONDS)
    try:
        return socket.create_connection((LOOPBACK[0], port), CONNECT_SECONDS)
    except ConnectionRefusedError:
        return socket.create_connection((LOOPBACK[1], port), CONNECT_SECONDS)
