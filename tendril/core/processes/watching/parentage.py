"""Which process is whose child. All commands share what is known, so a look reads only the processes that are new."""

import os
import sys
import threading
from collections import defaultdict
from contextlib import suppress

import psutil

# A number can be used again, but the inode of its folder in /proc then differs.
Identity = tuple[int, int]

_parents: dict[Identity, Identity | None] = {}
_looking = threading.Lock()


def descendants(process: psutil.Process) -> list[int]:
    """Their ids, each after its parent's."""
    if sys.platform != "linux":
        return [child.pid for child in process.children(recursive=True)]
    children = _children()
    found = children.pop(process.pid, []) if process.is_running() else []
    for pid in found:
        found.extend(children.pop(pid, ()))
    return found


def _children() -> dict[int, list[int]]:
    with _looking, os.scandir("/proc") as entries:
        present = {int(entry.name): (int(entry.name), entry.inode()) for entry in entries if entry.name.isdigit()}
        alive = {None, *present.values()}
        for gone in [child for child, parent in _parents.items() if child not in alive or parent not in alive]:
            del _parents[gone]  # an orphan has a new parent
        for pid, identity in present.items():
            if identity not in _parents:
                with suppress(psutil.Error, KeyError):  # it has ended, or its parent is newer than this list
                    parent = psutil.Process(pid).ppid()
                    _parents[identity] = present[parent] if parent else None
        children = defaultdict(list)
        for (pid, _), known_parent in _parents.items():
            if known_parent:
                children[known_parent[0]].append(pid)
        return children
