"""Plans that conflict with the base. Those that do so in one file form a line, each resolved on the one before.

`plans.running.conflict_base` is what their runs do with that.
"""

from collections.abc import Collection, Sequence

from django.db.models import F, Q
from django.utils import timezone

from plans.merge_queue import outcomes
from plans.merge_queue.models import Entry
from plans.merge_queue.tick import Tick
from plans.models import Plan
from plans.standing import Standing, Waiting
from tendril.plain import some_of
from worktrees.config import Config

MOST_CONFLICTS = 10  # for one plan, until a person lets it try again

# It gets on with nobody's help, and nothing but other plans holds it up.
MOVING = (
    Q(standing=Standing.RUNNING, waiting__in=("", Waiting.WORKER, Waiting.CONFLICT))
    | Q(standing=Standing.VERIFIED)
    | Q(standing=Standing.QUEUED, needs_person_since=None)
)


def hand_back(tick: Tick, entry: Entry, paths: Sequence[str]) -> None:
    problem = f"It conflicts with {tick.base.branch} in {some_of(paths)}."
    if not waits_in_line(tick, entry):
        after = _last_in_line(tick, entry, paths)
        tick.wait([entry], Waiting.CONFLICT, problem, resolving=list(paths), handed_back_at=timezone.now())
        tick.decide(entry, give_to_agent, tick.base.config, problem, after)


def give_to_agent(plan: Plan, config: Config, problem: str, after: str = "") -> None:
    """Conflicts have a bound of their own, and use no attempt. Call it inside `lifecycle.changing(plan)`."""
    entry = Entry.objects.filter(plan=plan)
    if plan.has_no_agent:
        outcomes.send_back(plan, config, problem)
    elif entry.filter(conflicts__gte=MOST_CONFLICTS).update(conflicts=0):
        tired = f"Its agent has resolved {MOST_CONFLICTS} conflicts, and others keep changing those lines."
        outcomes.reject(plan, f"{problem} {tired} To let it try again, {outcomes.way_to_retry(plan)}.")
    else:
        entry.update(conflicts=F("conflicts") + 1)
        outcomes.resolve_conflict(plan, config, problem, after)


def waits_in_line(tick: Tick, entry: Entry, laid: Collection[str] = ()) -> bool:
    """Whether a plan that it was resolved on is still to land, apart from those that are `laid` before it."""
    if entry.fork != entry.onto:
        return False
    commits = {plan_id: commit for plan_id, commit in entry.ahead if plan_id not in laid}
    for plan in Plan.objects.filter(MOVING, pk__in=commits):
        if plan.commit == commits[plan.pk]:  # one that has had another since is no longer worth waiting for
            tick.wait([entry], Waiting.CONFLICT, f"It lands after {plan.slug}, on which its conflict was resolved.")
            return True
    return False


def _last_in_line(tick: Tick, entry: Entry, paths: Sequence[str]) -> str:
    others = (
        tick.entries().filter(plan__in=Plan.objects.filter(MOVING)).exclude(pk=entry.pk).exclude(handed_back_at=None)
    )
    line = others.order_by("-handed_back_at").values_list("pk", "resolving")
    return next((plan_id for plan_id, files in line if not set(files).isdisjoint(paths)), "")
