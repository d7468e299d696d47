"""Conflict markers that a change adds. Git searches the files themselves, so no size or attribute hides one."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from worktrees.git import searching, trees
from worktrees.git.command import nul_separated
from worktrees.git.history import History

USUAL_SIZE = 7
LARGEST_SIZE = 255  # that every regex library can count to
SIZE = re.compile(r"[1-9][0-9]{0,2}")
SIZE_ATTRIBUTE = "conflict-marker-size"
SNIFFED_BYTES = 8000  # git takes a file with a NUL among these for binary, and never writes markers into it


def added(history: History, fork: str, commit: str) -> list[str]:
    """The files that have gained a marker since `fork`. Those that were there, as in a test's sample, do not count."""
    changes = history.changes(fork, commit)
    written = [change.path for change in changes if change.status != "D"]
    deleted = [change.path for change in changes if change.status == "D"]
    found = set()
    for size, paths in _by_marker_size(history, fork, commit, written).items():
        if not (marked := _files_with_markers(history, commit, paths, size)):
            continue
        moved = _markers(history, fork, deleted, size)
        for path in marked:
            if _is_binary(history, commit, path):
                continue
            gained = _markers(history, commit, [path], size) - _markers(history, fork, [path], size)
            if gained - moved:
                found.add(path)
            moved -= gained
    return sorted(found)


def _by_marker_size(history: History, fork: str, commit: str, paths: list[str]) -> dict[int, set[str]]:
    """Every file is searched for the usual size too, since not every tool that merges reads the attribute."""
    sizes = defaultdict(set, {USUAL_SIZE: set(paths)})
    attribute_files = ":(glob)**/.gitattributes"
    if history.git.ask("grep", "--quiet", "-F", SIZE_ATTRIBUTE, fork, commit, "--", attribute_files) is None:
        return sizes
    for side in (fork, commit):
        with trees.index_of(history.git, side) as git:  # check-attr takes a commit only from git 2.40
            fields = git.fields("check-attr", "--cached", "-z", "--stdin", SIZE_ATTRIBUTE, stdin=nul_separated(paths))
            for path, size in zip(fields[::3], fields[2::3], strict=True):
                if SIZE.fullmatch(size) and int(size) <= LARGEST_SIZE:
                    sizes[int(size)].add(path)
    return sizes


def _files_with_markers(history: History, commit: str, paths: set[str], size: int) -> list[str]:
    return searching.files_in(_search(history, commit, sorted(paths), size, "-l", "-z"), commit)


def _markers(history: History, commit: str, paths: Sequence[str], size: int) -> Counter[bytes]:
    return Counter(line.rstrip(b"\r") for line in _search(history, commit, paths, size, "-h").split(b"\n")[:-1])


def _search(history: History, commit: str, paths: Sequence[str], size: int, *options: str) -> bytes:
    # A row of = alone is no sign of a conflict: it underlines a heading in Markdown and reStructuredText.
    # Git writes a label after the pipes, whereas a row of a Markdown table ends with a pipe.
    marker = f"^(<{{{size}}}|>{{{size}}})( |\r?$)|^[|]{{{size}}} .*[^|[:space:]][[:space:]]*$"
    plain = ("--text", "--no-line-number", "--no-column")
    return searching.grep(history.git.with_env(LC_ALL="C"), commit, paths, *plain, *options, "-E", marker)


def _is_binary(history: History, commit: str, path: str) -> bool:
    return b"\0" in history.git.run("cat-file", "blob", f"{commit}:{path}", limit=SNIFFED_BYTES)
