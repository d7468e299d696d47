"""Plans that conflict with the base. Those that do so in one file form a line, each resolved on the one before.

`plans.running.conflict_base` is what their runs do with that.
"""

from collections.abc import Sequence

from django.db.models import Q
from django.utils import timezone

from plans.merge_queue import outcomes
from plans.merge_queue.models import Entry
from plans.merge_queue.tick import Tick
from plans.models import Plan
from plans.standing import Standing, Waiting
from tendril.plain import some_of

MOST_CONFLICTS = 10  # for one plan, until a person lets it try again

# It gets on with nobody's help, and nothing but other plans holds it up.
MOVING = (
    Q(standing=Standing.RUNNING, waiting__in=("", Waiting.WORKER, Waiting.CONFLICT))
    | Q(standing=Standing.VERIFIED)
    | Q(standing=Standing.QUEUED, needs_person_since=None)
)


def hand_back(tick: Tick, entry: Entry, paths: Sequence[str]) -> None:
    problem = f"It conflicts with {tick.base.branch} in {some_of(paths)}."
    if ahead := _still_to_land_before(entry):
        tick.wait(
            [entry], Waiting.CONFLICT, f"It lands after the plan {ahead.slug}, on which its conflict was resolved."
        )
    elif entry.plan.has_no_agent:
        tick.decide(entry, outcomes.send_back, tick.base.config, problem)
    elif entry.conflicts >= MOST_CONFLICTS:
        tick.wait([entry], Waiting.CONFLICT, problem, conflicts=0)
        tired = f"Its agent has resolved {MOST_CONFLICTS} conflicts, and others keep changing those lines."
        tick.decide(
            entry, outcomes.reject, f"{problem} {tired} To let it try again, {outcomes.way_to_retry(entry.plan)}."
        )
    else:
        after = _last_in_line(tick, entry, paths)
        facts = {"resolving": list(paths), "conflicts": entry.conflicts + 1, "handed_back_at": timezone.now()}
        tick.wait([entry], Waiting.CONFLICT, problem, **facts)
        tick.decide(entry, outcomes.resolve_conflict, tick.base.config, problem, after)


def _still_to_land_before(entry: Entry) -> Plan | None:
    """One that has had another commit since is no longer worth waiting for."""
    if entry.fork != entry.onto:
        return None
    commits = dict(entry.ahead)
    return next((plan for plan in Plan.objects.filter(MOVING, pk__in=commits) if plan.commit == commits[plan.pk]), None)


def _last_in_line(tick: Tick, entry: Entry, paths: Sequence[str]) -> str:
    others = (
        tick.entries().filter(plan__in=Plan.objects.filter(MOVING)).exclude(pk=entry.pk).exclude(handed_back_at=None)
    )
    line = others.order_by("-handed_back_at").values_list("pk", "resolving")
    return next((plan_id for plan_id, files in line if not set(files).isdisjoint(paths)), "")
