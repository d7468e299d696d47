"""An event of the audit trail, in a person's words."""

from typing import NamedTuple

from django.utils.text import capfirst

from plans import runs
from plans.models import RunKind
from plans.standing import Waiting
from tendril import plain
from tendril.core.admin.display import short_ids, words
from tendril.core.events import SYSTEM
from tendril.core.models import Event

WHY_CHARS = 600
# Any other action is its own name, in words.
DID = {
    ("plan", "completed"): "Verified",
    ("plan", "held"): "Held for a person",
    ("plan", "rejected"): "Kept from landing",
    ("plan", "turned_down"): "Rejected",
    ("plan", "iceboxed"): "Put in the icebox",
    ("plan", "merged"): "Landed",
    ("plan", "withdrawn"): "Taken out of the queue",
    ("task", "reaped"): "Released after a silence",
    ("pr", "reaped"): "Released after a silence",
    ("pr", "create"): "Recorded",
    ("pr", "claim"): "Claimed",
    ("pr", "claimNext"): "Claimed",
    ("pr", "complete"): "Reviewed",
    ("pr", "patch"): "Patched",
    ("pr", "update"): "Updated",
    ("pr", "release"): "Released",
    ("pr", "recordSkip"): "Skipped",
    ("pr", "resetSkip"): "Skips reset",
}
RUNS: dict[str, str] = {
    RunKind.WORK: "",
    RunKind.DRAFT: "To write it out",
    RunKind.SPLIT: "To split it into tasks",
    RunKind.RESTACK: "To move it onto what it is built on",
    RunKind.VERIFY: "The gates alone, with no agent",
}


class Told(NamedTuple):
    did: str
    why: str
    tone: str  # its name in the stylesheet


# The audit trail has each of these as "failed", with the code for its note.
NOT_FAILURES = {
    runs.NEEDS_ANSWER: Told("Question asked", "", "question"),
    runs.CANCELLED: Told("Cancelled", "", "cancelled"),
}


def told(event: Event) -> Told:
    kind, detail = (event.subject_type, event.action), event.detail
    said = next((str(detail[key]) for key in ("answer", "reason", "note", "role") if detail.get(key)), "")
    if kind == ("plan", "failed") and detail.get("waiting") == Waiting.VISUAL:
        return Told("Visual difference found", "", "visual")
    if kind == ("plan", "failed"):
        return NOT_FAILURES.get(said) or Told("Failed", capfirst(words(said.lower())), "failed")
    if kind == ("plan", "reverted") and event.actor == SYSTEM:
        return Told("Revert noticed", short_ids(said), event.action)
    if kind == ("plan", "started"):
        said = RUNS.get(said, said)
    said = said or ", ".join(map(words, detail.get("fields", ())))
    why = plain.shorten(short_ids(plain.text(said)), WHY_CHARS)
    return Told(DID.get(kind) or capfirst(words(event.action)), why, event.action)
