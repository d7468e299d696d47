"""Copies every row from one database to another, of the same schema but perhaps another vendor."""

from itertools import islice
from typing import Any

from django.apps import apps
from django.core.management.color import no_style
from django.db import connections, models, transaction

BATCH = 200  # a row may hold a screenshot


def copy_rows(source: str, target: str) -> int:
    """Replace what `target` holds with one moment of `source`, all or nothing. Return the number of rows."""
    tables = [model for model in apps.get_models(include_auto_created=True) if model._meta.managed]
    tables = [model for model in tables if not model._meta.proxy]
    db = connections[target]
    with transaction.atomic(source), transaction.atomic(target), db.cursor() as cursor:
        if connections[source].vendor == "postgresql":
            connections[source].cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        for alias in (source, target):
            if connections[alias].vendor == "postgresql":  # each side waits while the other works
                connections[alias].cursor().execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        db.ops.execute_sql_flush(db.ops.sql_flush(no_style(), [model._meta.db_table for model in tables]))
        rows = sum(_copy_table(model, source, target) for model in tables)
        for statement in db.ops.sequence_reset_sql(no_style(), tables):
            cursor.execute(statement)
    return rows


def _copy_table(model: Any, source: str, target: str) -> int:
    # Not bulk_create, which would stamp `auto_now` fields anew; not dumpdata, which rounds times.
    db = connections[target]
    fields = [field for field in model._meta.local_concrete_fields if not field.generated]
    columns = ", ".join(db.ops.quote_name(field.column) for field in fields)
    insert = (
        f"INSERT INTO {db.ops.quote_name(model._meta.db_table)} ({columns}) VALUES ({', '.join(['%s'] * len(fields))})"
    )
    rows = (
        model._base_manager.using(source).order_by().values_list(*(field.attname for field in fields)).iterator(BATCH)
    )
    count = 0
    while batch := list(islice(rows, BATCH)):
        with db.cursor() as cursor:
            cursor.executemany(
                insert, [[_stored(*pair, db) for pair in zip(fields, row, strict=True)] for row in batch]
            )
        count += len(batch)
    return count


def _stored(field: Any, value: Any, db: Any) -> Any:
    if isinstance(field, models.JSONField) and not field.null:
        return field.get_db_prep_value(value, db)  # None was JSON's null, not SQL's
    return field.get_db_prep_save(value, db)
