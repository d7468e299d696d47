"""What is left out of a commit and why, in few enough words for a log."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from tendril.plain import some_of

MAX_NAMES = 12


@dataclass
class Omissions:
    """Each by path, with a phrase that follows it, such as "is ignored by git". A folder's path ends in a slash."""

    routine: dict[str, str] = field(default_factory=dict)  # caches, build output and the like
    notable: dict[str, str] = field(default_factory=dict)  # its author would expect it in the commit
    to_save: set[str] = field(default_factory=set)  # the files that saved work should hold
    too_much: list[str] = field(default_factory=list)  # ignored paths whose sources are over the limit for that

    def add_work(self, path: str, why: str) -> None:
        self.notable[path] = why
        self.to_save.add(path)

    def for_author(self) -> dict[str, str]:
        return {name: why for why, paths in _by_phrase(self.notable).items() for name in _grouped(paths)}

    def lines(self) -> list[str]:
        lines = []
        for why, paths in _by_phrase(self.routine | self.notable).items():
            names = _grouped(paths)
            subject = "It" if len(names) == 1 else "Each"
            lines.append(f"Left out of the commit: {some_of(names, MAX_NAMES)}. {subject} {why}.")
        return lines


def on_one_line(text: str) -> str:
    """A path may hold any bytes, and a line break would start a false line in the log."""
    decoded = os.fsencode(text).decode(errors="replace")
    return "".join(letter if letter.isprintable() else "\N{REPLACEMENT CHARACTER}" for letter in decoded)


def _by_phrase(reasons: dict[str, str]) -> dict[str, list[str]]:
    paths = defaultdict(list)
    for path, why in reasons.items():
        paths[on_one_line(why)].append(on_one_line(path))
    return paths


def _grouped(paths: Collection[str]) -> list[str]:
    """Name a folder in place of its paths, from the deepest up, until the names are few."""
    names = set(paths)
    for depth in range(max(name.count("/") for name in names), 0, -1):
        if len(names) <= MAX_NAMES:
            break
        folders = {name: "/".join(name.split("/")[:depth]) + "/" for name in names if name.count("/") >= depth}
        sizes = Counter(folders.values())
        names = {folders[name] if name in folders and sizes[folders[name]] > 1 else name for name in names}
    return sorted(names)
