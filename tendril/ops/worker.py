"""The worker process: a Celery worker for wake-ups, the sweeper, and an orderly end."""

import logging
import os
import queue
import threading
import time
from contextlib import suppress
from typing import NoReturn

from celery.worker import state as celery_state
from django.conf import settings
from django.db import Error
from django.db.models.functions import Now

from tendril.core.db.leases import holder_name
from tendril.core.jobs import lanes, sweeps
from tendril.core.jobs.celery import DEFAULT_QUEUE, app, host_queue
from tendril.core.models import Worker
from tendril.core.processes import sandbox
from tendril.ops.supervisor import on_stop_signal

logger = logging.getLogger(__name__)

HAND_BACK_SECONDS = 18
_signals: queue.SimpleQueue[bool] = queue.SimpleQueue()  # unlike an Event, it is safe to use in a signal handler


def work_alone() -> NoReturn:
    """The first signal drains; the second, or the end of the grace period, hands the work back."""
    on_stop_signal(lambda: _signals.put(True))
    sizes = settings.TENDRIL_WORKERS, settings.TENDRIL_GATE_SLOTS
    logger.info("Worker %s is running, with %d agent slots and %d gate slots", holder_name(), *sizes)
    if problem := sandbox.problem():
        logger.warning("No agent or gate can run here: %s", problem)
    _work(grace=settings.TENDRIL_DRAIN_SECONDS)


def work_under_supervisor() -> NoReturn:
    os.setsid()  # so that Ctrl-C does not interrupt our git calls halfway
    on_stop_signal(lambda: _signals.put(True))
    _work(grace=0)


def _work(grace: float) -> NoReturn:
    lanes.working.set()
    consumer = threading.Thread(target=_consume, name="celery", daemon=True)
    consumer.start()
    sweeps.every(Worker.HEARTBEAT_SECONDS)(_report)
    sweeper = threading.Thread(target=sweeps.sweep_until, args=[lanes.stopping], name="sweeper", daemon=True)
    sweeper.start()
    while not (signalled := _signalled_within(1)) and consumer.is_alive():
        pass

    lanes.draining.set()
    celery_state.should_stop = 0  # leave the wake-ups to other workers
    if signalled and grace and not lanes.idle():
        logger.info("Finishing the work in hand; a second signal hands it back")
        with suppress(Error):
            _report()
        _wait_until_idle(grace, or_signalled=True)
    lanes.stopping.set()
    _wait_until_idle(HAND_BACK_SECONDS)
    sweeper.join(2)
    with suppress(Error):
        Worker.objects.filter(name=holder_name()).delete()
    os._exit(0 if signalled else 1)  # an ordinary exit would wait for a thread that is stuck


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


def _signalled_within(seconds: float) -> bool:
    try:
        return _signals.get(timeout=seconds)
    except queue.Empty:
        return False


def _wait_until_idle(seconds: float, *, or_signalled: bool = False) -> None:
    deadline = time.monotonic() + seconds
    while not lanes.idle() and time.monotonic() < deadline:
        if _signalled_within(0.05) and or_signalled:
            return


def _report() -> None:
    state = {"host": settings.TENDRIL_HOST, "slots": settings.TENDRIL_WORKERS, "draining": lanes.draining.is_set()}
    state |= {"gate_slots": settings.TENDRIL_GATE_SLOTS, "seen_at": Now()}
    Worker.objects.update_or_create(name=holder_name(), defaults=state)
    (settings.TENDRIL_HOME / "worker-alive").touch()  # for a container's health check
