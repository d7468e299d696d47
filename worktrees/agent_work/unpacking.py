"""What a file holds inside archives, compression and blocks of base64."""

import base64
import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

MAX_DEPTH = 4
LARGEST_PART = 256 * 2**20
MOST_BYTES = 2**30  # of one file, unpacked
COMPRESSIONS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
# Long lines, and the shorter one that ends them.
BASE64_BLOCK = re.compile(
    rb"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{60,}+(?:\s++[A-Za-z0-9+/]{60,}+)*+(?:\s++[A-Za-z0-9+/]++(?==*+\W?\r?$))?=*",
    re.MULTILINE,
)
# A zip file with a password raises RuntimeError.
UNREADABLE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.error)


def layers(content: bytes) -> Iterator[bytes]:
    """The content itself, and then everything that is packed in it."""
    size = 0
    for layer in _layers(content, MAX_DEPTH):
        yield layer
        size += len(layer)
        if size > MOST_BYTES:
            return


def _layers(content: bytes, depth: int) -> Iterator[bytes]:
    yield content
    if depth:
        with suppress(*UNREADABLE):
            for part in _parts(content):
                yield from _layers(part, depth - 1)


def _parts(content: bytes) -> Iterator[bytes]:
    file = io.BytesIO(content)
    decompress = next((opener for magic, opener in COMPRESSIONS.items() if content.startswith(magic)), None)
    if content.startswith(b"PK\x03\x04"):
        yield from _zip_members(file)
    elif (decompress or content.startswith(b"ustar", 257)) and tarfile.is_tarfile(file):
        yield from _tar_members(file)
    elif decompress:
        with decompress(io.BytesIO(content)) as stream:
            yield stream.read(LARGEST_PART)
    else:
        for block in BASE64_BLOCK.finditer(content):
            letters = b"".join(block[0].split()).rstrip(b"=")
            yield base64.b64decode(letters + b"A" * (-len(letters) % 4)).removesuffix(b"\0" * (-len(letters) % 4))


def _zip_members(file: io.BytesIO) -> Iterator[bytes]:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            with suppress(*UNREADABLE), archive.open(member) as stream:
                yield stream.read(LARGEST_PART)


def _tar_members(file: io.BytesIO) -> Iterator[bytes]:
    with tarfile.open(fileobj=file) as archive:
        for member in archive:
            if member.isfile() and (stream := archive.extractfile(member)):
                yield stream.read(LARGEST_PART)
            if member.offset_data + member.size > MOST_BYTES:  # skipping a member means decompressing it
                return
