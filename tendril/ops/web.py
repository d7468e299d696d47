"""The web server: granian, with one process for each core."""

import copy
import os
import resource
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.urls import get_resolver
from granian.constants import HTTPModes, Interfaces
from granian.log import LogLevels
from granian.server.mp import MPServer, WorkerProcess

from tendril.core.db import connections
from tendril.core.jobs import celery
from tendril.ops.supervisor import die_with_parent

# Made on demand. Far fewer would be a little faster, but requests that wait (for gates, for a commit, for git) each
# hold one, and must leave some for the rest.
THREADS = 128
OPEN_FILES = 16384


def preload() -> None:
    """Load what requests need before the fork, so that the processes share it."""
    import tendril.wsgi  # noqa: F401

    get_resolver().reverse_dict  # noqa: B018
    celery.preload()


def serve(ip: str, port: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))  # each caller is a socket
    WorkerProcess._spawn_method = "fork"  # granian has no option for it, and would load Django anew in each process
    MPServer(
        "tendril",
        address=ip,
        port=port,
        interface=Interfaces.WSGI,
        http=HTTPModes.http1,
        websockets=False,
        workers=settings.TENDRIL_WEB_PROCESSES or min(os.cpu_count() or 1, 4),
        blocking_threads=THREADS,
        backlog=4096,
        respawn_failed_workers=True,
        respawn_interval=0,
        workers_kill_timeout=3,
        log_level=LogLevels.error,
        log_dictconfig=copy.deepcopy(settings.LOGGING),
    ).serve(target_loader=_application, wrap_loader=False)


def _application() -> Callable[..., Any]:
    from tendril.wsgi import application

    die_with_parent()
    connections.start_pool()
    return application
