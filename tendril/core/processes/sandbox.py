"""Chooses this system's sandbox, and refuses to run without one unless it was switched off."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from django.conf import settings

from tendril.core.errors import Unavailable
from tendril.core.processes import seatbelt
from tendril.core.processes.rules import Rules

if sys.platform == "linux":
    from tendril.core.processes import landlock

WAY_FORWARD = (
    "Use macOS, or Linux 5.19 or later with Landlock enabled (a container's seccomp profile must allow it too). "
    "To run agents with all the rights of this user instead, set TENDRIL_SANDBOX=off."
)


def enabled() -> bool:
    return settings.TENDRIL_SANDBOX != "off"


def problem() -> str | None:
    """Say why commands would be refused, and the way forward."""
    reason = _missing()
    return reason and f"{reason} {WAY_FORWARD}"


def require() -> None:
    if reason := _missing():
        raise Unavailable("NO_SANDBOX", reason, WAY_FORWARD)


def empty_ruleset() -> AbstractContextManager[int | None]:
    """Landlock's, on Linux. The launcher inherits it, so it is made before its rules are known."""
    return landlock.ruleset() if sys.platform == "linux" and enabled() else nullcontext()


def around(order: dict[str, Any], rules: Rules, tracked: list[str]) -> dict[str, Any]:
    """The launcher's order, with Landlock's rules or with the words that put the command under Seatbelt."""
    if not rules:
        return order
    if sys.platform != "linux":
        return order | {"argv": [seatbelt.PROGRAM, "-p", seatbelt.profile(rules, tracked), *order["argv"]]}
    return order | {"allowed": landlock.allowed(rules, tracked)}


def write_rights() -> int:
    """Landlock's, for a folder that the launcher makes."""
    return landlock.all_rights() if sys.platform == "linux" else 0


def _missing() -> str | None:
    if not enabled():
        return None
    reason = landlock.problem() if sys.platform == "linux" else seatbelt.problem()
    return reason and f"There is no sandbox for agents and gates. {reason}"
