"""Answers a command's name look-ups. Only a granted name is asked for outside; any other gets a made-up address."""

import socket
import struct
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import IPv4Network, ip_address
from typing import NamedTuple, Self

from tendril.core.network.hosts import LOCALHOST, NAME, Allowed, canonical
from tendril.core.network.names import ResolverSettings

MADE_UP = IPv4Network("198.19.0.0/16")  # reserved for benchmarks, so no real server has one
RECORD_TYPES, CLASS_IN = {4: 1, 6: 28}, 1  # A and AAAA, by IP version
IS_REPLY, ANSWERED, TRY_AGAIN, NO_SUCH_NAME = 0x8000, 0x8180, 0x8182, 0x8183
HEADER = struct.Struct("!HHHHHH")
LONGEST_MESSAGE, MOST_RECORDS = 512, 8  # that many fit beside the longest name
FRESH_SECONDS = 5
LOOK_UPS = 16  # at once


class Query(NamedTuple):
    number: int
    question: bytes
    name: str  # empty if no host could have it
    kind: int

    @classmethod
    def parse(cls, message: bytes) -> Self | None:
        labels, position = [], HEADER.size
        try:
            number, flags, questions, *_ = HEADER.unpack_from(message)
            while length := message[position]:
                labels.append(message[position + 1 : position + 1 + length].decode("latin-1"))
                position += 1 + length
            (kind,) = struct.unpack_from("!H2x", message, position + 1)
        except (IndexError, struct.error):
            return None
        if flags & IS_REPLY or questions != 1:
            return None
        name = ".".join(labels).lower()
        is_host = NAME.fullmatch(name) and "*" not in name and not name.endswith(".arpa")
        return cls(number, message[HEADER.size : position + 5], canonical(name) if is_host else "", kind)

    def reply(self, addresses: Sequence[str], failure: int = NO_SUCH_NAME) -> bytes:
        records = [
            struct.pack("!HHHIH", 0xC000 | HEADER.size, self.kind, CLASS_IN, 60, len(one.packed)) + one.packed
            for one in map(ip_address, addresses[:MOST_RECORDS])
            if RECORD_TYPES[one.version] == self.kind
        ]
        header = HEADER.pack(self.number, ANSWERED if addresses else failure, 1, len(records), 0, 0)
        return header + self.question + b"".join(records)


class NameServer:
    def __init__(
        self,
        allowed: Allowed,
        on_outage: Callable[[str, OSError | None], object],
        settings: ResolverSettings,
        open_entrance: Callable[[str, str], object] | None = None,
    ) -> None:
        """With `open_entrance`, a granted name gets a made-up address too, and that is called to listen there."""
        self._allowed, self._on_outage, self._settings = allowed, on_outage, settings
        self._open_entrance = open_entrance
        self._made_up: dict[str, str] = {}
        self._hosts_at: dict[str, set[str]] = {}  # for ever, since a server may give out only some addresses at a time
        self._found: dict[str, tuple[float, list[str]]] = {}
        # A look-up can take seconds, which must hold up neither the proxy nor the end of the command.
        self._pool = ThreadPoolExecutor(LOOK_UPS, "fence-look-up")

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def take_query(self, server: socket.socket) -> None:
        message, came_to, _, client = server.recvmsg(LONGEST_MESSAGE, 64)

        def send(reply: bytes) -> None:
            server.sendmsg([reply], came_to, 0, client)  # from the address that was asked, whichever it is

        if not (query := Query.parse(message)):
            return
        name = self.meant_by(query)
        if self.is_granted(name):
            entrance = self._entrance_for(name)
            self._pool.submit(lambda: send(self._reply_from_outside(query, name, entrance)))
        elif name in (LOCALHOST, socket.gethostname().lower()):
            send(query.reply(["127.0.0.1"]))
        elif not name or is_invalid(name):
            send(query.reply([]))
        else:
            send(query.reply(self._make_up(name)))  # only the connection shows which port to grant

    def meant_by(self, query: Query) -> str:
        """Its name, without a search domain that the command's resolver seems to have added."""
        if not self.is_granted(query.name):
            for domain in self._settings.search:
                short = query.name.removesuffix(f".{domain}")
                was_expanded = short.count(".") < self._settings.dots or is_invalid(short) or self.is_granted(short)
                if short != query.name and was_expanded:
                    return short
        return query.name

    def is_granted(self, name: str) -> bool:
        return name != LOCALHOST and bool(self._allowed.ports_of(name))

    def hosts_at(self, address: str) -> list[str]:
        return sorted(self._hosts_at.get(canonical(address), ()))

    def look_up_all(self, granted: Sequence[str]) -> None:
        """So that `hosts_at` knows them."""
        for look_up in [self._pool.submit(self._look_up, name) for name in granted]:
            with suppress(OSError):
                look_up.result()

    def _entrance_for(self, name: str) -> list[str]:
        if not self._open_entrance:
            return []
        for address in (made_up := self._make_up(name)):
            self._open_entrance(name, address)
        return made_up

    def _make_up(self, name: str) -> list[str]:
        if name not in self._made_up:
            if len(self._made_up) >= MADE_UP.num_addresses - 2:
                return []
            address = self._made_up[name] = str(MADE_UP[len(self._made_up) + 1])
            self._hosts_at[address] = {name}
        return [self._made_up[name]]

    def _reply_from_outside(self, query: Query, name: str, entrance: list[str]) -> bytes:
        try:
            real = self._look_up(name)
        except OSError as error:
            self._on_outage(name, error)
            return query.reply([], TRY_AGAIN if error.errno == socket.EAI_AGAIN else NO_SUCH_NAME)
        self._on_outage(name, None)
        return query.reply(entrance or [address for address in real if ":" not in address] or real)

    def _look_up(self, name: str) -> list[str]:
        at, addresses = self._found.get(name, (0, []))
        if not addresses or time.monotonic() - at > FRESH_SECONDS:
            addresses = [str(found[4][0]) for found in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)]
            self._found[name] = (time.monotonic(), addresses)
            for address in () if self._open_entrance else addresses:
                self._hosts_at.setdefault(canonical(address), set()).add(name)
        return addresses


def is_invalid(name: str) -> bool:
    """Tests count on such a look-up to fail."""
    return name.rpartition(".")[2] == "invalid"
