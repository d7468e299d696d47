"""Name look-ups inside a network namespace. Each name gets a made-up address, and none is asked for outside."""

import re
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv4Network
from pathlib import Path

from tendril.core.network.hosts import NAME, Allowed, canonical

MADE_UP = IPv4Network("198.19.0.0/16")  # reserved for benchmarks, so no real server has one
TYPE_A, CLASS_IN = 1, 1
ANSWERED, NO_SUCH_NAME = 0x8180, 0x8183
HEADER = struct.Struct("!HHHHHH")
NAME_CACHE = "/var/run/nscd/socket"  # it would answer in our place


class Addresses:
    def __init__(self) -> None:
        self._by_name: dict[str, str] = {}
        self._by_address: dict[str, str] = {}

    def of(self, name: str) -> str | None:
        if name not in self._by_name and len(self._by_name) < MADE_UP.num_addresses - 2:
            address = self._by_name[name] = str(MADE_UP[len(self._by_name) + 1])
            self._by_address[address] = name
        return self._by_name.get(name)

    def host_at(self, address: str) -> str:
        return self._by_address.get(address) or canonical(address)


def answer(query: bytes, address_of: Callable[[str], str | None]) -> bytes | None:
    """The reply to a DNS query, or None if it is not one."""
    labels, position = [], HEADER.size
    try:
        while length := query[position]:
            labels.append(query[position + 1 : position + 1 + length].decode("latin-1"))
            position += 1 + length
        (kind,) = struct.unpack_from("!H2x", query, position + 1)
    except (IndexError, struct.error):
        return None
    name = ".".join(labels).lower()
    is_host = NAME.fullmatch(name) and "*" not in name and not name.endswith(".arpa")
    address = address_of(canonical(name)) if is_host else None
    record = b""
    if address and kind == TYPE_A:
        record = struct.pack("!HHHIH", 0xC000 | HEADER.size, TYPE_A, CLASS_IN, 60, 4) + socket.inet_aton(address)
    header = HEADER.pack(HEADER.unpack_from(query)[0], ANSWERED if address else NO_SUCH_NAME, 1, bool(record), 0, 0)
    return header + query[HEADER.size : position + 5] + record


def system_files(allowed: Allowed) -> dict[str, str]:
    """What to lay over the system's files, so that every name but the machine's own is asked of `answer`."""
    files = {
        "/etc/resolv.conf": "nameserver 127.0.0.1\n",
        "/etc/nsswitch.conf": re.sub(r"(?m)^\s*hosts:.*", "hosts: files dns", _read("/etc/nsswitch.conf")),
        "/etc/hosts": _own_names(allowed),
        NAME_CACHE: "",
    }
    return {path: text for path, text in files.items() if Path(path).exists()}


def name_servers() -> set[str]:
    return set(re.findall(r"(?m)^nameserver\s+([^\s%]+)", _read("/etc/resolv.conf"))) or {"127.0.0.1"}


def _own_names(allowed: Allowed) -> str:
    lines = ["127.0.0.1 localhost"]
    for line in _read("/etc/hosts").splitlines():
        address, *names = line.partition("#")[0].split() or [""]
        if address == "::1" or address.startswith("127."):
            # A granted name means the server outside, though it is on this machine.
            names = [name for name in names if canonical(name) == "localhost" or not allowed.ports_of(name.lower())]
            lines += [f"{address} {' '.join(names)}"] if names else []
    return "\n".join(dict.fromkeys(lines)) + "\n"


def _read(path: str) -> str:
    with suppress(OSError):
        return Path(path).read_text(errors="surrogateescape")
    return ""
