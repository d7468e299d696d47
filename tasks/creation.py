"""Adding tasks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import IntegrityError

from tasks import access, bodies, dependencies, late_calls, rows, wire
from tasks.models import Task, next_position, now
from tendril.core.auth.callers import Caller
from tendril.core.db import sql, transactions
from tendril.core.errors import Conflict, Invalid

_existing = sql.Query(Task.objects.filter(sql.AnyOf("id", "ids")).values_list("pk"))


def create(body: object, caller: Caller) -> Task:
    task = _new_task(body, caller)
    try:
        _add_one(task, caller.name)
    except IntegrityError:  # its id is the only thing about a checked task that the database can refuse
        raise Conflict("TASK_EXISTS", f"Task {task.id} already exists.") from None
    return task


def create_all(body: object, caller: Caller) -> tuple[int, list[str]]:
    """Add every task or none. Return how many were added, and the ids that were skipped because they exist."""
    if not isinstance(body, list):
        raise Invalid("INVALID_BODY", "Expected a JSON array of tasks.")
    if len(body) > bodies.MAX_BULK_ROWS:
        detail = f"A bulk holds at most {bodies.MAX_BULK_ROWS} rows, and this one has {len(body)}."
        raise Invalid("TOO_MANY_ROWS", detail, "Send it in parts, or use `tendril import`.")
    tasks = []
    for index, row in enumerate(body):
        with naming(f"Row {index}", row):
            tasks.append(_new_task(row, caller))
    skipped = _add(tasks, caller.name)
    return len(tasks) - len(skipped), skipped


@contextmanager
def naming(place: str, row: object) -> Iterator[None]:
    """Say which row a refusal is about."""
    try:
        yield
    except Invalid as error:
        task_id = f" (id {str(row['id'])[:300]})" if isinstance(row, dict) and "id" in row else ""
        raise Invalid(error.code, f"{place}{task_id}: {error.detail}", error.hint) from None


def unsaved(fields: dict[str, Any]) -> Task:
    moment = now()
    task = sql.build(Task, **{"created_at": moment, "updated_at": moment, "position": 0} | fields)
    task.heard_at = rows.last_heard(task)
    task.reason_is_old = task.blocked_reason is not None and not task.is_blocked
    if task.cost_usd is not None:
        task.cost_by, task.cost_at = task.claimed_by or task.assignee, task.heard_at or task.updated_at
    task.ended_claims = late_calls.of_new_task(task)
    return task


def insert_missing(tasks: Sequence[Task]) -> tuple[list[Task], list[str]]:
    """Insert the tasks whose ids are free, in order. Return those, and the ids of the rest."""
    dependencies.hold_graph()
    taken = {task_id for (task_id,) in _existing.all(ids=[task.id for task in tasks])}
    new, skipped = [], []
    for position, task in enumerate(tasks, next_position()):
        if task.id in taken:
            skipped.append(task.id)
        else:
            taken.add(task.id)
            task.position = position
            new.append(task)
    sql.insert(new)
    dependencies.link(new)
    return new, skipped


def _new_task(body: object, caller: Caller) -> Task:
    fields = bodies.task_fields(bodies.NewTask, body)
    if not caller.is_admin:
        access.require_repo(caller, fields.get("repo"))
        if fields.get("allow_protected"):
            access.require_admin(caller, "set allowProtected")
        if claim := wire.body(**{name: None for name in rows.UNCLAIMED if fields.get(name) is not None}):
            raise Invalid("INVALID_FIELD", f"{', '.join(claim)}: an agent token gets a claim only by claiming.")
        if not caller.team:
            fields["assignee"] = caller.agent_id
        access.require_no_handover(caller, fields.get("assignee"))
    return unsaved(fields)


@transactions.writes
def _add_one(task: Task, actor: str) -> None:
    dependencies.hold_graph(shared=not task.dependencies)
    task.position = next_position()
    sql.insert([task])
    dependencies.link([task])
    rows.record([task], "created", actor)


@transactions.writes
def _add(tasks: Sequence[Task], actor: str) -> list[str]:
    new, skipped = insert_missing(tasks)
    rows.record(new, "created", actor)
    return skipped
