"""A plan's diff by file. Only what is on the screen is parsed and highlighted."""

import codecs
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any

from django.utils.html import escape
from unidiff import PatchSet, UnidiffParseError
from unidiff.patch import Hunk, Line

from plans import sizes
from plans.models import Annotation, Diff, Plan
from tendril.console import markup

LINES_AT_ONCE = 500
FILES_AT_ONCE = 100
LINE_CHARS = 4000
KINDS = {"+": "add", "-": "del", " ": "same"}


@dataclass
class Row:
    kind: str  # one of KINDS, or "hunk" for a heading or a remark
    text: str
    old: int | None = None
    new: int | None = None
    hunk: int = 0
    html: str = ""
    comments: list[Annotation] = field(default_factory=list)


@dataclass(frozen=True)
class Window:
    rows: list[Row]
    next: int  # where the following one starts
    left: int


class File:
    def __init__(self, number: int, patch: str) -> None:
        self.number, self.patch = number, patch
        self.header, _, self._body = patch.partition("\n@@ ")
        self.added, self.removed = sizes.lines_in(patch)
        self.comments: list[Annotation] = []
        self.shown: Window | None = None

    @property
    def size(self) -> int:
        return self._body.count("\n")

    @cached_property
    def path(self) -> str:
        if renamed := re.search(r"^(?:rename|copy) to (.*)", self.header, re.MULTILINE):
            return _unquoted(renamed[1])
        names = self.header.partition("\n")[0].removeprefix("diff --git ")  # "a/NAME b/NAME", and NAME may hold spaces
        return _unquoted(names[len(names) // 2 + 1 :])[2:]

    @property
    def note(self) -> str:
        said = r"^(new file|deleted file|rename from .*|new mode \d+|Binary)"
        return ", ".join(re.findall(said, self.header, re.MULTILINE)).replace("Binary", "binary")

    @property
    def edits(self) -> list[str]:
        """What it does, apart from where: its added and removed lines, and for a binary file what it becomes."""
        becomes = re.findall(r"^index \w+\.\.(\w+)", self.header, re.MULTILINE) if not self._body else []
        lines = [line for line in self._body.split("\n")[1:] if line.startswith(("+", "-"))]
        return [f"({note})" for note in (self.note, *becomes) if note] + lines

    def window(self, start: int = 0) -> Window:
        every = self._lines()
        rows = [_row(*line) for line in every[start : start + LINES_AT_ONCE]]
        for _, hunk in groupby(rows, lambda row: row.hunk):
            self._highlight(list(hunk))
        by_line = defaultdict(list)
        for comment in self.comments:
            by_line[comment.line].append(comment)
        for row in rows:
            row.comments = by_line.get(row.new, []) if row.new else []
        return Window(rows, start + len(rows), max(len(every) - start - len(rows), 0))

    def _lines(self) -> list[tuple[Line, int]]:
        """Each line, and the number of its hunk."""
        if not self._body:
            return []
        try:
            hunks = [hunk for patched in PatchSet(f"--- a\n+++ b\n@@ {self._body}") for hunk in patched]
        except UnidiffParseError:  # it was cut, or a masked secret spanned lines; the text can still be read
            return [(Line(text, text[:1]), 0) for text in f"@@ {self._body}".split("\n")]
        return [(line, number) for number, hunk in enumerate(hunks) for line in (_heading(hunk), *hunk)]

    def _highlight(self, hunk: list[Row]) -> None:
        """Each side by itself, so that a string which one of them opens does not colour the other."""
        for row in hunk:
            more = len(row.text) - LINE_CHARS
            row.text = f"{row.text[:LINE_CHARS]} … and {more:,} more characters" if more > 0 else row.text
            row.html = escape(row.text)
        for changed in ("del", "add"):
            side = [row for row in hunk if row.kind in (changed, "same")]
            if changed == "add" or any(row.kind == changed for row in side):
                for row, html in zip(side, markup.highlight([row.text for row in side], self.path), strict=True):
                    row.html = html


class Changes:
    def __init__(self, text: str) -> None:
        patches, self.cut = sizes.split(text)
        self.files = [File(number, patch) for number, patch in enumerate(patches)]
        self.added = sum(file.added for file in self.files)
        self.removed = sum(file.removed for file in self.files)

    @classmethod
    def of(cls, plan: Plan) -> "Changes":
        return cls(Diff.objects.filter(plan=plan).values_list("text", flat=True).first() or "")

    def listing(self, plan: Plan, comments: Iterable[Annotation], start: int = 0) -> dict[str, Any]:
        """Some of the files, the first few hundred lines of them open."""
        files, room = self.files[start : start + FILES_AT_ONCE], LINES_AT_ONCE
        attach(files, plan, comments)
        for file in files:
            if file.size <= room or file is files[0]:
                file.shown, room = file.window(), room - file.size
        end = start + len(files)
        return {"files": files, "next_file": end, "files_left": len(self.files) - end}


def attach(files: list[File], plan: Plan, comments: Iterable[Annotation]) -> None:
    """A line number counts in one commit's diff only."""
    by_path = {file.path: file for file in files}
    for comment in comments:
        if comment.commit == plan.commit and comment.path in by_path:
            by_path[comment.path].comments.append(comment)


def _heading(hunk: Hunk) -> Line:
    places = f"-{hunk.source_start},{hunk.source_length} +{hunk.target_start},{hunk.target_length}"
    return Line(f"@@ {places} @@ {hunk.section_header}", "@")


def _row(line: Line, hunk: int) -> Row:
    text = line.value.removesuffix("\n").removesuffix("\r")
    return Row(KINDS.get(line.line_type, "hunk"), text, line.source_line_no, line.target_line_no, hunk)


def _unquoted(name: str) -> str:
    """Git writes an unusual name as a C string."""
    return codecs.escape_decode(name[1:-1].encode())[0].decode(errors="replace") if name.startswith('"') else name
