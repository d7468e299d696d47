"""How a command ends."""

import re
import sys
from enum import IntEnum

from tendril import plain
from tendril.core.errors import DomainError


class Code(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    NO_SERVER = 3
    NEEDS_A_PERSON = 4
    NOT_ALLOWED = 5
    INTERRUPTED = 130


# The server's hints name REST calls. Here a command does the same.
COMMANDS_FOR_CALLS = {
    r"POST /api/v1/plans/(\S+)/annotations": r"`tendril plans comment \1 TEXT`",
    r"POST /api/v1/plans/(\S+)/(approve|revise|split)": r"`tendril plans \2 \1`",
    r"GET (?:/api/v1)?/(plans|tasks)(?= )": r"`tendril \1 list`",
    r"GET /tokens": "`tendril token list`",
    r"POST /api/v1/repositories": "`tendril repos add PATH`",
    r"Set `repo` to": "Set --repo to",
    r"(Correct the request\. )?GET /api/v1/schema describes every operation\.": "",
    r"\{id\}": "PLAN",
}


def describe(error: Exception) -> str:
    if not isinstance(error, DomainError):
        return plain.text(error)
    hint = error.hint
    for call, command in COMMANDS_FOR_CALLS.items():
        hint = re.sub(call, command, hint)
    return plain.text(f"{error.detail} {hint}".strip())


def report(error: Exception) -> Code:
    print(f"tendril: {describe(error)}", file=sys.stderr)
    if not isinstance(error, DomainError):
        return Code.FAILED
    if error.code == "NO_SERVER":
        return Code.NO_SERVER
    return Code.NOT_ALLOWED if error.code == "NO_TOKEN" or error.status in (401, 403) else Code.FAILED
