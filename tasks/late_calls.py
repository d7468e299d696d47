"""Refusing the calls of an agent whose claim has ended, whether or not it sends Claim-Epoch.

A task or PR record remembers in `ended_claims` how each such agent lost it, until that agent claims it again.
"""

from enum import StrEnum
from typing import Any

from tasks.models import CLOSED, UNDER_WAY, Claimable, Status, Task
from tendril.core.auth.callers import Caller
from tendril.core.errors import Conflict


class Ending(StrEnum):
    """How a write ends the holder's claim, if it does. The values are stored."""

    REVOKED = "revoked"  # cancelled, released, reaped or taken over: the agent may write nothing more
    GIVEN_UP = "given_up"  # let go, or settled by another: the agent may tidy up, but not report on the work
    FINISHED = "finished"  # the agent's work on a PR is in, so nothing that it sends is late


def refuse(row: Claimable, caller: Caller, of: str, *, as_holder: bool) -> None:
    """`as_holder` marks a call that keeps the claim alive or says how the work went."""
    if not row.ended_claims or caller.is_admin:
        return
    ending = row.ended_claims.get(caller.agent_id)
    if ending == Ending.REVOKED or (ending == Ending.GIVEN_UP and as_holder):
        detail = f"The claim of {caller.agent_id} on {of} has ended."
        raise Conflict("STALE_CLAIM", detail, "Stop working on it. Only a new claim lets you go on.")


def is_handed_in_by_another(task: Task, caller: Caller) -> bool:
    """A teammate may then review, patch or deploy that work, even one that once lost its own claim on the task."""
    is_handed_in = task.status not in (Status.PENDING, Status.IN_PROGRESS, Status.CANCELLED)
    return is_handed_in and task.claimed_by not in (None, caller.agent_id)


def ended_claims(row: Claimable, changes: dict[str, Any], ending: Ending) -> dict[str, str] | None:
    """What the row must remember once these changes are written."""
    ended = dict(row.ended_claims or {})
    holder = changes.get("claimed_by", row.claimed_by)
    if holder != row.claimed_by:
        if row.claimed_by is not None and ending != Ending.FINISHED:
            ended[row.claimed_by] = ending
        ended.pop(holder, None)
    if isinstance(row, Task) and changes.get("status", row.status) != row.status:
        _note_new_status(row, changes, ending, ended)
    return ended or None


def _note_new_status(task: Task, changes: dict[str, Any], ending: Ending, ended: dict[str, str]) -> None:
    """A status can end an agent's work, or let it go on, while the claim fields stay as they are."""
    status, holder = changes["status"], changes.get("claimed_by", task.claimed_by)
    worker = holder or _worker(task)
    is_by_another = ending == Ending.REVOKED
    if status in UNDER_WAY:
        if task.status not in UNDER_WAY:  # as when an admin undoes a cancel
            ended.pop(holder or changes.get("assignee", task.assignee) or "", None)
    elif worker is None:
        return
    elif status in (Status.PENDING, Status.CANCELLED):
        if is_by_another or holder:  # one that never claimed may take up again what it has put down
            ended[worker] = ending
    elif status in CLOSED and is_by_another:
        ended.setdefault(worker, Ending.GIVEN_UP)


def _worker(row: Claimable) -> str | None:
    """An assignee may work on its task without having claimed it."""
    if row.claimed_by is None and isinstance(row, Task) and row.status in UNDER_WAY:
        return row.assignee
    return row.claimed_by


def of_new_task(task: Task) -> dict[str, str] | None:
    """An export does not carry `ended_claims`, but a cancelled task still names its holder."""
    if task.status == Status.CANCELLED and task.claimed_by is not None:
        return {task.claimed_by: Ending.REVOKED}
    return None


def ending_by(caller: Caller, row: Claimable) -> Ending:
    """How this caller's release, cancel or completion ends the claim."""
    is_own = not caller.is_admin and _worker(row) in (None, caller.agent_id)
    return Ending.GIVEN_UP if is_own else Ending.REVOKED
