"""Every transaction, and every write outside one, first takes its turn."""

from collections.abc import Callable
from typing import Any

from django.db.backends.sqlite3 import base

from tendril.core.db.sqlite.turns import Turn, turn_at

WRITES = ("BEGIN", "INSERT", "UPDATE", "DELETE")


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._turn: Turn | None = None
        self.execute_wrappers.append(self._in_turn)

    def _in_turn(self, execute: Callable[..., Any], sql: str, *rest: Any) -> Any:
        if self._turn or not sql.startswith(WRITES):
            return execute(sql, *rest)
        turn = turn_at(str(self.settings_dict["NAME"]))
        turn.take(self.settings_dict["OPTIONS"]["timeout"])
        self._turn = turn
        try:
            return execute(sql, *rest)
        finally:
            if not (self.connection and self.connection.in_transaction):
                self._end_turn()

    def _end_turn(self) -> None:
        if turn := self._turn:
            self._turn = None
            turn.give_back()

    def commit(self) -> None:
        super().commit()  # if it fails, Django rolls back
        self._end_turn()

    def rollback(self) -> None:
        super().rollback()  # if it fails, Django closes the connection
        self._end_turn()

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._end_turn()
