"""Per-test results from a gate's `junit` reports, which are written by untrusted code and read outside the sandbox."""

import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from verification.excerpts import excerpt
from verification.gates import report_formats
from verification.gates.runs import TestResults

MAX_BYTES = 50 * 2**20  # for all the reports of one gate
MAX_ID_CHARS = 500


class BadReport(Exception):
    """Its text ends the sentence "The gate ..."."""


def clear(root: Path, folder: str, pattern: str) -> None:
    """Remove reports that were committed or left behind: only what this run writes may count."""
    for directory, name in _matches(root, folder, pattern):
        os.unlink(name, dir_fd=directory)


def read(root: Path, folder: str, pattern: str, mask: Callable[[str], str]) -> TestResults:
    results, room = TestResults(), MAX_BYTES
    for directory, name in _matches(root, folder, pattern):
        content = _read_file(directory, name, room)
        room -= len(content)
        for case in _cases(content, name):
            # A test's id must not depend on which checkout it ran in.
            test = mask("::".join(filter(None, (case.group, case.name))).replace(f"{root}/", ""))
            message = excerpt(mask(case.message)) if results.keeps_message(case.outcome) else ""
            results.add(test[:MAX_ID_CHARS], case.outcome, message)
    if room == MAX_BYTES:
        raise BadReport(f"wrote no JUnit report at {pattern}")
    return results


def _matches(root: Path, folder: str, pattern: str) -> Iterator[tuple[int, str]]:
    """Each match, as an open directory and a name, so that a link swapped in meanwhile leads nowhere."""
    for path in sorted((root / folder).glob(pattern)):
        *parents, name = path.relative_to(root).parts
        directory = os.open(root, os.O_DIRECTORY)
        try:
            for parent in parents:
                outer, directory = directory, os.open(parent, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=directory)
                os.close(outer)
        except OSError:
            raise BadReport(f"has its JUnit report behind a link: {path.relative_to(root)}") from None
        else:
            yield directory, name
        finally:
            os.close(directory)


def _read_file(directory: int, name: str, room: int) -> bytes:
    if not stat.S_ISREG(os.lstat(name, dir_fd=directory).st_mode):
        raise BadReport(f"left a JUnit report that is not a plain file: {name}")
    with os.fdopen(os.open(name, os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory), "rb") as file:
        content = file.read(room + 1) or b""
    if len(content) > room:
        raise BadReport(f"wrote more than {MAX_BYTES // 2**20} MB of JUnit reports")
    return content


def _cases(content: bytes, name: str) -> list[report_formats.Case]:
    try:
        return report_formats.cases(content)
    except ValueError as error:
        raise BadReport(f"wrote a JUnit report that cannot be read: {name}: {error}") from None
