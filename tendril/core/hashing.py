"""Telling whether a value is still the same, without keeping it."""

import hashlib


def digest_of(value: object) -> str:
    """For plain data. These are stored, so the way in which they are made must not change."""
    return hashlib.sha256(repr(value).encode()).hexdigest()
