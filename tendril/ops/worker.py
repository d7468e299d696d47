"""The worker process: a Celery worker for wake-ups, the sweeper, and an orderly end."""

import logging
import os
import threading
import time
from contextlib import suppress
from typing import NoReturn

from celery.worker import state as celery_state
from django.conf import settings
from django.db import Error
from django.db.models.functions import Now

from tendril.core import lanes, sweeps
from tendril.core.celery import DEFAULT_QUEUE, app, host_queue
from tendril.core.leases import holder_name
from tendril.core.models import Worker
from tendril.core.processes import sandbox
from tendril.ops.supervisor import on_stop_signal

logger = logging.getLogger(__name__)

HAND_BACK_SECONDS = 18


def work_alone() -> NoReturn:
    """The first signal drains; the second, or the end of the grace period, hands the work back."""
    on_stop_signal(lambda: (lanes.stopping if lanes.draining.is_set() else lanes.draining).set())
    logger.info("Worker %s is running, with %d agents at once", holder_name(), settings.TENDRIL_WORKERS)
    if problem := sandbox.problem():
        logger.warning("No agent or gate can run here: %s", problem)
    _work(grace=settings.TENDRIL_DRAIN_SECONDS)


def work_under_supervisor() -> NoReturn:
    os.setsid()  # so that Ctrl-C does not interrupt our git calls halfway
    on_stop_signal(lanes.draining.set)
    _work(grace=0)


def _work(grace: float) -> NoReturn:
    consumer = threading.Thread(target=_consume, name="celery", daemon=True)
    consumer.start()
    sweeps.every(Worker.HEARTBEAT_SECONDS)(_report)
    sweeper = threading.Thread(target=sweeps.sweep_until, args=[lanes.stopping], name="sweeper", daemon=True)
    sweeper.start()
    while consumer.is_alive() and not lanes.draining.is_set():
        time.sleep(0.2)  # Event.wait would hold a lock that the signal handler needs
    status = 0 if lanes.draining.is_set() else 1

    lanes.draining.set()
    celery_state.should_stop = 0  # leave the wake-ups to other workers
    if grace and not lanes.idle():
        logger.info("Finishing the work in hand; a second signal hands it back")
        with suppress(Error):
            _report()
        _wait_until_idle(grace, unless=lanes.stopping)
    lanes.stopping.set()
    _wait_until_idle(HAND_BACK_SECONDS)
    sweeper.join(2)
    with suppress(Error):
        Worker.objects.filter(name=holder_name()).delete()
    os._exit(status)  # an ordinary exit would wait for a thread that is stuck


def _consume() -> None:
    app.WorkController(
        hostname=f"tendril@{holder_name()}",
        pool_cls="threads",
        concurrency=sum(lane.slots for lane in lanes.lanes) + 1,  # one more turns away wake-ups for busy lanes
        queues=[DEFAULT_QUEUE, host_queue(settings.TENDRIL_HOST)],
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
    ).start()


def _wait_until_idle(seconds: float, unless: threading.Event | None = None) -> None:
    deadline = time.monotonic() + seconds
    while not lanes.idle() and time.monotonic() < deadline and not (unless and unless.is_set()):
        time.sleep(0.05)


def _report() -> None:
    state = {"host": settings.TENDRIL_HOST, "slots": settings.TENDRIL_WORKERS, "draining": lanes.draining.is_set()}
    Worker.objects.update_or_create(name=holder_name(), defaults={**state, "seen_at": Now()})
    (settings.TENDRIL_HOME / "worker-alive").touch()  # for a container's health check
