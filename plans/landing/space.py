"""On a full disk everything fails, and no plan is to blame."""

import errno
import os
import shutil

from django.conf import settings

from tendril.core.errors import Unavailable
from verification.models import Report

LEAST_FREE_BYTES = 20_000_000


def require() -> None:
    if shutil.disk_usage(settings.TENDRIL_HOME).free < LEAST_FREE_BYTES:
        raise Unavailable("DISK_FULL", f"The disk of {settings.TENDRIL_HOST} is full.", "Free some space there.")


def ran_out_in(report: Report) -> bool:
    """The gate's own files may have been deleted since, so the disk can look fine again."""
    return os.strerror(errno.ENOSPC) in report.feedback()
