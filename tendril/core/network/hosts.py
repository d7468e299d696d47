"""Hosts and ports: how a grant is written, what it covers, and what a refusal says."""

import ipaddress
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple, Self
from urllib.parse import urlsplit

EVERYTHING = "*"
LOCALHOST = "localhost"
WEB_PORTS = (80, 443)
USUAL_PORTS = {
    "http": 80,
    "ws": 80,
    "https": 443,
    "wss": 443,
    "ssh": 22,
    "git": 9418,
    "ftp": 21,
    "postgres": 5432,
    "postgresql": 5432,
    "postgis": 5432,
    "psql": 5432,
    "pgsql": 5432,
    "mysql": 3306,
    "mysql2": 3306,
    "mariadb": 3306,
    "mssql": 1433,
    "sqlserver": 1433,
    "oracle": 1521,
    "redis": 6379,
    "rediss": 6379,
    "valkey": 6379,
    "mongodb": 27017,
    "memcached": 11211,
    "bolt": 7687,
    "amqp": 5672,
    "amqps": 5671,
    "nats": 4222,
    "mqtt": 1883,
    "mqtts": 8883,
    "kafka": 9092,
    "smtp": 25,
    "smtps": 465,
    "ldap": 389,
    "ldaps": 636,
}
NAME = re.compile(r"(\*\.)?[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
HOST_AND_PORT = re.compile(r"(\[[^\]]+\]|[^:]+)(?::([0-9]{1,5}))?")
URL = re.compile(r"""([a-z][a-z0-9+.-]{0,30})://([^\s/?#"'<>|]+)""", re.IGNORECASE)


class Endpoint(NamedTuple):
    host: str  # as `canonical` gives it; in a grant it may begin with "*."
    port: int | None = None  # None is the web's two ports

    @classmethod
    def parse(cls, text: str) -> Self:
        match = HOST_AND_PORT.fullmatch(text)
        host = canonical(match[1]) if match else ""
        port = int(match[2]) if match and match[2] else None
        if not (is_address(host) or NAME.fullmatch(host)) or (port is not None and not 0 < port < 2**16):
            raise ValueError('must be a host such as "api.example.com", "*.example.com" or "localhost:5432", or "*"')
        return cls(host, port)

    @property
    def ports(self) -> tuple[int, ...]:
        return (self.port,) if self.port else WEB_PORTS

    def names(self, host: str) -> bool:
        return host.endswith(self.host[1:]) if self.host.startswith("*.") else host == self.host

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host


def canonical(host: str) -> str:
    """One spelling for each host. 127.0.0.1 and ::1 are `localhost`."""
    host = host.strip("[]").removesuffix(".").lower()
    if not host.isascii():
        with suppress(UnicodeError):
            return host.encode("idna").decode()
    if is_address(host):
        address = ipaddress.ip_address(host)
        host = str(getattr(address, "ipv4_mapped", None) or address)
    is_local = host in ("127.0.0.1", "::1", "0.0.0.0", "::") or (host.endswith(".localhost") and "*" not in host)
    return LOCALHOST if is_local else host


def is_address(host: str) -> bool:
    if ":" not in host and not host[-1:].isdigit():  # the quick answer for nearly every name
        return False
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def in_urls(text: str) -> list[str]:
    """The exact "host:port" of each URL in the text. A URL whose port cannot be known gives nothing."""
    found = []
    for scheme, authority in URL.findall(text):
        usual = next((USUAL_PORTS[word] for word in scheme.lower().split("+") if word in USUAL_PORTS), None)
        servers = authority.rpartition("@")[2].partition(";")[0].split(",")  # a replica set lists several
        for server in servers[:1] if usual in WEB_PORTS else servers:  # GOPROXY ends in ",direct"
            with suppress(ValueError):
                parts = urlsplit(f"//{server}")
                if parts.hostname and "*" not in server and (port := parts.port or usual):
                    found.append(str(Endpoint.parse(str(Endpoint(parts.hostname, port)))))
    return list(dict.fromkeys(found))


class Allowed:
    """What one command may reach."""

    def __init__(self, hosts: Iterable[str]) -> None:
        self.endpoints = [Endpoint.parse(host) for host in dict.fromkeys(hosts)]

    def ports_of(self, host: str) -> set[int]:
        return {port for endpoint in self.endpoints if endpoint.names(host) for port in endpoint.ports}

    def covers(self, host: str, port: int) -> bool:
        return port in self.ports_of(host)


@dataclass(frozen=True)
class Grant:
    hosts: tuple[str, ...]
    reason: str

    def __str__(self) -> str:
        return f"The network allows {', '.join(self.hosts)} ({self.reason})."


@dataclass(frozen=True)
class Refusal:
    host: str
    port: int

    @property
    def entry(self) -> str:
        """What to add to `hosts`."""
        is_web = self.port in WEB_PORTS and self.host != LOCALHOST
        return str(Endpoint(self.host, None if is_web else self.port))

    @property
    def config_line(self) -> str:
        return f'hosts = ["{self.entry}"]'

    def __str__(self) -> str:
        advice = f"To allow it, add `{self.config_line}` under [sandbox] in .tendril.toml on the base branch."
        return f"The sandbox refused a connection to {Endpoint(self.host, self.port)}. {advice}"


Observer = Callable[[Grant | Refusal], object]
_observer: ContextVar[Observer | None] = ContextVar("network_observer", default=None)


@contextmanager
def observed_by(observer: Observer) -> Iterator[None]:
    """Hear each grant and refusal once, of every checkout that this thread borrows meanwhile. Any thread may call."""
    heard: set[Grant | Refusal] = set()
    lock = threading.Lock()

    def once(news: Grant | Refusal) -> None:
        with lock:
            if news not in heard:
                heard.add(news)
                observer(news)

    token = _observer.set(once)
    try:
        yield
    finally:
        _observer.reset(token)


def current_observer() -> Observer:
    return _observer.get() or (lambda news: None)
