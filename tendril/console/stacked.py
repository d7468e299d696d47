"""The stacks of all repositories, sorted into what the inbox asks about."""

from dataclasses import dataclass, field

from plans.models import ParentLink, Plan
from plans.stacks import Stacks, is_abandoned
from worktrees.models import Repository


@dataclass
class Stacked:
    stacks: list[list[Plan]] = field(default_factory=list)  # of plans that may still land, parents first
    given_up: list[tuple[Plan, list[Plan]]] = field(default_factory=list)  # each with the work that it has stopped

    @property
    def members(self) -> list[Plan]:
        return [plan for stack in self.stacks for plan in stack]

    @property
    def stopped(self) -> list[Plan]:
        return [plan for _, descendants in self.given_up for plan in descendants]


def read() -> Stacked:
    """Two queries, however many repositories and plans there are."""
    found = Stacked()
    repositories = Repository.objects.filter(pk__in=ParentLink.objects.values("repository")).in_bulk()
    graph = Stacks(*repositories)
    for plan in graph.plans.values():
        plan.repository = repositories[plan.repository_id]
    ended = _note_given_up(graph, found)
    placed: set[str] = set()
    for plan in graph.in_order():
        if plan.pk not in placed:
            joined = graph.whole_stack(plan)
            placed.update(other.pk for other in joined)
            alive = [other for other in joined if other.pk not in ended]
            if len(alive) > 1:
                found.stacks.append(alive)
    return found


def _note_given_up(graph: Stacks, found: Stacked) -> set[str]:
    """Return the ids of the plans that were given up, and of all that is built on them."""
    ended: set[str] = set()
    for plan in graph.in_order():
        if plan.pk not in ended and is_abandoned(plan):
            descendants = graph.descendants(plan)
            if not all(map(is_abandoned, descendants)):
                found.given_up.append((plan, descendants))
            ended.update(other.pk for other in (plan, *descendants))
    return ended
