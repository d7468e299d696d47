"""Full disks: telling them from other failures, and keeping enough room to record one."""

import errno
import os
import shutil
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from tendril.core.errors import Unavailable

LEAST_FREE_BYTES = 20_000_000
ROOM_TO_WORK, SHARE_TO_WORK = 2 * 1024**3, 0.05  # whichever is less
RESERVE_BYTES = 4_000_000
RESERVE_FILE = "reserve"


def problem(*others: Path) -> Unavailable | None:
    """The error to give if the home's disk, or that of one of `others`, is full."""
    for folder in (settings.TENDRIL_HOME, *others):
        if _free(folder) < LEAST_FREE_BYTES:
            detail = f"The disk that holds {folder} on {settings.TENDRIL_HOST} is full."
            return Unavailable("DISK_FULL", detail, "Free some space there.")
    return None


def require(*others: Path) -> None:
    if full := problem(*others):
        raise full


def shortfall() -> int:
    """How many more bytes the home's disk needs free for work to go on in comfort."""
    usage = shutil.disk_usage(settings.TENDRIL_HOME)
    wanted = max(min(ROOM_TO_WORK, int(usage.total * SHARE_TO_WORK)), LEAST_FREE_BYTES)
    return max(wanted - usage.free, 0)


def ran_out_in(output: str) -> bool:
    """A command's own files may have been deleted since, so the disk can look fine again."""
    return os.strerror(errno.ENOSPC) in output


def tend_reserve() -> None:
    """SQLite lives on the disk that agents fill, and without room it could not even note that their runs failed."""
    if settings.TENDRIL_DATABASE_URL:
        return
    reserve, free = settings.TENDRIL_HOME / RESERVE_FILE, _free(settings.TENDRIL_HOME)
    if free < RESERVE_BYTES:
        reserve.unlink(missing_ok=True)
    elif free > LEAST_FREE_BYTES + RESERVE_BYTES and not reserve.exists():
        reserve.write_bytes(os.urandom(RESERVE_BYTES))  # zeros take no room on a disk that compresses


def _free(folder: Path) -> float:
    with suppress(OSError):  # a missing folder is another problem, with its own message
        return shutil.disk_usage(folder).free
    return float("inf")
