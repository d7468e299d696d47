"""Searching the files of a commit."""

import os
from collections.abc import Sequence

from worktrees.errors import GitError
from worktrees.git.command import PATHS_PER_CALL, Git


def grep(git: Git, commit: str, paths: Sequence[str] | None, *options: str, stdin: bytes = b"") -> bytes:
    """What `git grep` prints for any number of `paths`, which are names and no patterns. None is every file."""
    git, output = git.with_env(GIT_LITERAL_PATHSPECS="1"), b""
    groups = [()] if paths is None else [paths[at : at + PATHS_PER_CALL] for at in range(0, len(paths), PATHS_PER_CALL)]
    for group in groups:
        reply = git.attempt("grep", "--no-color", "--full-name", *options, commit, "--", *group, stdin=stdin)
        if reply.status not in (0, 1):
            raise GitError("grep", reply.message)
        output += reply.output
    return output


def files_in(listing: bytes, commit: str) -> list[str]:
    """From the output of a search with `-l -z`."""
    return [name.removeprefix(f"{commit}:") for name in os.fsdecode(listing).split("\0")[:-1]]
