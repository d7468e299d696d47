"""Where a plan can stand, what it can wait for there, and every move between. The database enforces the first two."""

from collections.abc import Collection
from typing import NamedTuple

from django.db.models import TextChoices


class Standing(TextChoices):
    DRAFT = "draft"
    APPROVED = "approved"
    ICEBOX = "icebox"
    RUNNING = "running"
    FAILED = "failed"
    VERIFIED = "verified"  # for an instant, until the merge queue takes it or holds it
    HELD = "held"  # for a person's Merge
    QUEUED = "queued"
    PR_OPEN = "pr_open", "PR open"
    REJECTED = "rejected"
    MERGED = "merged"


DRAFT, APPROVED, ICEBOX, RUNNING, FAILED, VERIFIED, HELD, QUEUED, PR_OPEN, REJECTED, MERGED = Standing


class State(TextChoices):
    """The plans API's coarser view. Every standing that is not named here is Completed."""

    DRAFT = "Draft"
    APPROVED = "Approved"
    RUNNING = "Running"
    COMPLETED = "Completed"
    FAILED = "Failed"
    ICEBOX = "Icebox"


STATE_OF = {standing: State.__members__.get(standing.name, State.COMPLETED) for standing in Standing}
LANDING = (QUEUED, MERGED, PR_OPEN, REJECTED)  # those that the API shows as `landing`


class Waiting(TextChoices):
    """Why a plan, or a task of Tendril's, is not moving. The label is shown when there is no more to say."""

    APPROVAL = "APPROVAL", "Nothing runs until a person approves it."
    PROPOSAL = "PROPOSAL", "An agent split it into tasks. None is queued until a person approves them."
    RUN = "RUN", "It starts when a person runs it."
    WORKER = "WORKER", "Waiting for a free worker."
    PAUSED = "PAUSED"
    BUDGET = "BUDGET"
    RATE_LIMIT = "RATE_LIMIT"
    REPOSITORY = "REPOSITORY"
    DISK = "DISK"
    QUESTION = "QUESTION"
    VISUAL = "VISUAL"
    FAILURE = "FAILURE"
    CANCELLED = "CANCELLED"
    REVIEW = "REVIEW"
    PROTECTED = "PROTECTED"
    DOUBT = "DOUBT"
    FLAKE = "FLAKE"
    WITHDRAWN = "WITHDRAWN"
    QUEUE = "QUEUE"
    TESTING = "TESTING"
    RED_BASE = "RED_BASE"
    CONFLICT = "CONFLICT"
    BUSY_BASE = "BUSY_BASE"
    RETRY = "RETRY"
    FORGE = "FORGE"
    LOCAL_EDITS = "LOCAL_EDITS"
    UNPUSHED_BASE = "UNPUSHED_BASE"
    REFUSED = "REFUSED"
    ERROR = "ERROR"
    PULL_REQUEST = "PULL_REQUEST"
    REJECTED = "REJECTED"
    TURNED_DOWN = "TURNED_DOWN"
    PARENT = "PARENT"
    PARENT_REJECTED = "PARENT_REJECTED"
    CANNOT_START = "CANNOT_START"  # this and the next are for tasks alone
    CANCELLED_DEPENDENCY = "CANCELLED_DEPENDENCY"


def _codes(names: str) -> tuple[Waiting, ...]:
    return tuple(map(Waiting, names.split()))


# In any standing that is not listed, and while a run is at work, a plan waits for nothing.
WAITS_IN = {
    DRAFT: _codes("APPROVAL PROPOSAL QUESTION FAILURE"),
    APPROVED: _codes("RUN"),
    RUNNING: _codes("WORKER PAUSED BUDGET RATE_LIMIT REPOSITORY DISK PARENT CONFLICT"),
    FAILED: _codes("QUESTION VISUAL FAILURE CANCELLED TURNED_DOWN PARENT_REJECTED"),
    HELD: _codes("REVIEW PROTECTED DOUBT FLAKE WITHDRAWN ERROR PARENT_REJECTED"),
    QUEUED: _codes(
        "QUEUE TESTING PARENT PAUSED RED_BASE BUSY_BASE CONFLICT RETRY FORGE LOCAL_EDITS UNPUSHED_BASE REFUSED ERROR"
    ),
    PR_OPEN: _codes("PULL_REQUEST"),
    REJECTED: _codes("REJECTED TURNED_DOWN"),
}
# These put a plan in the inbox. The others pass by themselves, or are a person's own doing.
NEEDS_A_PERSON = _codes(
    "APPROVAL PROPOSAL QUESTION VISUAL FAILURE REVIEW PROTECTED DOUBT FLAKE WITHDRAWN"
    " BUSY_BASE LOCAL_EDITS UNPUSHED_BASE REFUSED ERROR REJECTED"
)


class Move(NamedTuple):
    sources: Collection[Standing]
    target: Standing | None  # None: it stays where it is
    event: str  # in the audit trail


COMPLETED = (VERIFIED, HELD, QUEUED, PR_OPEN, REJECTED)  # and not yet merged
AT_REST = (DRAFT, APPROVED, ICEBOX, FAILED, *COMPLETED)
UNPARKED = (DRAFT, APPROVED, FAILED, *COMPLETED)
WITH_WORK = (APPROVED, FAILED, *COMPLETED)  # or free to get some
MERGEABLE = (VERIFIED, HELD)  # it has passed, and nobody has consented yet
WITH_CONSENT = (QUEUED, PR_OPEN, MERGED)
UNDER_WAY = (RUNNING, VERIFIED, QUEUED, PR_OPEN)  # it goes on without a person's word to Tendril

MOVES = {
    # The steps that people take, which the API lists as a plan's `actions`.
    "edit": Move(AT_REST, None, "edited"),
    "delete": Move((*AT_REST, MERGED), None, "deleted"),
    "approve": Move((DRAFT, ICEBOX), APPROVED, "approved"),
    "icebox": Move(UNPARKED, ICEBOX, "iceboxed"),
    "run": Move((APPROVED, FAILED), RUNNING, "started"),
    "revise": Move((DRAFT, FAILED, *COMPLETED), RUNNING, "started"),
    "draft": Move((DRAFT, APPROVED), RUNNING, "started"),
    "split": Move((DRAFT, APPROVED), RUNNING, "started"),
    "answer": Move((DRAFT, FAILED), RUNNING, "started"),
    "accept": Move((FAILED,), RUNNING, "started"),
    "checkout": Move(WITH_WORK, None, "checked_out"),
    "verify": Move(WITH_WORK, RUNNING, "started"),
    "revert": Move((MERGED,), None, "revert_asked"),  # another plan does it
    "merge": Move((VERIFIED, HELD, QUEUED, REJECTED), QUEUED, "queued"),
    "reject": Move(COMPLETED, REJECTED, "turned_down"),
    "cancel": Move((QUEUED,), HELD, "withdrawn"),  # a run is cancelled through its row, and then fails
    # What follows from those steps.
    "rewrite": Move(UNPARKED, DRAFT, "edited"),
    "reject_failed": Move((FAILED,), FAILED, "turned_down"),  # as rejected, it could be merged
    "edit_proposal": Move((DRAFT, APPROVED), None, "proposal_edited"),
    "hand_to_tasks": Move((DRAFT, APPROVED), ICEBOX, "split"),
    # How a run ends.
    "complete": Move((RUNNING,), VERIFIED, "completed"),
    "fail": Move((RUNNING,), FAILED, "failed"),
    "find_nothing": Move((RUNNING,), ICEBOX, "found_nothing"),  # of a scheduled run
    "write_out": Move((RUNNING,), DRAFT, "drafted"),
    "propose": Move((RUNNING,), DRAFT, "proposed"),
    "fail_drafting": Move((RUNNING,), DRAFT, "failed"),  # it has not been approved, so it must not become runnable
    # Dispatch, the merge queue and pull requests.
    "start": Move(AT_REST, RUNNING, "started"),
    "hold": Move((VERIFIED, HELD, QUEUED), HELD, "held"),
    "reconsider": Move((HELD,), VERIFIED, "reconsidered"),
    "settle_flake": Move((HELD,), VERIFIED, "flake_settled"),
    "queue": Move((VERIFIED,), QUEUED, "queued"),
    "open_pr": Move((QUEUED, REJECTED), PR_OPEN, "pr_opened"),
    "update_pr": Move((PR_OPEN,), QUEUED, "queued"),
    "refuse": Move(COMPLETED, REJECTED, "rejected"),
    # Stacks.
    "restack": Move((FAILED, HELD, QUEUED, PR_OPEN), RUNNING, "started"),
    "stop": Move((VERIFIED, HELD, QUEUED, PR_OPEN), HELD, "stopped"),
    "resume": Move((HELD,), VERIFIED, "reconsidered"),
    # From anywhere.
    "land": Move((*AT_REST, RUNNING), MERGED, "merged"),  # the base is the truth
}
STEPS = tuple(MOVES)[: tuple(MOVES).index("cancel") + 1]
