"""How a command ends."""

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


# For these codes the server's hint names a REST call. Here a command does the same.
HINTS = {
    "PLAN_NOT_FOUND": "`tendril plans list` shows the plans.",
    "PLAN_NOT_APPROVED": "Approve it first: `tendril plans approve PLAN`.",
    "PLAN_ALREADY_COMPLETED": "To change it: `tendril plans comment PLAN TEXT`, then `tendril plans revise PLAN`.",
    "NO_OPEN_COMMENTS": "Comment first: `tendril plans comment PLAN TEXT`.",
    "OPEN_COMMENTS": "Send them to the agent: `tendril plans revise PLAN`.",
    "PLAN_NOT_REJECTED": "Reject it first: `tendril plans reject PLAN REASON`.",
    "NO_PROPOSAL": "Ask for some: `tendril plans split PLAN`.",
    "TASK_NOT_FOUND": "`tendril tasks list` shows the tasks.",
    "TOKEN_NOT_FOUND": "`tendril token list` shows them.",
    "NO_REPOSITORY": "Start Tendril with `tendril up PATH`, or use `tendril repos add PATH`.",
    "REPOSITORY_REQUIRED": "Name one with --repo; `tendril repos list` shows them.",
    "UNKNOWN_REPOSITORY": "`tendril repos list` shows those that are.",
    "VALIDATION_ERROR": "",
}


def describe(error: Exception) -> str:
    if not isinstance(error, DomainError):
        return plain.text(error)
    return plain.text(f"{error.detail} {HINTS.get(error.code, error.hint)}".strip())


def report(error: Exception) -> Code:
    print(f"tendril: {describe(error)}", file=sys.stderr)
    if not isinstance(error, DomainError):
        return Code.FAILED
    if error.code == "NO_SERVER":
        return Code.NO_SERVER
    return Code.NOT_ALLOWED if error.code == "NO_TOKEN" or error.status in (401, 403) else Code.FAILED
