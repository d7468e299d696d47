"""The git hooks that a person's commits go through, and Tendril's do not."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from tendril.cli import folder
from tendril.cli.findings import Finding, Verdict
from worktrees.config import Config
from worktrees.detection import hooks
from worktrees.detection.projects import Folder

# Those that can refuse or change a commit or a push.
CHECKING = ("pre-commit", "prepare-commit-msg", "commit-msg", "pre-merge-commit", "pre-push")


def examine(top: Path, files: Folder, config: Config) -> Iterator[Finding]:
    if not (found := [*hooks.declared(files), *_installed(top)]):
        return
    detail = f"Tendril runs no git hook, so not these: {', '.join(dict.fromkeys(found))}."
    offer = hooks.offer(files)
    if offer and offer.is_among(config.gates):
        yield Finding("hooks", Verdict.OK, f"{detail} A gate runs {offer.name}'s checks.")
    elif offer:
        keys = f'`suite = "lint"` and `run = {json.dumps(offer.gate.run, ensure_ascii=False)}`'
        yield Finding("hooks", Verdict.WARN, detail, f"To have their checks, add [gates.{offer.name}] with {keys}.")
    else:
        yield Finding("hooks", Verdict.WARN, detail, "Add a lint gate for each check that must hold.")


def _installed(top: Path) -> Iterator[str]:
    place = top / (folder.git("-C", str(top), "rev-parse", "--git-path", "hooks") or ".git/hooks")
    if place.parts[-2:] == (".husky", "_"):  # stubs for every hook, which call those that the project has
        return
    for hook in (place / name for name in CHECKING):
        if os.access(hook, os.X_OK):
            yield str(hook.relative_to(top) if hook.is_relative_to(top) else hook)
