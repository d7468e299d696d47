"""Lays a graph of tasks out from left to right, each task after all that it depends on."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from graphlib import TopologicalSorter
from statistics import fmean
from typing import Any

from django.db.models import Q

from tasks.models import Dependency, Task
from tendril.core.admin.display import url_for

WIDTH, HEIGHT, GAP_X, GAP_Y = 184, 52, 44, 14
STEPS_AROUND = 3
MOST_AROUND = 40
MOST_DRAWN = 200


@dataclass
class Node:
    id: str
    title: str
    status: str
    needs: list[str]
    url: str = ""
    x: int = 0
    y: int = 0


@dataclass(frozen=True)
class Drawing:
    nodes: list[Node]
    edges: list[str]  # SVG paths
    width: int
    height: int


def draw(nodes: Iterable[Node]) -> Drawing:
    by_id = {node.id: node for node in nodes}
    needs = {key: [by_id[other] for other in node.needs if other in by_id] for key, node in by_id.items()}
    for key in TopologicalSorter({key: [node.id for node in needs[key]] for key in by_id}).static_order():
        by_id[key].x = max((need.x + WIDTH + GAP_X for need in needs[key]), default=0)
    placed, bottom = list(by_id.values()), -GAP_X
    for group in _connected(placed, needs):
        _stack(group, needs, top=bottom + GAP_X)
        bottom = max(node.y for node in group) + HEIGHT
    edges = [_edge(need, node) for node in placed for need in needs[node.id]]
    return Drawing(placed, edges, max((node.x for node in placed), default=0) + WIDTH, max(bottom, 0))


def of_tasks(ids: Collection[str]) -> Drawing:
    """An id that no task has is drawn as missing."""
    rows = Task.objects.filter(pk__in=ids).values_list("pk", "title", "status", "dependencies")
    found = {pk: Node(pk, title, status, needs, url_for(Task, "change", pk)) for pk, title, status, needs in rows}
    return draw(found.get(key) or Node(key, "No such task", "missing", []) for key in ids)


def around(task: Task) -> Drawing | None:
    """The task, what leads to it and what follows it, a few steps each way."""
    before, after, ids = {task.pk}, {task.pk}, {task.pk: None}
    for _ in range(STEPS_AROUND):
        edges = Dependency.objects.filter(Q(task__in=before) | Q(needs__in=after)).values_list("task_id", "needs_id")
        for later, earlier in edges[: MOST_AROUND * 5]:
            if len(ids) < MOST_AROUND:
                before |= {earlier} if later in before else set()
                after |= {later} if earlier in after else set()
                ids |= {earlier: None, later: None}
    return of_tasks(ids) if len(ids) > 1 else None


def of_proposal(tasks: list[dict[str, Any]]) -> Drawing:
    return draw(Node(task["key"], task["title"], "proposed", task["depends_on"]) for task in tasks)


def _edge(start: Node, end: Node) -> str:
    x1, y1, x2, y2 = start.x + WIDTH, start.y + HEIGHT // 2, end.x - 5, end.y + HEIGHT // 2
    return f"M{x1} {y1}H{x2 - GAP_X + 5}C{x2 - GAP_X // 2} {y1} {x2 - GAP_X // 2} {y2} {x2} {y2}"


def _connected(nodes: list[Node], needs: dict[str, list[Node]]) -> list[list[Node]]:
    """Groups with no edge between them, each of which gets a band of its own."""
    group_of = {node.id: [node] for node in nodes}
    for node in nodes:
        for need in needs[node.id]:
            if (ours := group_of[node.id]) is not (theirs := group_of[need.id]):
                theirs += ours
                group_of |= {member.id: theirs for member in ours}
    return list({id(group): group for group in group_of.values()}.values())


def _stack(group: list[Node], needs: dict[str, list[Node]], top: int) -> None:
    """Put each node level with what it depends on where there is room, so that few edges cross."""
    columns: defaultdict[int, list[Node]] = defaultdict(list)
    for node in group:
        columns[node.x].append(node)
    for x in sorted(columns):
        wanted = {node.id: fmean([need.y for need in needs[node.id]] or [top]) for node in columns[x]}
        free = top
        for node in sorted(columns[x], key=lambda node: wanted[node.id]):
            node.y = max(free, round(wanted[node.id]))
            free = node.y + HEIGHT + GAP_Y
