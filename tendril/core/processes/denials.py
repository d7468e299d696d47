"""Recognises the sandbox's refusals in a command's output, where they look like any other permission error."""

import os
import re
from itertools import islice
from pathlib import Path

from django.conf import settings

from tendril.core.processes.command import Command
from tendril.core.processes.rules import Level, Rules, level_of

# An agent's events are long lines of JSON, so only the words around a refusal count.
REFUSAL = re.compile(r"[Pp]ermission denied|[Oo]peration not permitted|EACCES")
NEARBY = 300
PATH = re.compile(r"""(?<=['"‘`])\.{0,2}/[^'"’`\\\n]+(?=\\?['"’`])|(?<![\w/.:])\.{0,2}/[^\s'"‘’`:,;()\\]+""")  # noqa: RUF001
MOST_REFUSALS, MOST_NOTES = 100, 5


def explain(output: str, command: Command, rules: Rules) -> list[str]:
    notes = []
    for refusal in islice(REFUSAL.finditer(output), MOST_REFUSALS):
        before = output[max(0, refusal.start() - NEARBY) : refusal.start()].rpartition("\n")[2]
        after = output[refusal.end() : refusal.end() + NEARBY].partition("\n")[0]
        if before.startswith("[tendril]"):
            continue  # a program that is not executable
        # A shell names itself or the script first, and the path that it could not open last.
        for name in PATH.findall(after)[:1] or PATH.findall(before)[-1:]:
            if note := _note(Path(os.path.realpath(command.cwd / command.subfolder / name)), command, rules):
                notes.append(f"[tendril] The sandbox {note}")
    return list(dict.fromkeys(notes))[:MOST_NOTES]


def _note(path: Path, command: Command, rules: Rules) -> str | None:
    level = level_of(path, rules)
    if level is Level.WRITE:
        protected = [other for other in rules if rules[other] is not Level.WRITE and path.parent in other.parents]
        if protected and not os.path.lexists(path):
            return f"cannot allow new files in {path.parent}, which also holds {protected[0]}. Use a subfolder."
        return None
    if path.is_relative_to(command.cwd.resolve()):
        return f"keeps {path} read-only: this step may not change the checkout." if command.read_only else None
    if path.is_relative_to(settings.TENDRIL_HOME):
        return f"protects {path}: it belongs to Tendril or to another run."
    refusal, key = ("hides", "read") if level is Level.HIDDEN else ("does not allow writing to", "write")
    advice = f'To allow it, add `{key} = ["{path}"]` under [sandbox] in .tendril.toml on the base branch.'
    if not os.path.lexists(path):
        advice += " Create it first, or name its folder."
    if path.is_relative_to("/tmp") and level is Level.READ:
        advice += " Temporary files belong in $TMPDIR."
    return f"{refusal} {path}. {advice}"
