"""Replies that fit a model's context: no empty field, and every text and list cut to a stated size."""

import json
from collections.abc import Iterable
from typing import Any

from tendril import plain
from tendril.client import Json

PAGE_CHARS = 12_000  # of a description or a diff
FIELD_CHARS = 2_000
RECORD_CHARS = 12_000  # of a record's other fields together
ROW_CHARS = 200  # of a field in a list


def row(record: Json, names: Iterable[str]) -> Json:
    return {name: _cut(record[name], ROW_CHARS) for name in names if _has(record[name])}


def record(whole: Json, offset: int = 0) -> Json:
    """Small fields stay whole. The large ones share the room that is left."""
    given = {name: value for name, value in whole.items() if _has(value) and name != "description"}
    sizes, room = {}, RECORD_CHARS
    for position, name in enumerate(sorted(given, key=lambda name: len(_as_text(given[name])))):
        sizes[name] = min(len(_as_text(given[name])), room // (len(given) - position))
        room -= sizes[name]
    kept = {name: _cut(value, sizes[name]) for name, value in given.items()}
    return kept | (page("description", whole["description"], offset) if whole.get("description") else {})


def page(name: str, text: str, offset: int) -> Json:
    end = offset + PAGE_CHARS
    return {name: text[offset:end]} | ({"next_offset": end} if end < len(text) else {})


def tail(text: str) -> str:
    return plain.text(text)[-FIELD_CHARS:]


def _has(value: Any) -> bool:
    return value not in (None, "", [], {})


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _cut(value: Any, most: int) -> Any:
    text = _as_text(value)
    return value if len(text) <= most else f"{text[:most]} [{len(text) - most:,} more characters cut]"
