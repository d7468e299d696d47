"""What is wrong with a change although no gate would say so. The agent hears of it once; then a person decides."""

from dataclasses import dataclass, field

from plans.running import dropped_work
from plans.running.active import ActiveRun
from tendril.plain import printable
from verification.protection import junk
from verification.protection.findings import Finding, Kind
from worktrees.agent_work import scrubbing

MOST_LISTED = 20
HELD_A_SECRET = (
    f"held a secret value, which has been replaced by {scrubbing.PLACEHOLDER}; "
    "take it out, and read the value from the environment if it is needed"
)


@dataclass
class Objections:
    """Each path, with the rest of a sentence about it."""

    in_commit: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    kinds: dict[str, Kind] = field(default_factory=dict)  # of those `in_commit` that are not junk

    @classmethod
    def find(cls, active: ActiveRun, left_out: dict[str, str]) -> "Objections":
        change = active.clone, active.plan.base_commit, active.plan.commit
        secrets = dict.fromkeys(scrubbing.placeholders_in(*change), HELD_A_SECRET)
        dropped = _dropped_work_in(active)
        kinds = dict.fromkeys(dropped, Kind.CONFLICT) | dict.fromkeys(secrets, Kind.SECRET)
        return cls(junk.junk_in(*change) | dropped | secrets, left_out, kinds)

    @property
    def paths(self) -> set[str]:
        return {*self.in_commit, *self.left_out}

    def findings(self) -> list[Finding]:
        return [
            Finding(path, self.kinds.get(path, Kind.JUNK), f"{path} {why}.") for path, why in self.in_commit.items()
        ]

    def sentences(self) -> list[str]:
        found = [f"{printable(path)} {why}." for path, why in sorted(self.in_commit.items())]
        found += [f"{printable(path)} is not in the change: it {why}." for path, why in sorted(self.left_out.items())]
        more = len(found) - MOST_LISTED
        return found if more <= 0 else [*found[:MOST_LISTED], f"There are {more} more like these."]


def _dropped_work_in(active: ActiveRun) -> dict[str, str]:
    """A drop is forgotten once it is resolved, since later work may write the same lines for its own reasons."""
    found: dict[str, str] = {}
    plan, still_open = active.plan, []
    for drop in dropped_work.drops_of(plan):
        kept = dict(dropped_work.kept_by(active.clone, plan, drop))
        found |= kept
        if kept or {*plan.conflicts, *plan.conflicted}.intersection(drop.conflicts):
            still_open.append(list(drop))
    if still_open != plan.drops:
        active.update_plan(drops=still_open)
    return found
