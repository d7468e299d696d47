"""Matching paths against .gitignore patterns."""

from itertools import product

from hypothesis import example, given, reject
from hypothesis import strategies as st
from pathspec import GitIgnoreSpec

from verification.gates.selection import matching
from verification.protection.names import TEST_FILES

PIECES = ["a", "ab", ".", "/", "*", "**", "?", "[ab]", "[!a]", "[]a]", "[", "\\a", "\\*", "!", "#", " "]
PATTERN = st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join)
PATHS = ["".join(parts) for parts in product(["", "a", "b", ".", "/", "*", "]", " ", "test", "Test."], repeat=3)]


@given(st.lists(PATTERN, max_size=3))
@example(TEST_FILES)
def test_the_quick_search_drops_no_path_that_matches(patterns):
    try:
        spec = GitIgnoreSpec.from_lines(patterns)
    except ValueError:
        reject()
    assert matching(patterns, PATHS) == set(filter(spec.match_file, PATHS))
