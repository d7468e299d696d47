"""The trailers of a landing commit, and finding them again in the base's history."""

import re
import threading
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from ulid import ULID

from worktrees.errors import GitError
from worktrees.repositories.clones import Clone

PLAN = "Tendril-Plan"
TASK = "Tendril-Task"
TASK_CREATED = "Tendril-Task-Created"  # tells the task from others that have had its id; older commits lack it
SOURCE = "Tendril-Source"  # the plan's own commit. Only a landing has it, and not the commits on a plan's branch
CO_AUTHOR = "Co-authored-by"

# Not git's own parser, which reads only the last paragraph: a forge's squash merge may add text after these lines.
_BLOCK = re.compile(rf"^{PLAN}: [0-7][0-9A-HJKMNP-TV-Z]{{25}}(?:\nTendril-[\w-]+: .+)+", re.MULTILINE)


class Landed(NamedTuple):
    commit: str
    plan: str
    source: str
    task: str
    task_created: str

    @property
    def plan_created(self) -> datetime:
        return ULID.from_str(self.plan).datetime


def spelling(task_id: str) -> str:
    """A task's id as its trailer has it."""
    return " ".join(task_id.split())


def parse(commit: str, message: str) -> list[Landed]:
    found = []
    for block in _BLOCK.findall(message.replace("\r\n", "\n")):
        values = dict(line.split(": ", 1) for line in block.split("\n"))
        if SOURCE in values:
            task = values.get(TASK, ""), values.get(TASK_CREATED, "")
            found.append(Landed(commit, values[PLAN], values[SOURCE], *task))
    return found


def landings_of(clone: Clone, tip: str, plan_id: str, task_id: str) -> set[Landed]:
    """Those in the history of `tip` that name the plan or the task."""
    index = _indexes.setdefault(clone.common_dir, _Index())
    with index.lock:
        index.move_to(clone, tip)
        return index.by_plan.get(plan_id, set()) | index.by_task.get(spelling(task_id), set())


class _Index:
    """Each process reads a history once, and after that only the commits by which the base has moved."""

    def __init__(self) -> None:
        self.lock, self.tip = threading.Lock(), ""
        self.by_plan: dict[str, set[Landed]] = defaultdict(set)
        self.by_task: dict[str, set[Landed]] = defaultdict(set)

    def move_to(self, clone: Clone, tip: str) -> None:
        if tip == self.tip:
            return
        try:
            self._read(clone, f"{self.tip}...{tip}" if self.tip else tip)
        except GitError:
            if not self.tip:
                raise
            self.tip = ""  # it was dropped, and git has collected it since
            self.by_plan.clear()
            self.by_task.clear()
            self._read(clone, tip)
        self.tip = tip

    def _read(self, clone: Clone, revisions: str) -> None:
        options = ("-z", "--no-show-signature", "--left-right", "--format=%m%H%n%B", "-F", f"--grep={SOURCE}: ")
        for record in clone.git.fields("log", *options, revisions, "--"):
            heading, _, message = record.partition("\n")
            change = set.discard if heading.startswith("<") else set.add  # "<": only the former tip had it
            for landed in parse(heading[1:], message):
                change(self.by_plan[landed.plan], landed)
                if landed.task:
                    change(self.by_task[landed.task], landed)


_indexes: dict[Path, _Index] = {}
