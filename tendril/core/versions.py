"""Naming what a person was shown, so that their decision is refused once that has changed.

A version has one short digest for each thing shown, so a refusal can say which of them changed.
"""

import hashlib
import json
from collections.abc import Mapping

from tendril.core.errors import Conflict

# Values by the names that people know them by. One whose name begins with "_" counts, but is never displayed.
Shown = Mapping[str, object]


class Stale(Conflict):
    def __init__(self, names: list[str], code: str = "VERSION_CHANGED") -> None:
        named = [name.strip("_").replace("_", " ") for name in names]
        what = " and ".join(filter(None, (", ".join(named[:-1]), named[-1])))
        detail = f"Its {what} {'have' if len(named) > 1 else 'has'} changed since you saw it."
        super().__init__(code, detail, "Nothing was done. Look at it again.")


def of(shown: Shown) -> str:
    return ".".join(map(_digest, shown.values()))


def changed(seen: str, shown: Shown) -> dict[str, object]:
    """The present value of each thing that is no longer as in the version `seen`."""
    digests = seen.split(".")
    if len(digests) != len(shown):
        return dict(shown)
    return {
        name: value for digest, (name, value) in zip(digests, shown.items(), strict=True) if digest != _digest(value)
    }


def require(seen: str | None, shown: Shown, code: str = "VERSION_CHANGED") -> None:
    """Call it in the transaction that makes the change, with the row locked. None names no version."""
    if seen is not None and (names := list(changed(seen, shown))):
        raise Stale(names, code)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:12]
