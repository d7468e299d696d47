"""Everything that commands print goes through here, so that no text from elsewhere can steer the terminal."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import typer
from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.text import Text

from tendril import plain

COLOURS = {
    "green": ("Completed", "merged", "done", "deployed", "passed", "ok"),
    "red": ("Failed", "rejected", "blocked", "failed", "fail"),
    "cyan": ("Running", "queued", "in_progress", "pr_open", "approved", "deploying"),
    "yellow": ("Draft", "review", "question", "hitl", "stopped", "warn"),
    "dim": ("Icebox", "cancelled", "revoked", "skipped", "absent"),
}
STYLES = {word: colour for colour, words in COLOURS.items() for word in words}
GAP = "  "


def _console(*, stderr: bool) -> Console:
    colours: Any = None if os.environ.get("NO_COLOR") else "auto"
    return Console(stderr=stderr, color_system=colours, markup=False, emoji=False, highlight=False, soft_wrap=True)


stdout, stderr = _console(stderr=False), _console(stderr=True)


def say(text: object = "", style: str = "") -> None:
    write(stdout, [(text, style)])


def note(text: object, style: str = "dim") -> None:
    """A remark beside the result, which a pipe does not get."""
    write(stderr, [(text, style)])


def write(console: Console, lines: Iterable[tuple[object, str]]) -> None:
    """Each text in its style, all in one go."""
    # A segment is written as it is: its tabs stay tabs, and a long log costs no layout.
    styled = (Segment(plain.text(text), console.get_style(style or "none")) for text, style in lines)
    console.print(Segments(part for segment in styled for part in (segment, Segment.line())))


def print_json(data: Any, indent: int | None = 2) -> None:
    typer.echo(json.dumps(data, indent=indent))  # all ASCII, so with no control code


def result(data: Any, as_json: bool, sentence: str) -> None:
    if as_json:
        print_json(data)
    else:
        say(sentence)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, cut: bool = True) -> None:
    """One line a row. Only the last column is ever cut, and only on a terminal, so ids can be copied."""
    cells = [[plain.line("" if cell is None else cell, 2000) for cell in row] for row in rows]
    every_row = [list(headers), *cells] if headers else cells
    widths = [max(map(cell_len, column)) for column in zip(*every_row, strict=True)]
    lines: list[Text] = []
    for row in every_row:
        line = Text(style="" if not headers or lines else "bold")
        for cell, width in zip(row, widths, strict=True):
            line.append(cell, STYLES.get(cell.partition(":")[0])).append(" " * (width - cell_len(cell)) + GAP)
        line.rstrip()
        if cut and stdout.is_terminal:
            line.truncate(max(stdout.width, sum(widths[:-1]) + len(GAP) * len(widths) + 20), overflow="ellipsis")
        lines.append(line)
    if lines:
        stdout.print(Text("\n").join(lines))


def fields(values: Mapping[str, object]) -> None:
    table((), [(name, value) for name, value in values.items() if value not in (None, "")], cut=False)


def section(title: str, body: str | None) -> None:
    if body:
        say(f"\n{title}", "bold")
        say(body.rstrip())


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def dollars(amount: float | None) -> str:
    return "" if amount is None else f"${amount:,.2f}"
