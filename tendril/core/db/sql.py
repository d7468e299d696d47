"""Statements that are compiled from the ORM once and then rerun with new values.

Django takes ten times longer to build a statement than the database takes to run it, which the busiest
requests cannot afford. Everything else uses the ORM as usual.

    by_id = Query(Task.objects.filter(pk=Param("id")))
    task = by_id.first(id="SHE-1.1")
"""

import json
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import nullcontext
from datetime import UTC, datetime
from functools import cache, cached_property, lru_cache
from typing import Any, Generic, TypeVar, cast

import orjson
from django.db import DEFAULT_DB_ALIAS, connections, models, transaction
from django.db.models import functions
from django.db.models.base import ModelState

from tendril.core.db.connections import pipeline_of

Row = TypeVar("Row")
Conversions = list[tuple[int, Callable[[Any], Any]]]
Dumper = Callable[[models.Model], list[Any]]
NO_LIMIT = 2**62
MANY_ROWS = 200


class Param(models.Expression):
    """Stands for a value that is given, under this name, each time that the query runs."""

    def __init__(self, name: str) -> None:
        super().__init__(models.TextField())
        self.name = name

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        return "%s", [self]

    def bind(self, value: Any, db: Any) -> Any:
        return _dump_time(value) if isinstance(value, datetime) else value


class _Texts(Param):
    def bind(self, value: Any, db: Any) -> Any:
        texts = list(value)
        if db.vendor == "sqlite":
            return _dump_json(texts)
        return texts[0] if len(texts) == 1 else texts  # see `Statement._spell_for_postgresql`


class AnyOf(models.Func):
    """The condition that a text is in a list of any length, which is given under `name` like a Param."""

    output_field = models.BooleanField()
    template, arg_joiner = "(%(expressions)s::text[]))", " = ANY("  # PostgreSQL plans this well even without statistics

    def __init__(self, text: Any, name: str) -> None:
        super().__init__(text, _Texts(name))

    def as_sqlite(self, compiler: Any, connection: Any, **_: Any) -> Any:
        return self.as_sql(compiler, connection, None, "(%(expressions)s)))", " IN (SELECT value FROM json_each(")


class Now(functions.Now):
    """The database's clock, for asking what is due: a time that was stored an instant ago is never later."""

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        sql, params = super().as_sqlite(compiler, connection, **extra)
        return f"({sql} || '999')", params  # its clock stops at milliseconds, and stored times have microseconds


class Statement:
    """SQL with `%s` for each of `params`, which are constants or Params."""

    def __init__(self, sql: str, params: Sequence[Any] = ()) -> None:
        self._sql, self._params = sql, list(params)
        self._open = [(index, param) for index, param in enumerate(params) if isinstance(param, Param)]
        self._lists = [param.name for param in params if isinstance(param, _Texts)]
        self._for_sqlite = sql % (("?",) * len(params))
        self._for_postgresql = cache(self._spell_for_postgresql)

    def rows(self, **values: Any) -> list[tuple[Any, ...]]:
        db = _connection_for(self._sql)
        if db.vendor == "postgresql":
            text = self._for_postgresql(*[name for name in self._lists if len(values[name]) == 1])
            return pipeline_of(db).rows(db, text, [param.bind(values[param.name], db) for _, param in self._open])
        params = self._params.copy()
        for index, param in self._open:
            params[index] = param.bind(values[param.name], db)
        with db.wrap_database_errors:
            return db.connection.execute(self._for_sqlite, params).fetchall()

    def _spell_for_postgresql(self, *lists_of_one: str) -> str:
        """With its constants and the length of such lists in sight, PostgreSQL can keep one plan for every call."""
        from psycopg.sql import quote  # the embedded deployment never loads it

        words = ["" if isinstance(param, Param) else quote(param) for param in self._params]
        for number, (index, param) in enumerate(self._open, 1):
            words[index] = f"ARRAY[${number}]" if param.name in lists_of_one else f"${number}"
        return self._sql % tuple(words)


class Query(Generic[Row]):
    """A queryset of whole rows, or a `values_list()` of plain columns, that may hold Params."""

    def __init__(self, queryset: "models.QuerySet[Any, Row]") -> None:
        self._queryset = queryset

    def all(self, limit: int | None = None, offset: int = 0, **values: Any) -> list[Row]:
        if limit is None and not offset:
            return [*map(self._load, self._all.rows(**values))]
        rows = self._page.rows(limit=NO_LIMIT if limit is None else limit, offset=offset, **values)
        return [*map(self._load, rows)]

    def first(self, **values: Any) -> Row | None:
        found = self._first.rows(**values)
        return self._load(found[0]) if found else None

    def count(self, **values: Any) -> int:
        return self._count.rows(**values)[0][0]

    @cached_property
    def _load(self) -> Callable[[tuple[Any, ...]], Any]:
        model: Any = self._queryset.model
        return _loader(model) if self._queryset.query.default_cols else tuple

    @cached_property
    def _all(self) -> Statement:
        return self._select("")

    @cached_property
    def _first(self) -> Statement:
        return self._select(" LIMIT 1")

    @cached_property
    def _page(self) -> Statement:
        return self._select(" LIMIT %s OFFSET %s", Param("limit"), Param("offset"))

    @cached_property
    def _count(self) -> Statement:
        sql, params = self._queryset.order_by().values(one=models.Value(1)).query.sql_with_params()
        return Statement(f"SELECT COUNT(*) FROM ({sql}) AS matches", params)

    def _select(self, ending: str, *more: Param) -> Statement:
        sql, params = self._queryset.query.sql_with_params()
        return Statement(sql + ending, [*params, *more])


def build(model: type[Row], /, **values: Any) -> Row:
    """An unsaved row with its defaults: what `model(**values)` gives, by attribute names, in a tenth of the time."""
    constants, factories = _defaults(cast(Hashable, model))
    made = {name: make() for name, make in factories if name not in values}
    return _instance(model, constants | made | values, ModelState())


def insert(rows: Sequence[models.Model]) -> None:
    """Insert rows of one model. Like `bulk_create` it sends no signal; an automatic id is not read back."""
    if not rows:
        return
    target, statement, values_of = _insert(type(rows[0]))
    if len(rows) >= MANY_ROWS and connections[DEFAULT_DB_ALIAS].vendor == "postgresql":
        db = _connection_for(statement)
        pipeline_of(db).flush(db)
        with db.wrap_database_errors:
            with db.connection.cursor().copy(f"COPY {target} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(values_of(row))
            _refresh_statistics(db, rows[0]._meta.db_table, len(rows))
    else:
        run(statement, *map(values_of, rows))
    for row in rows:
        row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


def update(row: models.Model, names: Iterable[str]) -> None:
    """Write these attributes of a row."""
    statement, values_of = _update(type(row), tuple(names))
    run(statement, values_of(row))


def run(statement: str, *each: Sequence[Any]) -> None:
    """Run SQL in the database's own dialect, once for each list of values.

    On PostgreSQL, inside `transactions.writes`, its error may be raised by a later statement or by the commit.
    """
    db = _connection_for(statement)
    if db.vendor == "postgresql":
        pipeline_of(db).send(db, statement, each)
    else:
        with nullcontext() if db.in_atomic_block else transaction.atomic(), db.wrap_database_errors:  # to take a turn
            db.connection.executemany(statement, each)


def _connection_for(statement: str) -> Any:
    """The open connection. The statement will go round Django's cursor, so it is logged here for query budgets."""
    db: Any = connections[DEFAULT_DB_ALIAS]
    if db.connection is None or db.health_check_enabled:
        db.close_if_health_check_failed()
        db.ensure_connection()
    if db.queries_logged:
        db.queries_log.append({"sql": statement, "time": "0.000"})
    return db


def _refresh_statistics(db: Any, table: str, added: int) -> None:
    """PostgreSQL plans quadratic joins for a table that it believes is empty, until autovacuum comes by."""
    doubled = "reltuples < %s OR pg_relation_size(oid) / current_setting('block_size')::int > 2 * relpages"
    outgrown = f"SELECT 1 FROM pg_class WHERE oid = %s::regclass AND ({doubled})"
    if db.connection.execute(outgrown, [table, added]).fetchone():
        db.connection.execute(f'ANALYZE "{table}"')


def _in_dialect(sql: str, params: int) -> str:
    is_sqlite = connections[DEFAULT_DB_ALIAS].vendor == "sqlite"
    return sql % tuple("?" if is_sqlite else f"${number + 1}" for number in range(params))


def _dump_json(value: Any) -> str:
    try:
        return orjson.dumps(value).decode()
    except orjson.JSONEncodeError:  # the ORM's encoder takes more, such as half of a surrogate pair
        return json.dumps(value)


def _load_json(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return json.loads(text)


def _dump_time(time: datetime) -> str:
    """UTC without an offset: Django stores it so on SQLite, and puts PostgreSQL's sessions in UTC."""
    return time.astimezone(UTC).isoformat(" ").removesuffix("+00:00")


def _conversions(fields: Sequence[Any], of_json: Callable[[Any], Any], of_time: Callable[[Any], Any]) -> Conversions:
    by_type = {"JSONField": of_json, "DateTimeField": of_time}
    kinds = enumerate(field.get_internal_type() for field in fields)
    return [(index, by_type[kind]) for index, kind in kinds if kind in by_type]


def _converted(values: Iterable[Any], conversions: Conversions) -> list[Any]:
    converted = list(values)
    for index, convert in conversions:
        if converted[index] is not None:
            converted[index] = convert(converted[index])
    return converted


def _instance(model: Any, values: dict[str, Any], state: ModelState) -> Any:
    row = model.__new__(model)  # as unpickling does it
    values["_state"] = state
    row.__dict__ = values
    return row


@cache
def _defaults(model: Any) -> tuple[dict[str, Any], list[tuple[str, Callable[[], Any]]]]:
    fields = [field for field in model._meta.concrete_fields if not field.generated]
    made = [field for field in fields if field.has_default() and callable(field.default)]
    constants = {field.attname: field.get_default() for field in fields if field not in made}
    return constants, [(field.attname, field.default) for field in made]


@cache
def _loader(model: Any) -> Callable[[tuple[Any, ...]], Any]:
    fields = model._meta.concrete_fields
    names = [field.attname for field in fields]
    conversions = _conversions(fields, _load_json, lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))

    def load(row: tuple[Any, ...]) -> Any:
        state = ModelState()
        state.adding, state.db = False, DEFAULT_DB_ALIAS
        return _instance(model, dict(zip(names, _converted(row, conversions), strict=True)), state)

    return load


def _dumper(fields: Sequence[Any]) -> Dumper:
    names, conversions = [field.attname for field in fields], _conversions(fields, _dump_json, _dump_time)
    return lambda row: _converted(map(row.__dict__.__getitem__, names), conversions)


@cache
def _insert(model: Any) -> tuple[str, str, Dumper]:
    meta = model._meta
    fields = [field for field in meta.concrete_fields if not field.generated and field is not meta.auto_field]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    target = f'"{meta.db_table}" ({columns})'
    statement = f"INSERT INTO {target} VALUES ({', '.join(['%s'] * len(fields))})"
    return target, _in_dialect(statement, len(fields)), _dumper(fields)


@lru_cache(maxsize=512)
def _update(model: Any, names: tuple[str, ...]) -> tuple[str, Dumper]:
    meta = model._meta
    fields = [meta.get_field(name) for name in names]
    changes = ", ".join(f'"{field.column}" = %s' for field in fields)
    statement = f'UPDATE "{meta.db_table}" SET {changes} WHERE "{meta.pk.column}" = %s'
    return _in_dialect(statement, len(fields) + 1), _dumper([*fields, meta.pk])
