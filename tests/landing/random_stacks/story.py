"""What was asked for and allowed, as the scripted person and agent noted it. Tendril writes none of it."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Decision:
    """A step of the person's that Tendril acknowledged."""

    step: str  # merge, stop (a rejection or a withdrawal) or resume (a revision or a new run)
    plan: str
    landings: int  # how many commits the base had by then
    turns: int = 0  # how often the agent had worked on the plan
    change: Counter | None = None  # for a merge, what the diff on the screen added and removed


@dataclass
class Story:
    land: str
    needs: dict[str, set[str]] = field(default_factory=dict)  # by task
    given_up: set[str] = field(default_factory=set)  # tasks that were cancelled, or rejected for good
    decisions: list[Decision] = field(default_factory=list)
    revisions: list[tuple[str, str]] = field(default_factory=list)  # a plan, and a line that it was asked to add
    pushed: list[str] = field(default_factory=list)  # the teammate's commits


def net_change(diff):
    """How often each (path, line) is added, less how often it is removed."""
    change, path = Counter(), None
    for line in diff.splitlines():
        if line.startswith("diff --git"):
            path = line.rpartition(" b/")[2]
        elif line.startswith(("+", "-")) and not line.startswith(("+++ ", "--- ")):
            change[path, line[1:]] += 1 if line[0] == "+" else -1
    return Counter({key: count for key, count in change.items() if count})
