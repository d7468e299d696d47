"""Reading a long JSON file one value at a time, in time and memory that are linear in that value.

This only finds where a value ends, and orjson parses it. Streaming parsers such as ijson take quadratic time or memory
on deep nesting, long keys and long strings, and offer no limit on any of them.
"""

import re
from collections.abc import Iterator
from typing import IO, Any

import orjson

from tendril.core.errors import Invalid, TooLarge
from tendril.core.http.bodies import MAX_DEPTH

CHUNK_BYTES = 2**16
MAX_VALUE_BYTES = 128 * 2**20  # more than a bulk and a PATCH of every field can put into one task

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_SPACE = re.compile(rb"[ \t\r\n]*+")
_SCALAR = re.compile(_STRING + rb'|[^"\[\]{},:\s]*+', re.DOTALL)
_UP_TO_A_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|' + _STRING + rb")*+", re.DOTALL)


class JsonStream:
    def __init__(self, source: IO[bytes]) -> None:
        self._source = source
        self._buffer = b""
        self._start = 0  # of what has not been taken yet

    def peek(self, size: int = 1) -> bytes:
        """The next bytes after any white space; none at the end of the file."""
        while True:
            self._start += self._length(_SPACE, 0)
            if len(self._buffer) - self._start >= size or not self._read_more():
                return self._buffer[self._start : self._start + size]

    def value(self) -> Any:
        length = self._container_length() if self.peek() in (b"[", b"{") else self._scalar_length()
        _require_size(length)
        text = self._buffer[self._start : self._start + max(length, 1)]
        self._start += length
        try:
            return orjson.loads(text)
        except orjson.JSONDecodeError as error:
            raise _not_json(_cause(error, text)) from None

    def array_values(self) -> Iterator[Any]:
        """The values of the array that comes next."""
        for _ in self._members(b"[", b"]"):
            yield self.value()

    def object_keys(self) -> Iterator[str]:
        """The keys of the object that comes next. The caller reads the value after each."""
        for _ in self._members(b"{", b"}"):
            if self.peek() != b'"':
                raise _not_json("expected a key")
            key = self.value()
            self._take(b":")
            yield key

    def _members(self, opening: bytes, closing: bytes) -> Iterator[None]:
        self._take(opening)
        if self.peek() != closing:
            yield
            while self.peek() == b",":
                self._take(b",")
                yield
        self._take(closing)

    def _take(self, mark: bytes) -> None:
        found = self.peek()
        if found != mark:
            raise _not_json(f"expected a comma or {mark.decode()}" if found else "the file is cut short")
        self._start += 1

    def _scalar_length(self) -> int:
        while True:
            length = self._length(_SCALAR, 0)
            may_go_on = self._byte(length) == b"" or (length == 0 and self._byte(0) == b'"')
            if not may_go_on:
                return length
            if not self._read_more():
                return len(self._buffer) - self._start

    def _container_length(self) -> int:
        length = depth = 0
        while True:
            length += self._length(_UP_TO_A_BRACKET, length)
            found = self._byte(length)
            if found in (b"", b'"'):  # the buffer ends here, or inside this string
                if not self._read_more():
                    return len(self._buffer) - self._start
                continue
            length += 1
            depth += 1 if found in b"[{" else -1
            if depth == 0:
                return length
            if depth > MAX_DEPTH:
                raise Invalid("TOO_DEEP", f"this is nested too deep: over {MAX_DEPTH} levels.", "Flatten it.")

    def _length(self, pattern: re.Pattern[bytes], offset: int) -> int:
        match = pattern.match(self._buffer, self._start + offset)
        return match.end() - match.start() if match else 0

    def _byte(self, offset: int) -> bytes:
        return self._buffer[self._start + offset : self._start + offset + 1]

    def _read_more(self) -> bool:
        """Double what is held, so that scanning an unfinished string again stays linear overall."""
        held = len(self._buffer) - self._start
        _require_size(held)
        more = self._source.read(max(CHUNK_BYTES, min(held, MAX_VALUE_BYTES - held)))
        self._buffer, self._start = self._buffer[self._start :] + more, 0
        return bool(more)


def _require_size(length: int) -> None:
    if length > MAX_VALUE_BYTES:
        hint = "Shorten it, or look for a quote or a bracket that is never closed."
        raise TooLarge("BODY_TOO_LARGE", f"this is over {MAX_VALUE_BYTES:,} bytes.", hint)


def _not_json(cause: str) -> Invalid:
    return Invalid("INVALID_JSON", f"this is not valid JSON ({cause}).")


def _cause(error: orjson.JSONDecodeError, text: bytes) -> str:
    try:
        text.decode()
    except UnicodeDecodeError:  # orjson blames surrogates for these
        return "it holds bytes that are not UTF8"
    return "a number is out of range" if "infinity" in error.msg else error.msg
