"""Text from people and agents, as HTML that runs nothing and loads nothing."""

from functools import cache, lru_cache
from pathlib import PurePosixPath
from typing import Any

from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from tendril import plain

MARKDOWN_CHARS = 30_000  # the rest of a longer text is shown as it is
HIGHLIGHTED_LINE_CHARS = 400  # lexers are slow on minified lines
TAGS = {
    *("p", "br", "hr", "blockquote", "pre", "code", "a", "em", "strong", "s", "ol", "ul", "li"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "table", "thead", "tbody", "tr", "th", "td"),
}


def markdown(text: str | None) -> SafeString:
    import nh3

    text = text or ""
    cut = len(text) if len(text) <= MARKDOWN_CHARS else text.rfind("\n", 0, MARKDOWN_CHARS) + 1
    html = nh3.clean(
        _parser().render(text[:cut]),
        tags=TAGS,
        attributes={"a": {"href"}, "ol": {"start"}},
        url_schemes={"http", "https", "mailto"},
    )
    return mark_safe(html + (format_html("<pre>{}</pre>", text[cut:]) if text[cut:] else ""))


def highlight(lines: list[str], path: str) -> list[SafeString]:
    """Each line as HTML. Characters that could hide or reorder code are spelt out."""
    import pygments
    from pygments.formatters.html import HtmlFormatter

    lines = [plain.spelt_out(line).replace("\ufeff", "\\ufeff") for line in lines]
    name = PurePosixPath(path)
    lexer = _lexer(f"file{name.suffix}" if name.suffix else name.name)
    if not lexer or any(len(line) > HIGHLIGHTED_LINE_CHARS for line in lines):
        return [escape(line) for line in lines]
    html = pygments.highlight("".join(f"{line}\n" for line in lines), lexer, _formatter(HtmlFormatter))
    marked = html.split("\n")[:-1]
    return [mark_safe(line) for line in marked] if len(marked) == len(lines) else [escape(line) for line in lines]


@cache
def _parser() -> Any:
    from markdown_it import MarkdownIt

    # With no image rule an image becomes a link to it, so that opening a page tells no other host.
    return MarkdownIt("js-default", {"maxNesting": 20}).disable("image")


@cache
def _formatter(kind: Any) -> Any:
    return kind(nowrap=True)


@lru_cache(maxsize=256)
def _lexer(filename: str) -> Any:
    from pygments.lexers import find_lexer_class_for_filename

    kind = find_lexer_class_for_filename(filename)
    return kind and kind(stripnl=False)
