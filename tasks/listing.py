"""The lists of tasks and PR records, and their filters."""

from collections.abc import Collection
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Any, Literal, TypeVar

from django.db.models import Exists, OuterRef, Q, QuerySet, Value, prefetch_related_objects
from django.db.models.functions import StrIndex, Substr
from django.utils.datastructures import MultiValueDict
from pydantic import BeforeValidator, ConfigDict, Field

from tasks import access, dependencies, wire
from tasks.models import CLOSED, OLDEST_FIRST, OPEN, UNDER_WAY, PullRequest, Status, Task, claim_cutoff
from tasks.validation import MAX_EXACT_INTEGER, Body, Integer, one_of, parse, read_time
from tasks.wire import Json
from tendril.core.auth.callers import Caller
from tendril.core.db.sql import AnyOf, Param, Query

DEFAULT_LIMIT, MAX_LIMIT = 50, 10_000
MAX_DISTINCT = 100
STATES = {"open": OPEN, "closed": CLOSED, "in_progress": UNDER_WAY}

Size = Annotated[int, Field(ge=0, le=MAX_EXACT_INTEGER)]
TaskStatus: Any = one_of(Status)
TaskState: Any = one_of(["ready", "blocked", *STATES])
PrState: Any = one_of(PullRequest.State)
ReviewState: Any = one_of(PullRequest.ReviewState)


class Paging(Body):
    model_config = ConfigDict(strict=False)  # a query string is all text

    limit: Size | None = Field(None, description=f"{DEFAULT_LIMIT} if absent or 0; at most {MAX_LIMIT}.")
    offset: Size = 0

    def page(self) -> dict[str, int]:
        return {"limit": min(self.limit or DEFAULT_LIMIT, MAX_LIMIT), "offset": self.offset}


class Filters(Paging):
    repo: list[str] | None = None
    org: list[str] | None = None
    updated_since: Annotated[datetime, BeforeValidator(read_time)] | None = None
    sort: Literal["asc", "desc"] = "asc"


class TaskFilters(Filters):
    ready: bool | None = Field(None, description="Only tasks that can be claimed now. Unpaged unless limit is sent.")
    state: TaskState | None = None
    status: TaskStatus | None = None
    session: str | None = None
    source: str | None = None
    assignee: str | None = None
    claimed_by: str | None = None
    branch: str | None = None
    pr: Integer | None = None
    hitl: bool | None = None


class PrFilters(Filters):
    ready: bool | None = Field(None, description="Only records that nobody holds.")
    blocked: bool | None = Field(None, description="Only records that are blocked, or whose task is.")
    state: PrState | None = None
    review_state: ReviewState | None = None
    pr_number: Integer | None = None
    task_id: str | None = None
    staged: bool | None = None


Asked = TypeVar("Asked", bound=Paging)
_ORG = Substr("repo", 1, StrIndex("repo", Value("/")) - 1)
_CONDITIONS = {  # any other filter is an exact match on the column of its name
    "repo": Q(AnyOf("repo", "repo")),
    "org": Q(AnyOf(_ORG, "org")),
    "updated_since": Q(updated_at__gte=Param("updated_since")),
}
_NOT_COLUMNS = {"limit", "offset", "sort", "ready", "blocked"}


def read(shape: type[Asked], query: MultiValueDict[str, str]) -> Asked:
    """Check a query string. Unknown and empty parameters are ignored."""
    sent = {key: values if key in ("repo", "org") else values[0] for key, values in query.lists() if any(values)}
    return parse(shape, sent)


def tasks(asked: TaskFilters, caller: Caller) -> Json:
    values = _filters(asked) | access.viewer(caller)
    state = "ready" if asked.ready else asked.state
    if state in ("ready", "blocked"):
        page = asked.page() if state == "ready" and asked.limit is not None else {}
        unused = {"status", "updated_since"}
    else:
        page, state, unused = asked.page(), None if asked.status else state, set()
    if not caller.is_admin and not caller.repos:
        unused.add("assignee")
    names = frozenset(values.keys() - unused - {"state", "agent", "scope"})
    reach = access.reach(caller, for_work=state == "ready")
    query = _task_query(state, names, reach, asked.sort == "desc" and state != "ready")
    found, total = _fetch(query, page, values | {"cutoff": claim_cutoff()})
    records = [wire.task(task) for task in found] if state == "ready" else with_blocked_by(found)
    return {"tasks": records, "total": total, **page}


def with_blocked_by(found: list[Task]) -> list[Json]:
    unmet = dependencies.unmet(found)
    records = [wire.task(task) for task in found]
    for task, record in zip(found, records, strict=True):
        record["blockedBy"] = dependencies.blocked_by(task, unmet.get(task.id, ()))
    return records


def distinct(caller: Caller) -> Json:
    sessions, repos = (
        _distinct(column, access.reach(caller)).all(**access.viewer(caller)) for column in ("session", "repo")
    )
    found = {
        "sessions": {session for (session,) in sessions},
        "repos": {repo for (repo,) in repos},
        "orgs": {repo.partition("/")[0] for (repo,) in repos},
    }
    return {key: sorted(values)[:MAX_DISTINCT] for key, values in found.items()}


def prs(asked: PrFilters) -> Json:
    values = _filters(asked)
    query = _pr_query(frozenset(values), bool(asked.ready), bool(asked.blocked), asked.sort == "desc")
    found, total = _fetch(query, asked.page(), values)
    return {"prs": with_history(found), "total": total, **asked.page()}


def with_history(found: list[PullRequest]) -> list[Json]:
    prefetch_related_objects(found, "findings", "events")
    return [
        wire.pr(pr)
        | {"findings": [*map(wire.finding, pr.findings.all())], "events": [*map(wire.pr_event, pr.events.all())]}
        for pr in found
    ]


def pr_events(pr: PullRequest, asked: Paging) -> Json:
    page = asked.page()
    found = pr.events.all()[page["offset"] : page["offset"] + page["limit"]]
    return {"events": [*map(wire.pr_event, found)], "total": pr.events.count(), **page}


def _filters(asked: Filters) -> dict[str, Any]:
    return {name: value for name, value in asked.sent().items() if name not in _NOT_COLUMNS}


def _fetch(query: Query[Any], page: dict[str, int], values: dict[str, Any]) -> tuple[list[Any], int]:
    found = query.all(**page, **values)
    return found, query.count(**values) if page else len(found)


@lru_cache(maxsize=256)
def _task_query(state: str | None, filters: frozenset[str], reach: str, newest_first: bool) -> Query[Task]:
    found = Task.objects.filter(access.VISIBLE[reach])
    if state == "ready":
        found = found.ready(Param("cutoff"))
    elif state == "blocked":
        found = found.blocked()
    elif state:
        found = found.filter(status__in=STATES[state])
    return _query(found, filters, newest_first)


@lru_cache(maxsize=256)
def _pr_query(filters: frozenset[str], ready: bool, blocked: bool, newest_first: bool) -> Query[PullRequest]:
    found = PullRequest.objects.filter(claimed_by=None) if ready else PullRequest.objects.all()
    if blocked:
        found = found.filter(
            Q(blocked=True) | Exists(Task.objects.filter(pk=OuterRef("task_id"), status=Status.BLOCKED))
        )
    return _query(found, filters, newest_first)


def _query(found: QuerySet[Any], filters: Collection[str], newest_first: bool) -> Query[Any]:
    found = found.filter(*(_CONDITIONS.get(name) or Q((name, Param(name))) for name in filters)).order_by(*OLDEST_FIRST)
    return Query(found.reverse() if newest_first else found)


@lru_cache
def _distinct(column: str, reach: str) -> Query[tuple[Any, ...]]:
    found = Task.objects.filter(access.VISIBLE[reach])
    return Query(found.exclude(**{column: None}).values_list(column).distinct())
