"""Making commits again with something taken out of them."""

import os
from collections.abc import Callable, Iterable

from worktrees.git import trees
from worktrees.git.command import Git

Parents = dict[str, list[str]]  # each commit's parents, oldest commit first


def commits_since(git: Git, head: str, *known: str) -> Parents:
    """The commits of `head` that `known` do not have. Those may be options such as --branches."""
    lines = git.text("rev-list", "--reverse", "--topo-order", "--parents", head, "--not", *known).splitlines()
    return {commit: rest for commit, *rest in map(str.split, lines)}


def rewrite(
    git: Git,
    commits: Parents,
    entries_for: Callable[[str], Iterable[str]],
    edit_text: Callable[[str], str],
) -> dict[str, str]:
    """Return each commit's new id.

    `entries_for` gives the lines of `update-index --index-info` for a commit; `edit_text` gets its people and message.
    """
    rewritten: dict[str, str] = {}
    for commit, parents in commits.items():
        tree = trees.edited(git, commit, entries_for(commit))
        top = [f"tree {tree}", *(f"parent {rewritten.get(old, old)}" for old in parents), ""]
        text = git.run("cat-file", "commit", commit).split(b"\n", 1 + len(parents))[-1]
        content = os.fsencode("\n".join(top) + edit_text(os.fsdecode(text)))
        rewritten[commit] = git.text("hash-object", "-t", "commit", "-w", "--stdin", stdin=content)
    return rewritten
