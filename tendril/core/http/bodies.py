"""Reading a request's body within limits, as JSON that both databases can store."""

import codecs
import io
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import orjson

from tendril.core.errors import Invalid, TooLarge

MAX_BYTES = 2 * 1024 * 1024
MAX_BULK_BYTES = 32 * 1024 * 1024
MAX_DEPTH = 100
MAX_CONTAINERS = 1_000_000  # an empty array is two bytes to send, and about a hundred to hold
UNSTORABLE = re.compile("[\0\ud800-\udfff]")
STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


class Body(io.RawIOBase):
    """The body as a file that refuses to be longer than `limit`. Django alone reads a chunked body as empty."""

    def __init__(self, environ: Mapping[str, Any], limit: int) -> None:
        self._source, self._limit = environ["wsgi.input"], limit
        self._chunked = "HTTP_TRANSFER_ENCODING" in environ
        self._left = limit + 1 if self._chunked else int(environ.get("CONTENT_LENGTH") or 0)
        if self._left > limit and not self._chunked:
            raise self._too_large()

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        size = self._left if size < 0 else min(size, self._left)
        chunk = self._source.read(size) if size else b""
        self._left -= len(chunk)
        if self._chunked and not self._left:
            raise self._too_large()
        return chunk

    def readall(self) -> bytes:
        return b"".join(iter(self.read, b""))

    def readinto(self, buffer: Any) -> int:
        chunk = self.read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def _too_large(self) -> TooLarge:
        return TooLarge("BODY_TOO_LARGE", f"The body is over {self._limit:,} bytes.", "Send less in one request.")


def parse(body: bytes) -> Any:
    """Return the JSON value of a body; an empty one is `{}`."""
    body = body.removeprefix(codecs.BOM_UTF8)
    if not body or body.isspace():
        return {}
    brackets = _opening_brackets(body)
    if brackets > MAX_CONTAINERS and _opening_brackets(STRING.sub(b"", body)) > MAX_CONTAINERS:
        detail = f"The body holds over {MAX_CONTAINERS:,} arrays and objects."
        raise TooLarge("BODY_TOO_LARGE", detail, "Send less in one request.")
    try:
        value = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        if "surrogate" in error.msg:
            with suppress(ValueError, RecursionError):
                check(json.loads(body))  # this parser lets the text through, so the field can be named
        raise Invalid("INVALID_JSON", f"The body is not valid JSON: {error}.", "Send JSON, in UTF-8.") from None
    # Two scans of the bytes spare nearly every body the walk.
    if b"\\u0000" in body or (brackets > MAX_DEPTH and _too_deep(value)):
        check(value)
    return value


def check(value: Any) -> None:
    """Refuse deep nesting, NUL and lone surrogates, naming the field."""
    _check(value, [])


def _check(value: Any, path: list[tuple[str | int, Any]]) -> None:
    """`path` holds each key or index with its member. It is spelt out only for a refusal, to keep the walk cheap."""
    if isinstance(value, str):
        if found := UNSTORABLE.search(value):
            what = "a NUL character" if found[0] == "\0" else "a lone surrogate"
            raise Invalid("INVALID_TEXT", f"{_name(path)} holds {what}.", "Remove it: text cannot be stored with it.")
    elif isinstance(value, dict | list):
        if len(path) >= MAX_DEPTH:
            raise Invalid("TOO_DEEP", f"{_name(path[:2])} is nested over {MAX_DEPTH} levels deep.", "Flatten it.")
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(key, str):
                _check(key, path)
            if isinstance(member, (str, dict, list)):
                path.append((key, member))
                _check(member, path)
                path.pop()


def _name(path: list[tuple[str | int, Any]]) -> str:
    return "".join(_step(key, member) for key, member in path).removeprefix(".")[:300] or "The body"


def _step(key: str | int, member: Any) -> str:
    if isinstance(key, str):
        return f".{key}"
    row_id = member.get("id") if isinstance(member, dict) else None
    return f"[{key}] (id {row_id!r:.100})" if isinstance(row_id, str | int) else f"[{key}]"


def _opening_brackets(text: bytes) -> int:
    return text.count(b"[") + text.count(b"{")


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [each.values() if type(each) is dict else each for each in level if type(each) in (dict, list)]
        if not containers:
            return False
        level = [member for container in containers for member in container]
    return True
