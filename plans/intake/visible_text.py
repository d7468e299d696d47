"""Markdown without what its reader on a forge cannot see, since that is not what they have labelled."""

import re
from typing import Any

from tendril import plain

# Comments, and what a browser takes for one. One that is never closed hides all that follows.
HIDDEN = re.compile(
    r"<!--(?:-?>|.*?(?:-->|(?P<open>\Z)))|<\?.*?(?:\?>|\Z)|<!\[CDATA\[.*?(?:]]>|\Z)|<![^>]*>?", re.DOTALL
)
# Tag characters and rare variation selectors, which can spell out text that no font shows, and blanks of no width.
INVISIBLE = re.compile("[\U000e0000-\U000e01ef\u200b\u2060-\u2064\ufeff]")
LANGUAGE = re.compile(r" ?[\w+#.-]{0,20}")


def of(markdown: str) -> str:
    """Comments in code are visible, and stay."""
    from markdown_it import MarkdownIt

    text = plain.text(markdown)
    found: dict[str, Any] = {}
    tokens = MarkdownIt("commonmark", {"store_labels": True}).enable("table").parse(text, found)
    lines = [f"{line}\n" for line in text.split("\n")]
    used = {child.meta.get("label") for token in tokens for child in token.children or ()}
    unused = [each for label, each in found.get("references", {}).items() if label not in used]
    for definition in (*unused, *found.get("duplicate_refs", ())):  # as in `[//]: # (a comment)`
        _replace(lines, definition["map"], "")
    for token in tokens:
        if token.map and token.type == "fence" and not LANGUAGE.fullmatch(token.info):  # the rest of its first line
            before, fence, _ = lines[token.map[0]].partition(token.markup)
            lines[token.map[0]] = f"{before}{fence}\n"
        has_hidden = any(child.type == "html_inline" and HIDDEN.match(child.content) for child in token.children or ())
        if token.map and (has_hidden or token.type == "html_block"):
            source = "".join(lines[slice(*token.map)])
            _replace(lines, token.map, HIDDEN.sub("", source))
            if token.type == "html_block" and any(each["open"] is not None for each in HIDDEN.finditer(source)):
                del lines[token.map[1] :]
                break
    return INVISIBLE.sub("", "".join(lines)).strip()


def line_of(title: str) -> str:
    """A title is shown as it is written."""
    return " ".join(INVISIBLE.sub("", plain.text(title)).split())


def _replace(lines: list[str], span: list[int], text: str) -> None:
    start, end = span
    lines[start:end] = [text, *[""] * (end - start - 1)]
