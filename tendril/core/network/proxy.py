"""Tendril's web proxy for one command. It admits granted hosts only, and goes on through the user's own proxy."""

import socket
import ssl
from base64 import b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import NamedTuple, Self
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from tendril.core.network import relay
from tendril.core.network.hosts import LOCALHOST, Endpoint, Refusal
from tendril.core.network.relay import Connection

LONGEST_HEAD = 64 * 1024
HEAD_SECONDS = 60
END_OF_HEAD = b"\r\n\r\n"
HOP_HEADERS = ("connection", "keep-alive", "proxy-connection", "proxy-authorization")

Dial = Callable[[str, int], socket.socket]


@dataclass(frozen=True)
class UserProxy:
    """What the user's own proxy variables say."""

    http: str = ""
    https: str = ""
    bypass: str = ""

    @classmethod
    def named_in(cls, env: Mapping[str, str]) -> Self:
        def first(*names: str) -> str:
            return next((value for name in names for value in (env.get(name), env.get(name.upper())) if value), "")

        return cls(first("http_proxy", "all_proxy"), first("https_proxy", "all_proxy"), first("no_proxy"))

    def __bool__(self) -> bool:
        return bool(self.http or self.https)

    def for_target(self, target: Endpoint, *, tunnel: bool) -> SplitResult | None:
        url = self.https if tunnel else self.http
        if not url or target.host == LOCALHOST or proxy_bypass_environment(str(target), {"no": self.bypass}):
            return None
        return urlsplit(url if "://" in url else f"http://{url}")


class Request(NamedTuple):
    method: str
    url: SplitResult
    version: str
    headers: list[tuple[str, str]]

    @classmethod
    def parse(cls, head: bytes) -> Self:
        first, *lines = head.decode("latin-1").removesuffix("\r\n\r\n").split("\r\n")
        method, target, version = first.split(" ")
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        if method != "CONNECT" and url.scheme != "http":
            raise ValueError("not a request for a proxy")
        headers = [(name, value.strip()) for name, _, value in (line.partition(":") for line in lines)]
        return cls(method, url, version, headers)

    @property
    def is_tunnel(self) -> bool:
        return self.method == "CONNECT"

    @property
    def target(self) -> Endpoint:
        if not self.url.hostname or "*" in self.url.hostname:
            raise ValueError("no host")
        return Endpoint.parse(str(Endpoint(self.url.hostname, self.url.port or (443 if self.is_tunnel else 80))))

    def header(self, wanted: str) -> str:
        return next((value for name, value in self.headers if name.lower() == wanted), "")

    def passed_on(self, via: SplitResult | None) -> bytes:
        """Its head for the next hop, which gets the host as it was checked here."""
        path = (self.url.path or "/") + (f"?{self.url.query}" if self.url.query else "")
        headers = [f"{name}: {value}" for name, value in self.headers if name.lower() not in HOP_HEADERS]
        if self.is_tunnel:
            target, headers = str(self.target), [f"Host: {self.target}"]
        else:
            target = f"http://{str(self.target).removesuffix(':80')}{path}" if via else path
            headers.append("Connection: close")
        if via and via.username:
            login = f"{unquote(via.username)}:{unquote(via.password or '')}"
            headers.append(f"Proxy-Authorization: Basic {b64encode(login.encode()).decode()}")
        return "\r\n".join([f"{self.method} {target} {self.version}", *headers]).encode("latin-1") + END_OF_HEAD


class Proxy:
    def __init__(
        self,
        admits: Callable[[str, int], bool],
        dial: Dial,
        dial_own: Callable[[str, int], socket.socket | None],
        user_proxy: UserProxy,
    ) -> None:
        self._admits, self._dial, self._dial_own, self._user_proxy = admits, dial, dial_own, user_proxy

    def __call__(self, connection: Connection) -> None:
        client = connection.client
        client.settimeout(HEAD_SECONDS)
        try:
            request = Request.parse(_read_until(client, END_OF_HEAD))
            target = request.target
        except ValueError:
            return _reply(client, HTTPStatus.BAD_REQUEST, "Tendril's proxy cannot read this request.")
        host, port = target.host, target.ports[0]
        own = self._dial_own(host, port)  # NO_PROXY has no spelling of ::1, or of a range, that every client reads
        if not own and not self._admits(host, port):
            return _reply(client, HTTPStatus.FORBIDDEN, str(Refusal(host, port)))
        try:
            via = None if own else self._user_proxy.for_target(target, tunnel=request.is_tunnel)
            connection.server = server = own or (_dial_proxy(via, self._dial) if via else self._dial(host, port))
        except (OSError, ValueError) as error:
            return _reply(client, HTTPStatus.BAD_GATEWAY, f"Tendril's proxy cannot reach {target}: {error}")
        if not request.is_tunnel:
            server.sendall(request.passed_on(via))
            return connection.join(server, lambda: _send_body(request, connection, server))
        if via:
            server.sendall(request.passed_on(via))
            answer = _read_until(server, END_OF_HEAD)
            client.sendall(answer)
            if not answer.partition(b" ")[2].startswith(b"2"):  # the connection must not serve a second request
                return None
        else:
            client.sendall(b"HTTP/1.1 200 Connection established" + END_OF_HEAD)
        return connection.join(server)


def _dial_proxy(via: SplitResult, dial: Dial) -> socket.socket:
    if via.scheme not in ("http", "https") or not via.hostname:
        raise ValueError("your own proxy must be an http:// or https:// one")
    server = dial(via.hostname, via.port or (443 if via.scheme == "https" else 80))
    if via.scheme == "http":
        return server
    return ssl.create_default_context().wrap_socket(server, server_hostname=via.hostname)


def _send_body(request: Request, connection: Connection, server: socket.socket) -> None:
    """Pass on one request only: a second could name another host."""
    client = connection.client
    if "chunked" in request.header("transfer-encoding").lower():
        while size := int((line := _read_until(client, b"\n")).partition(b";")[0], 16):
            server.sendall(line)
            _send_exactly(client, server, size + len(b"\r\n"))
        server.sendall(line)
        while line.strip():  # trailers
            server.sendall(line := _read_until(client, b"\n"))
    else:
        _send_exactly(client, server, int(request.header("content-length") or 0))
    if client.recv(1):
        connection.cut()
    else:
        server.shutdown(socket.SHUT_WR)


def _send_exactly(source: socket.socket, target: socket.socket, size: int) -> None:
    while size:
        if not (data := source.recv(min(size, relay.CHUNK))):
            raise ConnectionError("the request ended early")
        target.sendall(data)
        size -= len(data)


def _read_until(source: socket.socket, end: bytes) -> bytes:
    """Leaves what follows unread, since that belongs to the tunnel or the body."""
    data = bytearray()
    while not data.endswith(end):
        if len(data) > LONGEST_HEAD:
            raise ConnectionError("the head is too long")
        # Up to three bytes of the end may have come already.
        missing = next(len(end) - have for have in reversed(range(len(end))) if data.endswith(end[:have]))
        if not (more := source.recv(missing)):
            raise ConnectionError("the head ended early")
        data += more
    return bytes(data)


def _reply(client: socket.socket, status: HTTPStatus, text: str) -> None:
    body = f"{text}\n".encode()
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}"
    client.sendall(f"{head}\r\nConnection: close".encode() + END_OF_HEAD + body)
    client.shutdown(socket.SHUT_WR)
    while client.recv(relay.CHUNK):  # closing with its body unread would reset the connection, and lose the reply
        pass
