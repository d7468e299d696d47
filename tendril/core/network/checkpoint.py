"""The worker's half of the seccomp fence. It tells the launcher whether an address belongs to a granted host."""

import marshal
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from tendril.core.network import kernel, names
from tendril.core.network.gateway import Gateway
from tendril.core.network.hosts import LOCALHOST, Allowed, Refusal, canonical, is_address
from tendril.core.network.proxy import UserProxy

FRESH_SECONDS = 5  # after which a name is looked up again for an address that it did not have
LOOK_UPS = 16  # at once


class Checkpoint(Gateway):
    def __init__(
        self, allowed: Allowed, user_proxy: UserProxy, on_refusal: Callable[[Refusal], object], door: socket.socket
    ) -> None:
        super().__init__(allowed, user_proxy, on_refusal)
        self._door = self._resources.enter_context(door)
        self._addresses: dict[str, set[str]] = {}
        self._looked_up: dict[str, float] = {}

    def _start(self) -> None:
        self._name_servers = set(map(canonical, names.name_servers()))
        self._on_host = self._resources.enter_context(closing(kernel.Listeners()))
        # A look-up can take seconds, which must hold up neither the proxy nor the end of the command.
        self._slow_questions = ThreadPoolExecutor(1, "fence-checkpoint")
        self._resources.callback(self._slow_questions.shutdown, wait=False, cancel_futures=True)
        self._watch(self._door, self._take_question)

    def _take_question(self) -> None:
        question = b""
        with suppress(ConnectionResetError):
            question = self._door.recv(65536)
        if not question:
            self._selector.unregister(self._door)
            return
        key, tcp, destinations = marshal.loads(question)

        def answer(allowed: bool) -> None:
            self._door.send(marshal.dumps((key, tcp, destinations, allowed)))

        address, port = destinations[0]  # only datagrams go to several at once
        if all(self._is_granted(one[0], one[1], tcp) for one in destinations):
            answer(True)
        elif not tcp or (kernel.is_local(address) and not self._on_host.reached_by(address, port)):
            answer(False)  # the second would have failed without the fence too
        elif self._names_with(port):
            self._slow_questions.submit(lambda: answer(self._admits_by_name(canonical(address), port)))
        else:
            answer(self.admits(canonical(address), port))

    def _is_granted(self, address: str, port: int, tcp: bool) -> bool:
        host = canonical(address)
        if port == 53 and host in self._name_servers:
            return True
        return tcp and ((address, port) == ("127.0.0.1", self.proxy_port) or self.allowed.covers(host, port))

    def _names_with(self, port: int) -> list[str]:
        hosts = dict.fromkeys(endpoint.host for endpoint in self.allowed.endpoints if port in endpoint.ports)
        return [host for host in hosts if host != LOCALHOST and "*" not in host and not is_address(host)]

    def _admits_by_name(self, address: str, port: int) -> bool:
        granted = self._names_with(port)
        if any(address in self._addresses.get(name, ()) for name in granted):
            return True
        with ThreadPoolExecutor(LOOK_UPS, "fence-look-up") as pool:
            if any(address in found for found in pool.map(self._look_up, granted)):
                return True
        self.refuse(address, port)
        return False

    def _look_up(self, name: str) -> set[str]:
        """Every address that the name has had, since a server may give out only some at a time."""
        known = self._addresses.setdefault(name, set())
        if time.monotonic() >= self._looked_up.get(name, -FRESH_SECONDS) + FRESH_SECONDS:
            with suppress(OSError):
                known.update(canonical(str(found[4][0])) for found in socket.getaddrinfo(name, None))
            self._looked_up[name] = time.monotonic()
        return known
