"""This process's folder in the system's temporary one, for what is made before or outside pytest's fixtures."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

import psutil

PREFIX = "tendril-scratch-"


@cache
def folder():
    remove_abandoned(Path(tempfile.gettempdir()))
    own = tempfile.mkdtemp(prefix=f"{PREFIX}{psutil.Process().pid}-")
    atexit.register(shutil.rmtree, own, ignore_errors=True)
    return Path(own)


def remove_abandoned(parent):
    """A run that is killed removes nothing, and neither does mypy, which loads the settings and skips `atexit`."""
    for other in parent.glob(f"{PREFIX}*-*"):
        pid = other.name.removeprefix(PREFIX).partition("-")[0]
        if pid.isdecimal() and not psutil.pid_exists(int(pid)):
            shutil.rmtree(other, ignore_errors=True)
