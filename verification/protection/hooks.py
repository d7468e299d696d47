"""The scripts that the project's hooks for agents run, wherever in the repository those are kept."""

from collections.abc import Iterator
from functools import partial

from tendril.core import settings_formats
from verification.protection import scripts
from worktrees.repositories.clones import Clone

SETTINGS = """
    .claude/settings.json .codex/hooks.json .codex/config.toml .gemini/settings.json .github/hooks
    .github/copilot/settings.json
""".split()  # noqa: SIM905
DEEPEST = 8


def run_by_hooks(clone: Clone, commit: str) -> set[str]:
    read = partial(clone.read, commit)
    commands: list[str] = []
    for path in clone.git.fields("ls-tree", "-r", "-z", "--name-only", "--full-tree", commit, "--", *SETTINGS):
        settings = settings_formats.load(read(path) or b"", path)
        commands += _commands(settings.get("hooks")) if isinstance(settings, dict) else []
    return {script for command in commands for script in scripts.run_by_command(command, read)}


def _commands(hooks: object, depth: int = DEEPEST) -> Iterator[str]:
    if isinstance(hooks, dict):
        yield from (hooks[key] for key in ("command", "bash") if isinstance(hooks.get(key), str))
        hooks = list(hooks.values())
    if isinstance(hooks, list) and depth:
        for inner in hooks:
            yield from _commands(inner, depth - 1)
