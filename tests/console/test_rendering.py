"""Markdown, diffs and graphs."""

import html
import re
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tendril.console import graphs, markup
from tendril.console.diffs import Changes


def text_of(markup):
    return html.unescape(re.sub("<[^>]*>", "", markup))


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script>",
        "![seen](https://elsewhere.invalid/pixel.png)",
        '<p x-init="alert(1)" hx-get="/admin/">hi</p>',
        "[click](javascript:alert(1))",
        "[click](data:text/html,hi)",
        "x\n" * 20_000 + "<script>alert(1)</script>",
    ],
    ids=range(6),
)
def test_markdown_runs_and_loads_nothing(text):
    for tag in re.findall(r"<(\w[^>]*)>", markup.markdown(text)):
        assert tag in ("p", "pre") or tag.startswith('a href="https://')


def test_markdown_is_rendered_and_none_of_a_long_text_is_lost():
    assert markup.markdown("**a** `b`") == "<p><strong>a</strong> <code>b</code></p>\n"
    assert markup.markdown("word\n" * 50_000).count("word") == 50_000


@given(
    st.lists(st.text("ab \t\"'#<&\\/*é\u2028", max_size=12), max_size=8), st.sampled_from(["a.py", "a.js", "a.md", "a"])
)
def test_highlighting_keeps_every_line_as_it_is(lines, path):
    assert [text_of(line) for line in markup.highlight(lines, path)] == lines


def test_characters_that_reorder_code_are_spelt_out():
    assert text_of(markup.highlight(["a = 1 \u202e# b"], "a.py")[0]) == "a = 1 \\u202e# b"


def test_gits_diffs_are_read_by_file(repo):
    numbers = "".join(f"{n}\n" for n in range(1, 31))
    before = repo.commit({"old name.txt": numbers * 2, "gone": "x\n", "a b/c.py": numbers, "q.sql": "-- a\nb\n"})
    after = repo.commit(
        {
            "old name.txt": None,
            "new name.txt": numbers * 2,
            "gone": None,
            "logo.png": b"\0\1",
            "empty": "",
            "a b/c.py": numbers.replace("20\n", "twenty\r\n"),
            'café "x".md': "diff --git a b",
            "q.sql": "++ a\nb\n",
        }
    )
    files = {file.path: file for file in Changes(repo.git("diff-tree", "-p", "-M", before, after) + "\n").files}
    assert {path: (file.added, file.removed, file.note) for path, file in files.items()} == {
        "a b/c.py": (1, 1, ""),
        'café "x".md': (1, 0, "new file"),
        "empty": (0, 0, "new file"),
        "gone": (0, 1, "deleted file"),
        "logo.png": (0, 0, "new file, binary"),
        "new name.txt": (0, 0, "rename from old name.txt"),
        "q.sql": (1, 1, ""),
    }

    def changed(path):
        return [(row.old, row.new, row.text) for row in files[path].window().rows if row.kind in ("add", "del")]

    assert changed("a b/c.py") == [(20, None, "20"), (None, 20, "twenty")]
    assert changed("q.sql") == [(1, None, "-- a"), (None, 1, "++ a")]
    assert changed('café "x".md') == [(None, 1, "diff --git a b")]
    assert changed("logo.png") == []


def test_a_diff_that_was_cut_says_so_and_can_be_read():
    changes = Changes("diff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -0,0 +1,9 @@\n+one\n[The rest is cut: too long.]\n")
    assert changes.cut == "The rest is cut: too long."
    assert "+one" in [row.text for row in changes.files[0].window().rows]


@given(st.sets(st.tuples(st.integers(0, 11), st.integers(0, 11))))
def test_a_drawn_task_follows_its_dependencies_and_covers_no_other(pairs):
    edges = {(a, b) for a, b in pairs if a < b}
    drawing = graphs.draw(graphs.Node(str(n), "", "", [str(a) for a, b in edges if b == n]) for n in range(12))
    nodes = drawing.nodes
    assert len(drawing.edges) == len(edges)
    assert all(nodes[a].x + graphs.WIDTH < nodes[b].x for a, b in edges)
    assert all(a.x != b.x or abs(a.y - b.y) > graphs.HEIGHT for a, b in combinations(nodes, 2))
    assert all(0 <= node.y <= drawing.height - graphs.HEIGHT for node in nodes)
