"""Fetching the history that a partial clone lacks. An agent's git has no remote and no login to do that with."""

import logging
from collections.abc import Callable

from worktrees import disk
from worktrees.errors import GitError
from worktrees.git.branches import FETCH
from worktrees.repositories.clones import Clone

logger = logging.getLogger(__name__)

MOST_OBJECTS = 100_000  # newest first; a repository beyond that is partial because nobody wants all of it
ROUNDS = 3  # a clone without trees learns of its files only once it has those


def fill_history(clone: Clone, commit: str, log: Callable[[str], object] = logger.info) -> None:
    """Make `git blame` and `git log -p` work from `commit`. Each call looks only at what is new since the last."""
    if not (remote := _promisor(clone)):
        return
    note = clone.common_dir / "tendril-filled"  # beside the objects that it speaks of, so that it goes when they do
    with disk.locked(clone.common_dir, "fill"):
        filled = disk.read_plain(note, 100).decode(errors="replace")
        if filled == commit:
            return
        try:
            _fill(clone, remote, [commit, *([f"^{filled}"] if filled else [])], log)
        except GitError as error:  # the work can go on without it
            log(f"This is a partial clone, and its history cannot be fetched, so git blame may fail. {error.detail}")
            return
        disk.write_whole(note, commit.encode())


def _fill(clone: Clone, remote: str, revisions: list[str], log: Callable[[str], object]) -> None:
    room = MOST_OBJECTS
    for _ in range(ROUNDS):
        if not (missing := _missing(clone, revisions)):
            return
        if wanted := missing[:room]:
            log(f"This is a partial clone. Fetching {len(wanted)} objects of its history, for git blame and git log.")
            # As git itself asks for an object that it lacks.
            git = clone.git.with_config({"fetch.negotiationAlgorithm": "noop"})
            git.run(*FETCH, "--no-tags", "--filter=blob:none", "--stdin", remote, stdin="\n".join(wanted).encode())
        if len(missing) > room:
            log(f"History beyond the newest {MOST_OBJECTS} objects is left out, and git blame fails if it needs that.")
            return
        room -= len(wanted)


def _missing(clone: Clone, revisions: list[str]) -> list[str]:
    """Those of the newest commits come first, which `rev-list --missing` does not promise."""
    options = ("--objects", "--quiet", "--missing=print", "--ignore-missing")
    missing = [line[1:] for line in clone.git.text("rev-list", *options, *revisions, "--").splitlines()]
    if len(missing) <= MOST_OBJECTS:
        return missing
    commits = int(clone.git.text("rev-list", "--count", "--ignore-missing", *revisions, "--"))
    newest = missing
    while len(newest) > MOST_OBJECTS and commits > 1:
        commits //= 2
        listing = clone.git.text("rev-list", *options, f"--max-count={commits}", *revisions, "--")
        newest = [line[1:] for line in listing.splitlines()]
    return list(dict.fromkeys([*newest, *missing]))


def _promisor(clone: Clone) -> str | None:
    for key, value in clone.settings.items():
        if key.startswith("remote.") and key.endswith(".promisor") and value == "true":
            return key.removeprefix("remote.").removesuffix(".promisor")
    return clone.settings.get("extensions.partialclone")
