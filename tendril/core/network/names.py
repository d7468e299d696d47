"""The system's settings for name look-ups: what they say, and what a namespace gets in their place."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tendril.core.network.hosts import Allowed, canonical
from tendril.core.network.kernel import DNS_PORT, NAME_CACHE, is_loopback


class ResolverSettings(NamedTuple):
    servers: frozenset[tuple[str, int]] = frozenset()
    search: tuple[str, ...] = ()  # domains, which are tried first for a name with fewer dots than `dots`
    dots: int = 1


def resolver_settings() -> ResolverSettings:
    text = _read("/etc/resolv.conf").lower()
    servers = re.findall(r"(?m)^nameserver\s+([^\s%]+)", text) or ["127.0.0.1"]
    search = " ".join(re.findall(r"(?m)^(?:search|domain)[ \t]+(.*)", text)).split()
    return ResolverSettings(
        frozenset((server, DNS_PORT) for server in servers),
        tuple(sorted((domain.strip(".") for domain in search), key=len, reverse=True)),
        int(next(iter(re.findall(r"(?m)^options.*\bndots:([0-9]+)", text)), 1)),
    )


def system_files(allowed: Allowed) -> dict[str, str]:
    """What to lay over the system's files, so that every name but the machine's own is asked of the worker."""
    files = {
        "/etc/resolv.conf": "nameserver 127.0.0.1\n",
        "/etc/nsswitch.conf": re.sub(r"(?m)^\s*hosts:.*", "hosts: files dns", _read("/etc/nsswitch.conf")),
        "/etc/hosts": _own_names(allowed),
        NAME_CACHE: "",
    }
    return {path: text for path, text in files.items() if Path(path).exists()}


def _own_names(allowed: Allowed) -> str:
    lines = ["127.0.0.1 localhost"]
    for line in _read("/etc/hosts").splitlines():
        address, *names = line.partition("#")[0].split() or [""]
        if is_loopback(address):
            # A granted name means the server outside, though it is on this machine.
            names = [name for name in names if canonical(name) == "localhost" or not allowed.ports_of(name.lower())]
            lines += [f"{address} {' '.join(names)}"] if names else []
    return "\n".join(dict.fromkeys(lines)) + "\n"


def _read(path: str) -> str:
    with suppress(OSError):
        return Path(path).read_text(errors="surrogateescape")
    return ""
