"""Short write transactions that stay quick when many callers write at once.

SQLite has one writer at a time, and most of a small write's cost is its commit. So one thread in each process runs
all the writes that are waiting, each under a savepoint, and commits once. No caller returns before that commit.
On PostgreSQL each write has its own transaction, in few round trips: see `pipeline.py`.
"""

import os
import threading
import zlib
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import cache, partial, wraps
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

from django.db import DEFAULT_DB_ALIAS, OperationalError, connection, connections, transaction

from tendril.core.db import sql
from tendril.core.db.connections import pipeline_of

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")
PATIENCE_SECONDS = 30


def writes(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Like `transaction.atomic`, for a function that waits on nothing and may run in another thread."""

    @wraps(function)
    def in_transaction(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        db = connections[DEFAULT_DB_ALIAS]
        write = partial(function, *args, **kwargs)
        if db.vendor == "sqlite" and not db.in_atomic_block:
            return _writer.run(write)
        with transaction.atomic():
            return write() if db.vendor == "sqlite" else pipeline_of(db).gather(db, write)

    return in_transaction


@cache
def overlap() -> bool:
    """Whether transactions can write at the same time. On SQLite, each keeps all others out."""
    return connection.vendor == "postgresql"


def one_at_a_time(purpose: str, *, shared: bool = False) -> None:
    """Wait for other transactions with this purpose, and keep them out until this one ends.

    Those that say `shared` let each other in. The lock is held before the next statement runs.
    """
    if overlap():
        lock = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
        sql.run(f"SELECT {lock}($1::bigint)", [zlib.crc32(purpose.encode())])


class _Writer:
    def __init__(self) -> None:
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self._waiting: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._started = threading.Lock()

    def run(self, write: Callable[[], Result]) -> Result:
        if self._started.acquire(blocking=False):
            threading.Thread(target=self._serve, name="writer", daemon=True).start()
        future: Future[Any] = Future()
        self._waiting.put((write, future))
        try:
            future.exception(PATIENCE_SECONDS)
        except TimeoutError:
            if future.cancel():
                raise OperationalError("database is locked") from None
        result, callbacks = future.result()
        for _, callback, robust in callbacks:
            transaction.on_commit(callback, robust=robust)  # at once, in the caller's thread
        return result

    def _serve(self) -> None:
        while True:
            batch = [self._waiting.get()]
            try:
                outcomes = self._commit(batch)
            except Exception as error:
                outcomes = [error] * len(batch)
            for (_, future), outcome in zip(batch, outcomes, strict=True):
                with suppress(InvalidStateError):  # its caller gave up before it began
                    (future.set_exception if isinstance(outcome, Exception) else future.set_result)(outcome)

    def _commit(self, batch: list[tuple[Callable[[], Any], Future[Any]]]) -> list[Any]:
        db = connections[DEFAULT_DB_ALIAS]
        with transaction.atomic():
            batch += [self._waiting.get() for _ in range(self._waiting.qsize())]
            return [_attempt(write, db) if future.set_running_or_notify_cancel() else None for write, future in batch]


def _attempt(write: Callable[[], Any], db: Any) -> Any:
    """Return the write's result and its on-commit callbacks, or else undo it and return its error."""
    db.connection.execute("SAVEPOINT write")  # Django's would name each anew, and so compile each anew
    try:
        outcome: Any = write(), db.run_on_commit
    except Exception as error:
        if not db.connection.in_transaction:  # a full disk, say, has undone the whole batch
            raise
        db.connection.execute("ROLLBACK TO write")
        transaction.set_rollback(False)
        outcome = error
    db.connection.execute("RELEASE write")
    db.run_on_commit = []
    return outcome


_writer = _Writer()
