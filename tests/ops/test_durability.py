"""The tests' own database does without syncing. The product's must not."""

import sqlite3
from contextlib import closing

from tendril.environment import EMBEDDED_DATABASE

FULL = 2


def test_the_embedded_database_syncs_each_commit_to_disk(tmp_path):
    with closing(sqlite3.connect(tmp_path / "tendril.sqlite3")) as database:
        database.executescript(f"PRAGMA synchronous=OFF; {EMBEDDED_DATABASE['OPTIONS']['init_command']}")
        assert database.execute("PRAGMA synchronous").fetchone() == (FULL,)
