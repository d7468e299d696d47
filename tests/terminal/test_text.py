import json
import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from tendril import plain
from tendril.mcp import replies

pieces = st.sampled_from(["\x1b", "[", "]", "2J", "31m", "\x07", "\x9b", "\r", "\n", "\u202e", "\x7f", "\\"])
hostile = st.lists(pieces | st.text(max_size=3)).map("".join)


@given(hostile)
def test_no_control_code_survives(text):
    for cleaned in (plain.text(text), plain.spelt_out(text)):
        assert {letter for letter in cleaned if unicodedata.category(letter) == "Cc"} <= {"\n", "\t"}
        assert "\u202e" not in cleaned


@given(hostile)
def test_spelling_controls_out_leaves_json_as_it_reads(text):
    assert json.loads(plain.spelt_out(json.dumps(text, ensure_ascii=False))) == text


def test_colours_go_and_the_words_stay():
    assert plain.text("\x1b[1;31mFAILED\x1b[0m\tcafé 10%\r20%\r\n") == "FAILED\tcafé 10%\n20%\n"


@given(st.lists(st.integers(0, 100_000), max_size=50))
def test_a_record_fits_its_room_and_keeps_its_small_fields(sizes):
    cut = replies.record({"id": "T-1", "hitl": False, **{f"f{n}": "x" * size for n, size in enumerate(sizes)}})

    assert (cut["id"], cut["hitl"]) == ("T-1", False)
    assert len(json.dumps(cut)) < replies.RECORD_CHARS + 50 * len(cut)


def test_a_list_of_names_can_be_stored_whatever_bytes_git_gave():
    assert plain.some_of(["caf\udce9", "b", "c"], 2) == "caf\\udce9, b and 1 more"
