"""The worker's half of the namespace fence. It listens inside, at granted addresses, and carries connections out."""

import errno
import marshal
import os
import socket
import struct
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from tendril.core.network import kernel, names, namespace
from tendril.core.network.gateway import Gateway, LauncherGone
from tendril.core.network.hosts import LOCALHOST, Allowed, Refusal, canonical, is_address
from tendril.core.network.kernel import IF_EQUAL, LOAD_BYTE, LOAD_WORD, RETURN, Listeners
from tendril.core.network.name_server import NameServer
from tendril.core.network.proxy import UserProxy
from tendril.core.network.relay import LOOPBACK, MOST_CONNECTIONS, Connection, addresses_of

PROXY_PORT = 1023  # a command cannot listen below 1024, so this takes no port from it
IP_PKTINFO, IP_FREEBIND, SO_ATTACH_FILTER = 8, 15, 26
RESET_AND_ACK = 0x14
OWN_SERVER_SECONDS = 10  # a script may be polling for a server that it has only just started
MOST_ENTRANCES = 1024


class Bridge(Gateway):
    def __init__(
        self,
        allowed: Allowed,
        user_proxy: UserProxy,
        on_refusal: Callable[[Refusal], object],
        door: socket.socket,
        serves: int | None,
    ) -> None:
        super().__init__(allowed, user_proxy, on_refusal)
        self._door, self._asking = self._resources.enter_context(door), threading.Lock()
        name_server = NameServer(allowed, self.looked_up, names.ResolverSettings(), self._open_ports_of)
        self._names = self._resources.enter_context(closing(name_server))
        self._entrances: set[tuple[str, int]] = set()
        self._unpublished = serves
        # Until something listens there on the host, the command may want the port for a server of its own.
        self._awaited = allowed.ports_of(LOCALHOST) - {serves}
        self._suspected: dict[tuple[str, int], float] = {}

    def _prepare(self) -> None:
        # Proxy variables upset some test suites, and here only the user's own proxy makes them necessary.
        self.proxy_port = PROXY_PORT if self.user_proxy else None

    def _start(self) -> None:
        if self._ask(None)[0] != namespace.READY:
            raise LauncherGone
        link = self._socket(socket.AF_NETLINK, socket.SOCK_RAW, kernel.NETLINK_SOCK_DIAG)
        self._inside = self._resources.enter_context(closing(Listeners(link)))
        self._on_host = self._resources.enter_context(closing(Listeners()))
        self._answer_look_ups()
        self._watch_refusals(socket.AF_INET, tcp_header_at=20)
        with suppress(OSError):  # this kernel has no IPv6
            self._watch_refusals(socket.AF_INET6, tcp_header_at=0)
        if self.proxy_port:
            self._serve_proxy(_listening(self._socket(socket.AF_INET), LOOPBACK[0], self.proxy_port))
        for host in {endpoint.host for endpoint in self.allowed.endpoints if is_address(endpoint.host)}:
            self._open_ports_of(host, host)
        self._tick()
        with suppress(OSError):  # the command was stopped before it began
            self._door.send(namespace.GO)

    def _tick(self, *, last: bool = False) -> bool:
        for port in [port for port in self._awaited if self._on_host.on(port)]:
            self._awaited.remove(port)
            for address in LOOPBACK:
                self._open(address, port, LOCALHOST)
        if self._unpublished and self._inside.on(self._unpublished):
            self._publish(self._unpublished)
            self._unpublished = None
        for (host, port), since in list(self._suspected.items()):
            if any((address, port) not in self._entrances for address in self._inside.on(port)):
                del self._suspected[host, port]
            elif last or time.monotonic() - since > OWN_SERVER_SECONDS:
                del self._suspected[host, port]
                self.refuse(host, port)
        return bool(self._awaited or self._unpublished or self._suspected)

    def _socket(self, family: int, kind: int = socket.SOCK_STREAM, protocol: int = 0) -> socket.socket:
        """A new socket inside the namespace."""
        code, descriptors = self._ask(marshal.dumps((int(family), int(kind), int(protocol))))
        if not descriptors:
            number = int(code) or errno.EMFILE
            raise OSError(number, os.strerror(number))
        return socket.socket(fileno=descriptors[0])

    def _ask(self, request: bytes | None) -> tuple[bytes, list[int]]:
        with self._asking:
            try:
                if request:
                    self._door.send(request)
                reply, descriptors, _, _ = socket.recv_fds(self._door, 64, 1)
            except OSError:
                reply = b""
        if not reply:
            raise LauncherGone
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        return reply, descriptors

    def _answer_look_ups(self) -> None:
        server = self._socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._watch(server, partial(self._names.take_query, server))
        server.setsockopt(socket.IPPROTO_IP, IP_PKTINFO, 1)
        server.bind(("0.0.0.0", kernel.DNS_PORT))

    def _open_ports_of(self, host: str, address: str) -> None:
        for port in self.allowed.ports_of(host):
            self._open(address, port, host)

    def _open(self, address: str, port: int, host: str) -> None:
        if (address, port) in self._entrances or len(self._entrances) >= MOST_ENTRANCES:
            return
        with suppress(OSError):  # the command has a server of its own there, or there is no IPv6
            listener = _listening(self._socket(kernel.family_of(address)), address, port)
            self._serve(listener, lambda connection: connection.join(self.dial(host, port)))
            self._entrances.add((address, port))

    def _publish(self, port: int) -> None:
        for address in LOOPBACK:
            with suppress(OSError):
                listener = _listening(socket.socket(kernel.family_of(address)), address, port)
                self._serve(listener, partial(self._carry_in, port))

    def _carry_in(self, port: int, connection: Connection) -> None:
        if server := self.dial_own(LOCALHOST, port):
            return connection.join(server)
        return connection.reset()

    def dial_own(self, host: str, port: int) -> socket.socket | None:
        for address in addresses_of(host):
            is_inside = kernel.is_loopback(address) or address == namespace.OWN_ADDRESS
            if is_inside and (address, port) not in self._entrances:
                with suppress(OSError), self._socket(kernel.family_of(address)) as server:
                    server.connect((address, port))
                    return server.dup()
        return None

    def _watch_refusals(self, family: int, tcp_header_at: int) -> None:
        """The kernel answers a connection for which nobody listens with a reset whose sequence number is 0."""
        packets = self._socket(family, socket.SOCK_RAW, socket.IPPROTO_TCP)

        def note() -> None:
            packet, (address, *_) = packets.recvfrom(128)
            self._note_refusal(address, struct.unpack_from("!H", packet, tcp_header_at)[0])

        self._watch(packets, note)
        only_those = kernel.BpfProgram(
            [
                (LOAD_BYTE, 0, 0, tcp_header_at + 13),
                (IF_EQUAL, 0, 3, RESET_AND_ACK),
                (LOAD_WORD, 0, 0, tcp_header_at + 4),
                (IF_EQUAL, 0, 1, 0),
                (RETURN, 0, 0, 128),
                (RETURN, 0, 0, 0),
            ]
        )
        packets.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, bytes(only_those))

    def _note_refusal(self, address: str, port: int) -> None:
        host = next(iter(self._names.hosts_at(address)), canonical(address))
        if not port or self.allowed.covers(host, port) or address == namespace.OWN_ADDRESS:
            return
        if not kernel.is_loopback(address):
            self.refuse(host, port)
        elif self._on_host.reached_by(address, port):  # otherwise it would have failed without the fence too
            self._suspected.setdefault((host, port), time.monotonic())


def _listening(listener: socket.socket, address: str, port: int) -> socket.socket:
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.IPPROTO_IP, IP_FREEBIND, 1)
        listener.bind((address, port))
        listener.listen(MOST_CONNECTIONS)
    except OSError:
        listener.close()
        raise
    return listener
