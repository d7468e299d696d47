"""Callers that each send a request as soon as their last is answered."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import urlsplit

from tests.support.servers import Server

CALLERS = 16


class Connection:
    """A keep-alive HTTP/1.1 client, small enough to leave the cores to the server."""

    def __init__(self, url: str, token: str) -> None:
        self.address, self.token = urlsplit(url), token
        self.streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def send(self, method: str, path: str, body: Any = None, expect: int = 200) -> bytes:
        self.streams = self.streams or await asyncio.open_connection(self.address.hostname, self.address.port)
        reader, writer = self.streams
        payload = b"" if body is None else json.dumps(body).encode()
        kind = "" if body is None else "Content-Type: application/json\r\n"
        writer.write(
            f"{method} {path} HTTP/1.1\r\nHost: {self.address.netloc}\r\nAuthorization: Bearer {self.token}\r\n"
            f"{kind}Content-Length: {len(payload)}\r\n\r\n".encode()
            + payload
        )
        status_line, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().lower().split("\r\n")
        headers = dict(line.split(": ", 1) for line in lines if ": " in line)
        if headers.get("transfer-encoding") == "chunked":
            reply = b""
            while size := int(await reader.readline(), 16):
                reply += (await reader.readexactly(size + 2))[:-2]
            await reader.readline()
        else:
            reply = await reader.readexactly(int(headers.get("content-length", 0)))
        if headers.get("connection") == "close":
            self.close()
        if int(status_line.split()[1]) != expect:
            raise RuntimeError(f"{self.address.netloc} {method} {path}: {status_line} {reply[:200]!r}")
        return reply

    def close(self) -> None:
        if self.streams:
            self.streams[1].close()
        self.streams = None


async def rate(steps: list[Callable[[], Awaitable[object]]], seconds: float) -> float:
    """How many steps end each second, with one caller repeating each."""
    started = time.perf_counter()

    async def repeat(step: Callable[[], Awaitable[object]]) -> int:
        done = 0
        while time.perf_counter() < started + seconds:
            await step()
            done += 1
        return done

    return sum(await asyncio.gather(*map(repeat, steps))) / (time.perf_counter() - started)


def get_rate(server: Server, path: Callable[[], str], seconds: float) -> float:
    async def measure() -> float:
        connections = [Connection(server.url, server.token) for _ in range(CALLERS)]
        try:
            return await rate([lambda own=own: own.send("GET", path()) for own in connections], seconds)
        finally:
            for connection in connections:
                connection.close()

    return asyncio.run(measure())
