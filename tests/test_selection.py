"""What is left out of the repeat on PostgreSQL runs no statement of its own."""

from dataclasses import dataclass

from hypothesis import given
from hypothesis import strategies as st

from tests.fixtures.selection import to_repeat
from tests.support.statements import shape


@dataclass(frozen=True)
class Collected:
    nodeid: str
    fixturenames = ("db", "make_factory")

    def get_closest_marker(self, name):
        return None


@given(st.dictionaries(st.sampled_from("abcdef"), st.lists(st.integers(0, 9))))
def test_every_statement_is_repeated_and_so_is_a_test_with_no_record(statements):
    records = {name: {"statements": ran, "seconds": 1} for name, ran in statements.items()}
    kept = {test.nodeid for test in to_repeat([Collected(name) for name in [*statements, "new"]], records)}
    assert "new" in kept
    assert set().union(*(statements[name] for name in kept - {"new"})) == set().union(*statements.values())


def test_statements_differ_by_their_words_and_not_by_their_values():
    assert shape("SELECT a WHERE b IN (%s) LIMIT 1") == shape("SELECT a WHERE b IN (%s, %s) LIMIT 21")
    assert shape("SELECT a WHERE b IN (%s)") != shape("SELECT a WHERE c IN (%s)")
