"""Seeing which tracked files a command reads through git, which takes them from its store and opens none of them.

Git's own trace tells which of its commands ran, and where: https://git-scm.com/docs/api-trace2
"""

import json
import os
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

from worktrees import disk

TRACE = "setup-trace"
LONGEST_TRACE = 50_000_000
# These tell of refs, names and settings. One that starts with _run_ only starts a program, whose git is traced too.
READS_NO_FILE = re.compile(
    r"""branch | check-(attr|ignore) | config | describe | diff-files | fetch | for-each-ref | hook | init | ls-files
    | ls-remote | maintenance | merge-base | name-rev | remote | rev-list | rev-parse | shortlog | show-ref | status
    | submodule--helper | symbolic-ref | tag | update-index | var | version | _run_\w+""",
    re.VERBOSE,
)
PATCH_OPTION = re.compile(r"-[puULSG].*|--(patch.*|unified.*|cc|word-diff.*)")


def variables(git_dir: Path) -> dict[str, str]:
    return {"GIT_TRACE2_EVENT": str(git_dir / TRACE), "GIT_TRACE2_EVENT_BRIEF": "1", "GIT_TRACE2_EVENT_NESTING": "1"}


def files(checkout: Path, git_dir: Path, tracked: Collection[str]) -> set[str] | None:
    """None if it may have read any of them."""
    trace = disk.read_plain(git_dir / TRACE, LONGEST_TRACE)
    if len(trace) == LONGEST_TRACE:
        return None
    ours = {os.path.realpath(path) for path in (checkout, checkout / ".git", git_dir)}
    read: set[str] = set()
    try:
        for call in _calls(trace):
            name, words = call.get("name", "version"), call.get("argv", [])
            places = (word.removeprefix("--git-dir=") for word in [call.get("worktree", ""), *words])
            if ours.isdisjoint(os.path.realpath(place) for place in places if place.startswith("/")):
                continue  # a dependency's repository, say
            arguments = words[words.index(name) + 1 :] if name in words else words
            operands = [word for word in arguments if not word.startswith("-") and word != "blob"]
            named = [word.partition(":")[2] for word in operands]  # as in HEAD:schema.json
            if name in ("show", "cat-file") and named and all(path in tracked for path in named):
                read.update(named)
            elif not _reads_no_file(name, arguments, checkout):
                return None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):  # the command can write there too
        return None
    return read


def _calls(trace: bytes) -> list[dict[str, Any]]:
    calls: dict[str, dict[str, Any]] = defaultdict(dict)
    for line in trace.splitlines():
        event = json.loads(line.decode(errors="surrogateescape"))
        if event["event"] in ("start", "def_repo", "cmd_name"):
            calls[event["sid"]] = event | calls[event["sid"]]  # a later repository is a submodule
    return list(calls.values())


def _reads_no_file(name: str, arguments: list[str], checkout: Path) -> bool:
    match name:
        case "log":
            return not any(map(PATCH_OPTION.fullmatch, arguments))
        case "show":
            return not {"-s", "--no-patch", "--quiet"}.isdisjoint(arguments)
        case "diff" | "diff-index":  # a new checkout does not differ from HEAD
            return all(word.startswith("-") or word in ("HEAD", ".") for word in arguments)
        case "archive":  # how setuptools-scm lists the files, up to its version 8
            return arguments == ["--prefix", f"{checkout.resolve()}/", "HEAD"]
        case _:
            return bool(READS_NO_FILE.fullmatch(name))
