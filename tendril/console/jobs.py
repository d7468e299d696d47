"""Notifications have lanes of their own, so that a slow service or a long inbox delays nothing else."""

import time

from django.conf import settings

from tendril.console import notifications, services
from tendril.core.admin import receipts
from tendril.core.jobs import sweeps
from tendril.core.jobs.lanes import Lane

LOOK_SECONDS = 2
REST_PER_WORK = 20  # a long inbox is read less often, so that reading it takes a twentieth of a core at most

_next_look = 0.0


def _look() -> bool:
    global _next_look
    services.configured()  # the first call imports apprise, which says nothing of the inbox
    started = time.thread_time()
    notifications.collect()
    notifications.collect_digest()
    _next_look = time.monotonic() + REST_PER_WORK * (time.thread_time() - started)
    if _unsent():
        sending.wake()
    return False


def _is_time_to_look() -> int:
    return bool(settings.TENDRIL_NOTIFY) and time.monotonic() >= _next_look


def _unsent() -> int:
    return bool(settings.TENDRIL_NOTIFY) and notifications.due().exists()


looking = Lane("inbox", slots=1, work_one=_look, waiting=_is_time_to_look, every=LOOK_SECONDS)
sending = Lane("notifications", slots=1, work_one=notifications.send_next, waiting=_unsent, every=LOOK_SECONDS)
sweeps.every(3600)(receipts.prune)
