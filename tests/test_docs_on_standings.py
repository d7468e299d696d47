"""The state diagram, and the tables of standings and of reasons to wait, agree with `plans/standing.py`."""

import re
from pathlib import Path

from plans.standing import MOVES, NEEDS_A_PERSON, STATE_OF, WAITS_IN, Standing

DOCS = Path(__file__).parent.parent / "docs"
REAL_MOVES = {
    (source, move.target) for move in MOVES.values() for source in move.sources if move.target not in (None, source)
}


def table(heading):
    section = (DOCS / "reference/plans.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = [line.replace("`", "").split("|")[1:-1] for line in section.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in row] for row in rows[2:]]


def test_the_diagram_reaches_every_standing_and_draws_only_real_moves():
    arrows = set(re.findall(r"(\w+) --> (\w+)", (DOCS / "plans.md").read_text()))
    assert arrows - REAL_MOVES == set()
    assert {Standing.DRAFT, *(target for _, target in arrows)} == set(Standing)


def test_the_table_of_standings_has_every_state_and_move():
    rows = table("Standings")
    assert {standing: state for standing, state, _ in rows} == STATE_OF
    assert {(standing, target) for standing, _, targets in rows for target in re.findall(r"\w+", targets)} == REAL_MOVES


def test_every_reason_to_wait_says_if_it_is_in_the_inbox_and_what_moves_it():
    rows = table("What a plan waits for")
    assert sorted(code for code, _, _ in rows) == sorted({code for codes in WAITS_IN.values() for code in codes})
    assert {code for code, inbox, _ in rows if inbox == "yes"} == set(NEEDS_A_PERSON)
    assert all(remedy for _, _, remedy in rows)
