"""Where a reviewer works: the plan's files, but with the base's instructions and settings for agents."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from posixpath import dirname, join, normpath

from plans.running.active import ActiveRun
from verification.gates.selection import matching
from verification.protection import hooks, scripts
from worktrees.git import trees
from worktrees.git.command import SYMLINK
from worktrees.pool import checkouts
from worktrees.pool.checkouts import Checkout
from worktrees.repositories.clones import Clone

# As .gitignore patterns. Paths are compared in lower case, since some disks ignore case.
INSTRUCTIONS = """
    agents.md agents.*.md agent.md claude.md claude.*.md gemini.md context.md conventions.md
    .claude .codex .gemini .geminiignore .copilot .opencode .agents opencode.json opencode.jsonc .mcp.json .env
    .cursor .cursorrules .windsurfrules .clinerules .aider* **/.github/copilot* **/.github/instructions
    **/.github/agents **/.github/skills **/.github/prompts **/.github/hooks **/.github/mcp.json **/.github/lsp.json
"""
IMPORT = re.compile(r"(?<!\S)@([\w./-]*\w)")  # as in "See @docs/style.md"


def commit_to_read(active: ActiveRun, reviewer: str) -> str:
    """The plan's commit, or one on top of it that undoes what it and its parents did to the reviewer's orders."""
    clone, base, commit = active.clone, active.real_base.commit, active.plan.commit
    custom = active.base.config.custom_agents.get(reviewer)
    in_base = dict(trees.entries(clone.git, base))
    orders = _instruction_files(list(in_base))
    orders |= _named_by(clone, base, in_base, orders) | hooks.run_by_hooks(clone, base)
    if custom:
        orders |= scripts.run_by_command(shlex.join(custom.command), lambda path: clone.read(base, path))
    changed = [change.path for change in clone.changes(base, commit)]
    undone = sorted(orders.intersection(changed) | _instruction_files(changed))
    if not undone:
        return commit
    removals = [trees.removal(path, commit) for path in undone]
    originals = [in_base[path].at(path) for path in undone if path in in_base]
    tree = trees.edited(clone.git, commit, [*removals, *originals])
    return clone.commit_tree(tree, [commit], "Put back the base's instructions for the review")


@contextmanager
def borrow(active: ActiveRun, commit: str) -> Iterator[Checkout]:
    """It is set up on the base, since set-up runs a commit's own code, which could leave instructions behind."""
    base = active.real_base
    with checkouts.borrow(
        active.clone,
        base.commit,
        base.config,
        env=active.environment(active.run.attempt),
        log=active.log.output,
        should_stop=active.should_stop,
        saves_work=False,
    ) as checkout:
        checkout.switch_to(commit)
        yield checkout


def _instruction_files(paths: Sequence[str]) -> set[str]:
    lowered = [path.lower() for path in paths]
    found = matching(INSTRUCTIONS.split(), lowered)
    # Git lists a `.github` only if it is no folder, and a link of that name could lead to any instructions.
    found.update(path for path in lowered if path.rpartition("/")[2] == ".github")
    return {path for path in paths if path.lower() in found}


def _named_by(clone: Clone, base: str, entries: dict[str, trees.TreeEntry], instructions: set[str]) -> set[str]:
    """The files that these link to or import, and so on from those."""
    found, todo = set(instructions), list(instructions)
    while todo:
        path = todo.pop()
        is_link = entries[path].mode == SYMLINK
        if not (is_link or path.lower().endswith(".md")):
            continue
        text = os.fsdecode(clone.read(base, path) or b"")
        targets = {normpath(join(dirname(path), name)) for name in ([text] if is_link else IMPORT.findall(text))}
        named = targets & entries.keys()
        if is_link:
            named.update(name for target in targets for name in entries if name.startswith(f"{target}/"))
        todo += named - found
        found |= named
    return found
