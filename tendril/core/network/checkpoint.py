"""The worker's half of the seccomp fence. It tells the launcher whether an address belongs to a granted host."""

import marshal
import os
import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from queue import SimpleQueue

from tendril.core.network import kernel, names
from tendril.core.network.gateway import Gateway
from tendril.core.network.hosts import LOCALHOST, Allowed, Refusal, canonical, is_address
from tendril.core.network.name_server import NameServer, Query, is_invalid
from tendril.core.network.proxy import UserProxy
from tendril.core.network.relay import LOOPBACK, Handler, addresses_of
from tendril.core.network.seccomp import CONNECTED, DATAGRAM, IS_OWN, Destination


class Checkpoint(Gateway):
    def __init__(
        self,
        allowed: Allowed,
        user_proxy: UserProxy,
        on_refusal: Callable[[Refusal], object],
        door: socket.socket,
        uid: int,
    ) -> None:
        super().__init__(allowed, user_proxy, on_refusal)
        self._asking, self._replies = threading.Lock(), SimpleQueue[bool]()
        self._resources.callback(self._replies.put, False)  # for whoever still waits when the door has closed
        self._door, self._uid = self._resources.enter_context(door), uid
        self._name_sockets: dict[str, socket.socket] = {}

    def _start(self) -> None:
        self._resolver = names.resolver_settings()
        self._names = self._resources.enter_context(closing(NameServer(self.allowed, self.looked_up, self._resolver)))
        self._on_host = self._resources.enter_context(closing(kernel.Listeners()))
        self._slow_questions = ThreadPoolExecutor(1, "fence-checkpoint")
        self._resources.callback(self._slow_questions.shutdown, wait=False, cancel_futures=True)
        self._watch(self._door, self._take_question)

    def _take(self, client: socket.socket, handler: Handler) -> None:
        """The proxy's port is open to the whole machine, and it may hold the login of the user's own."""
        with suppress(OSError):  # the client has gone
            if self._on_host.user_of(client.getpeername(), client.getsockname()) == self._uid:
                return super()._take(client, handler)
        return client.close()

    def dial_own(self, host: str, port: int) -> socket.socket | None:
        for address in filter(kernel.is_local, addresses_of(host)):
            with self._asking:
                self._door.send(marshal.dumps(((0, 0, 0), IS_OWN, (address, port), False)))
                is_own = self._replies.get()
            if is_own:
                return socket.create_connection((address, port))
        return None

    def _take_question(self) -> None:
        question = b""
        with suppress(ConnectionResetError):
            question = self._door.recv(65536)
        if not question:
            self._selector.unregister(self._door)
            return
        call, kind, destination, facts = marshal.loads(question)

        def answer(allowed: bool, *descriptors: int) -> None:
            socket.send_fds(self._door, [marshal.dumps((call, kind, destination, allowed))], descriptors)

        if kind == IS_OWN:
            self._replies.put(facts)
        elif kind == DATAGRAM:
            answer(self._asks_for_granted_name(destination, facts))
        elif kind == CONNECTED:
            try:
                with self._socket_to_name_server(destination[0], *facts) as replacement:
                    answer(True, replacement.fileno())
            except OSError:
                answer(False)
        else:
            self._judge_connection(destination[0], destination[1], answer)

    def _judge_connection(self, address: str, port: int, answer: Callable[[bool], None]) -> None:
        if (address, port) == (LOOPBACK[0], self.proxy_port) or self._is_granted(address, port):
            answer(True)
        elif kernel.is_local(address) and not self._on_host.reached_by(address, port):
            answer(False)  # it would have failed without the fence too
        elif (granted := self._names_with(port)) and not self._is_made_up(address):
            # It may have the address from /etc/hosts, or from a look-up that was let out.
            self._slow_questions.submit(lambda: answer(self._admits_after_looking_up(granted, address, port)))
        else:
            answer(self._admits_address(address, port))

    def _is_granted(self, address: str, port: int) -> bool:
        return any(self.allowed.covers(host, port) for host in (canonical(address), *self._names.hosts_at(address)))

    def _is_made_up(self, address: str) -> bool:
        return any(not self._names.is_granted(host) for host in self._names.hosts_at(address))

    def _names_with(self, port: int) -> list[str]:
        hosts = dict.fromkeys(endpoint.host for endpoint in self.allowed.endpoints if port in endpoint.ports)
        return [host for host in hosts if host != LOCALHOST and "*" not in host and not is_address(host)]

    def _admits_after_looking_up(self, granted: list[str], address: str, port: int) -> bool:
        self._names.look_up_all(granted)
        return self._admits_address(address, port)

    def _admits_address(self, address: str, port: int) -> bool:
        if self._is_granted(address, port):
            return True
        host = canonical(address)
        self.refuse(host if host == LOCALHOST else next(iter(self._names.hosts_at(address)), host), port)
        return False

    def _socket_to_name_server(self, asked_for: str, is_ipv6: bool, flags: int) -> socket.socket:
        """It takes the place of a UDP socket that the command connects, since what is sent on that cannot be seen."""
        address = asked_for if asked_for.startswith("127.") else LOOPBACK[0]  # c-ares minds where a reply is from
        if not (server := self._name_sockets.get(address)):
            server = socket.socket(type=socket.SOCK_DGRAM)
            self._watch(server, partial(self._names.take_query, server))
            server.bind((address, 0))
            self._name_sockets[address] = server
        client = socket.socket(socket.AF_INET6 if is_ipv6 else socket.AF_INET, socket.SOCK_DGRAM)
        client.connect((f"::ffff:{address}" if is_ipv6 else address, server.getsockname()[1]))
        client.setblocking(not flags & os.O_NONBLOCK)
        return client

    def _asks_for_granted_name(self, destination: Destination, message: bytes) -> bool:
        """A resolver that does not connect, such as musl's, takes replies only from the real name server."""
        query = Query.parse(message)
        if not query or destination not in self._resolver.servers:
            return False
        name = self._names.meant_by(query)
        if not name or name == LOCALHOST or (is_invalid(name) and not self._names.is_granted(name)):
            return False
        if not (is_granted := self._names.is_granted(name)):
            self.refuse(name, 443)
        return is_granted
