"""The graph of tasks: keeping its edges, refusing cycles, and saying what a task still waits for."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from django.db import connection
from django.db.models import OuterRef, Subquery

from tasks.models import TENDRIL, Dependency, Status, Task
from tasks.wire import Json
from tendril.core.db import sql, transactions
from tendril.core.db.sql import AnyOf
from tendril.core.errors import Invalid

SHOWN_OF_A_CYCLE = 100


class Unmet(NamedTuple):
    id: str
    status: str | None  # None: no such task
    pr: int | None


_needed = Task.objects.filter(pk=OuterRef("needs_id"))
_unmet = sql.Query(
    Dependency.objects.unmet()
    .filter(AnyOf("task_id", "ids"))
    .values_list("task_id", "needs_id", Subquery(_needed.values("status")), Subquery(_needed.values("pr")))
)
_edges_to = Dependency.objects.filter(AnyOf("needs_id", "ids")).values_list("task_id")
_dependents = sql.Query(_edges_to)
_tendrils_dependents = sql.Query(_edges_to.filter(task__assignee=TENDRIL))


def unmet(tasks: Iterable[Task]) -> dict[str, list[Unmet]]:
    """The unmet dependencies of those tasks that have any, in the order in which each lists them."""
    waiting = {task.id: task for task in tasks if task.dependencies}
    found: defaultdict[str, dict[str, Unmet]] = defaultdict(dict)
    for task_id, needs_id, status, pr in _unmet.all(ids=waiting) if waiting else ():
        found[task_id][needs_id] = Unmet(needs_id, status, pr)
    return {key: [needs[i] for i in waiting[key].dependencies if i in needs] for key, needs in found.items()}


def blocked_by(task: Task, needs: Sequence[Unmet]) -> list[Json]:
    reasons: list[Json] = [{"type": "hitl"}] if task.hitl else []
    if task.status == Status.BLOCKED:
        reasons.append({"type": "blocked", "reason": task.blocked_reason})
    return reasons + [{"type": "dependency", "id": need.id, "status": need.status or "unknown"} for need in needs]


def awaited_by_tendril(task: Task) -> bool:
    return _tendrils_dependents.first(ids=[task.id]) is not None


def hold_graph(*, shared: bool = False) -> None:
    """Keep other transactions from adding tasks or edges, since two of them could each add half of a cycle.

    Those that add one task and no edge can share it. Take it before locking any task, or two could deadlock.
    """
    transactions.one_at_a_time("task graph", shared=shared)


def link(tasks: Iterable[Task]) -> None:
    """Add the edges of tasks that have none yet. Call `hold_graph` first."""
    graph = {task.id: dict.fromkeys(task.dependencies) for task in tasks if task.dependencies}
    if graph:
        _refuse_cycles(graph)
        sql.insert([sql.build(Dependency, task_id=key, needs_id=need) for key in graph for need in graph[key]])


def relink(task: Task) -> None:
    """Replace a task's edges. Call `hold_graph` first."""
    Dependency.objects.filter(task=task).delete()
    link([task])


def _refuse_cycles(new: dict[str, dict[str, None]]) -> None:
    sorter = TopologicalSorter(new)
    if _dependents.first(ids=new):  # otherwise no stored edge leads back here, so none can be part of a cycle
        stored = {need for needs in new.values() for need in needs} - new.keys()
        for task_id, needs_id in _edges_behind().rows(ids=stored):
            sorter.add(task_id, needs_id)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        if len(cycle) > SHOWN_OF_A_CYCLE:
            half = SHOWN_OF_A_CYCLE // 2
            cycle = [*cycle[:half], f"({len(cycle) - 2 * half} more)", *cycle[-half:]]
        raise Invalid("DEPENDENCY_CYCLE", f"dependencies: these would form a cycle: {' -> '.join(cycle)}.") from None


@cache
def _edges_behind() -> sql.Statement:
    """Every edge that can be reached from some tasks. The ORM cannot say this, and a query per step is too slow."""
    start, params = Task.objects.filter(AnyOf("id", "ids")).values("pk").query.sql_with_params()
    edges = connection.ops.quote_name(Dependency._meta.db_table)
    if connection.vendor == "postgresql":
        # Given a join and stale statistics, it reads all edges at every step. OFFSET keeps this a look-up.
        step = f"reached, LATERAL (SELECT * FROM {edges} WHERE task_id = id OFFSET 0) AS edge"
    else:
        step = f"reached CROSS JOIN {edges} ON task_id = id"
    return sql.Statement(
        f"WITH RECURSIVE reached(id) AS ({start} UNION SELECT needs_id FROM {step}) "
        f"SELECT task_id, needs_id FROM {step}",
        params,
    )
