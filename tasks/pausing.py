"""While the factory is paused, outside agents get no new claims. Those that they hold go on.

Pauses belong to a higher layer, which registers them here. The condition joins the claim's own statement, so that it
costs the busiest calls nothing.
"""

from collections.abc import Callable

from django.db.models import Exists, QuerySet

from tasks.models import TENDRIL, Task
from tendril.core.errors import Conflict

_sources: list[tuple[Exists, Callable[[], str]]] = []


def register(in_force: Exists, explain: Callable[[], str]) -> None:
    """Call it at start-up. `explain` gives a sentence while the condition holds, and otherwise nothing."""
    _sources.append((in_force, explain))


def unless_paused(tasks: QuerySet[Task]) -> QuerySet[Task]:
    return tasks.filter(*(~in_force for in_force, _ in _sources))


def reason() -> str:
    return " ".join(filter(None, (explain() for _, explain in _sources)))


def stops(holder: str) -> bool:
    return holder != TENDRIL and bool(reason())


def refusal() -> Conflict:
    return Conflict("FACTORY_PAUSED", reason() or "The factory was paused just now.", "Claim it again later.")
