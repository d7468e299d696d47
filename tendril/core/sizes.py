"""Amounts of memory and disk, as people write and read them."""

import re

UNITS = "KMGT"
SIZE = re.compile(r"\s*([0-9]{1,15}(?:\.[0-9]+)?)\s*([KMGT])(?:i?B)?\s*", re.IGNORECASE | re.ASCII)


def to_bytes(text: str) -> int:
    """Units are powers of 1024, as for Docker and systemd."""
    match = SIZE.fullmatch(text)
    size = int(float(match[1]) * 1024 ** (UNITS.index(match[2].upper()) + 1)) if match else 0
    if not size:
        raise ValueError('must be a size above zero with a unit, such as "500M" or "8G"')
    return size


def to_text(size: int) -> str:
    power = min(max((size.bit_length() - 1) // 10, 1), len(UNITS))
    return f"{round(size / 1024**power, 1):g}{UNITS[power - 1]}"
