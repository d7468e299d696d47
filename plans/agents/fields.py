"""Reading JSON that an untrusted process wrote, and whose shape changes between versions."""

from collections.abc import Iterator

import orjson

LARGEST_AMOUNT = 10**12


class Fields:
    """Any JSON value. A field that is missing, or of another type than the one asked for, reads as empty."""

    def __init__(self, value: object = None) -> None:
        self.value = value

    @classmethod
    def parse(cls, text: str | bytes) -> "Fields":
        try:
            return cls(orjson.loads(text))
        except orjson.JSONDecodeError:
            return cls()

    def __getitem__(self, key: str) -> "Fields":
        return Fields(self.value.get(key) if isinstance(self.value, dict) else None)

    def __iter__(self) -> Iterator["Fields"]:
        """The items of an array, or the values of an object."""
        if isinstance(self.value, dict):
            return map(Fields, self.value.values())
        return map(Fields, self.value if isinstance(self.value, list) else ())

    def __bool__(self) -> bool:
        return bool(self.value)

    @property
    def table(self) -> dict[str, "Fields"]:
        return {key: Fields(value) for key, value in self.value.items()} if isinstance(self.value, dict) else {}

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else ""

    @property
    def amount(self) -> float | None:
        if isinstance(self.value, int | float) and not isinstance(self.value, bool):
            return self.value if 0 <= self.value <= LARGEST_AMOUNT else None
        return None

    @property
    def count(self) -> int | None:
        return None if self.amount is None else int(self.amount)
