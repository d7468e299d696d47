import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from nh3 import clean

from plans.intake import visible_text

PIECES = [
    "<!-- SECRET -->",
    "<!--\nSECRET\n-->",
    "<!--",
    "-->",
    "`",
    "```",
    "\n",
    "\n\n",
    "> ",
    "- ",
    "    ",
    "<div>",
    "a",
]


@pytest.mark.parametrize(
    ("written", "visible"),
    [
        ("\ufeffOne<!-- x -->\r\n\r\n<!--\r\ny\r\n\r\nz\r\n-->\r\nTwo", "One\n\n\nTwo"),
        ("Seen\n\n<!-- never closed\n\nhidden", "Seen"),
        ("<div><!--\n\nhidden\n\n-->", "<div>"),
        ("`\n\n<!-- hidden -->\n\n`", "`\n\n\n\n`"),
        ("| a | b | c |\n|-|-|-|\n| ` | <!-- hidden --> | ` |", "| a | b | c |\n|-|-|-|\n| ` |  | ` |"),
        ("[//]: # (hidden)\n\n[a link][1]\n\n[1]: https://example.test", "[a link][1]\n\n[1]: https://example.test"),
        ("A<?hidden?>B\U000e0068\U000e0069", "AB"),
    ],
)
def test_what_is_hidden_is_left_out(written, visible):
    assert visible_text.of(written) == visible


@pytest.mark.parametrize("text", ["Keep `<!-- this -->`", "```html\n<!-- this -->\n```", "List<String> and a < b"])
def test_code_is_kept(text):
    assert visible_text.of(text) == text


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_no_word_is_kept_that_the_page_does_not_show(text):
    shown = clean(MarkdownIt().render(text), tags=set())
    assert visible_text.of(text).count("SECRET") <= shown.count("SECRET")
