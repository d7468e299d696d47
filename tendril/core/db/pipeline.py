"""Runs the compiled statements of `sql.py` on PostgreSQL: prepared once for each connection, and several to a message.

A round trip costs more than a small statement does. So inside `transactions.writes`, a statement whose result nobody
reads waits for the next one that is read, or for the commit. They still run in order, and before any query of the ORM.

It uses `psycopg.pq`, because psycopg's own pipeline mode takes so much more Python that tasks are created a quarter
more slowly. Like psycopg it waits without a deadline, and leaves a dead server to `tcp_user_timeout`.
"""

import itertools
import select
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import psycopg
from django.db.transaction import TransactionManagementError
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ConnStatus, ExecStatus, Format, TransactionStatus

Result = TypeVar("Result")
Command = tuple[str, Sequence[Any]]  # SQL with $1, $2 and so on, and their values as text

MOST_PREPARED = 200
PLAN_SECONDS = 20  # a plan that was made for a small table must not outlast that table's growth for long
_names = itertools.count()


class Pipeline:
    def __init__(self, connection: "psycopg.Connection[Any]") -> None:
        self._connection, self._libpq = connection, connection.pgconn
        context = connection.cursor()
        times = psycopg.adapters.get_loader(psycopg.adapters.types["timestamptz"].oid, Format.TEXT)
        assert times
        context.adapters.register_loader("timestamptz", times)  # Django's is written in Python
        self._values = Transformer(context)
        self._prepares = _keeps_statements(connection)
        self._prepared: dict[str, bytes] = {}
        self._renew_at = time.monotonic() + PLAN_SECONDS
        self._waiting: list[Command] = []
        self._waits_at_depth: int | None = None

    def rows(self, db: Any, text: str, values: Sequence[Any]) -> list[tuple[Any, ...]]:
        self._waiting.append(self._command(db, text, values))
        result = self._flush(db)
        self._values.set_pgresult(result)
        rows = self._values.load_rows(0, result.ntuples, tuple)
        self._values.set_pgresult(None)
        return rows

    def send(self, db: Any, text: str, each: Iterable[Sequence[Any]]) -> None:
        """Run a statement that has no result, once for each list of values."""
        self._waiting += [self._command(db, text, values) for values in each]
        if self._waits_at_depth != len(db.atomic_blocks):  # an inner `atomic` must see its own statements fail
            self._flush(db)

    def gather(self, db: Any, work: Callable[[], Result]) -> Result:
        """Do all the work of an `atomic` block, and let its statements wait."""
        outer_depth, self._waits_at_depth = self._waits_at_depth, len(db.atomic_blocks)

        def after_those_that_wait(execute: Callable[..., Any], *query: Any) -> Any:
            self.flush(db)
            return execute(*query)

        try:
            with db.execute_wrapper(after_those_that_wait):
                result = work()
            if self._libpq.transaction_status == TransactionStatus.INERROR:  # a COMMIT would undo it without a word
                raise TransactionManagementError("The work went on after one of its statements had failed.")
            if self._waiting and self._waits_at_depth == 1 and db.commit_on_exit and not db.needs_rollback:
                self._waiting.append(("COMMIT", ()))  # Django then finds nothing left to commit
            self.flush(db)
            return result
        finally:
            self._waiting, self._waits_at_depth = [], outer_depth

    def flush(self, db: Any) -> None:
        if self._waiting:
            self._flush(db)

    def _command(self, db: Any, text: str, values: Sequence[Any]) -> Command:
        """A value that cannot be sent is refused here, so that it takes nothing with it that waits."""
        with db.wrap_database_errors:
            return text, self._values.dump_sequence(values, [PyFormat.TEXT] * len(values))

    def _flush(self, db: Any) -> Any:
        """Run all that waits, in one round trip. Return the last result, or raise the first error."""
        commands, self._waiting = self._waiting, []
        with db.wrap_database_errors:
            if not self._connection.autocommit and self._libpq.transaction_status == TransactionStatus.IDLE:
                commands.insert(0, ("BEGIN", ()))
            results = self._exchange(commands)
            for result in results:
                if result.status == ExecStatus.FATAL_ERROR:
                    self._renew_at = 0  # what came after it was not prepared
                    raise psycopg.errors.error_from_result(result)
        return results[-1]

    def _exchange(self, commands: list[Command]) -> list[Any]:
        libpq = self._libpq
        try:
            libpq.enter_pipeline_mode()
            if self._prepares:
                self._send_prepared(commands)
            else:
                for text, values in commands:
                    libpq.send_query_params(text.encode(), values)
            libpq.pipeline_sync()
            results = self._receive()
            libpq.exit_pipeline_mode()
        except BaseException:
            libpq.finish()  # answers may still be on their way, and would be taken for those of the next statement
            raise
        return results

    def _send_prepared(self, commands: list[Command]) -> None:
        libpq = self._libpq
        if time.monotonic() > self._renew_at or len(self._prepared) > MOST_PREPARED:
            libpq.send_query_params(b"DEALLOCATE ALL", None)
            self._prepared, self._renew_at = {}, time.monotonic() + PLAN_SECONDS
        for text, values in commands:
            if text not in self._prepared:
                self._prepared[text] = b"tendril_%d" % next(_names)
                libpq.send_prepare(self._prepared[text], text.encode())
            libpq.send_query_prepared(self._prepared[text], values)

    def _receive(self) -> list[Any]:
        libpq = self._libpq
        results: list[Any] = []
        while libpq.flush():
            self._wait(select.POLLIN | select.POLLOUT)
        while libpq.status == ConnStatus.OK:
            if libpq.is_busy():
                self._wait(select.POLLIN)
            elif (result := libpq.get_result()) is not None:  # None separates the statements
                if result.status == ExecStatus.PIPELINE_SYNC:
                    return results
                results.append(result)
        raise psycopg.OperationalError("the connection is lost")

    def _wait(self, events: int) -> None:
        poll = select.poll()
        poll.register(self._libpq.socket, events)
        poll.poll()
        self._libpq.consume_input()


def _keeps_statements(connection: "psycopg.Connection[Any]") -> bool:
    """Whether a prepared statement will still be there at the next call.

    A pooler such as PgBouncer may give each transaction another server process, so it makes up the process id that it
    announces. And psycopg drops all statements at a rollback, if the database's URL has told it to prepare its own.
    """
    is_direct = connection.execute("SELECT pg_backend_pid()").fetchone() == (connection.info.backend_pid,)
    return is_direct and connection.prepare_threshold is None
