"""Keeps Tendril's own processes running, and takes them along when it ends."""

import gc
import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Self

from django.db import connections

logger = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
STOP_SECONDS = 20  # a run needs up to 10 to end its agent, and then saves the work
RESTART_SECONDS = 1  # between two starts of one child


def on_stop_signal(handler: Callable[[], None]) -> None:
    for number in STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda *_: handler())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)


def die_with_parent() -> None:
    def watch(parent: BaseProcess) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, args=[multiprocessing.parent_process()], name="parent", daemon=True).start()


class Supervisor:
    """Children are forks, so they start at once and share the memory of what is already loaded.

    That is sound because this process holds no connection and does no work of its own.
    """

    def __init__(self, children: dict[str, Callable[[], None]]) -> None:
        self._children = children
        self._processes: dict[str, BaseProcess] = {}
        self._started_at: dict[str, float] = {}
        self._stop_requests = 0
        self._signalled, self._signal = multiprocessing.Pipe(duplex=False)

    def __enter__(self) -> Self:
        connections.close_all()
        gc.freeze()  # a collection in a child would copy every page that it looks at
        on_stop_signal(self._request_stop)
        for name in self._children:
            self._start(name)
        return self

    def run(self, until: Callable[[], bool] | None = None) -> bool:
        """Restart children that die. Return True once `until` holds, or False when told to stop."""
        while not self._stop_requests:
            if until and until():
                return True
            for name, process in self._processes.items():
                if not process.is_alive():
                    time.sleep(max(0, self._started_at[name] + RESTART_SECONDS - time.monotonic()))
                    if not self._stop_requests:
                        logger.error("The %s process ended with status %s; starting it again", name, process.exitcode)
                        self._start(name)
            wait([self._signalled, *(child.sentinel for child in self._processes.values())], 0.02 if until else 1)
        return False

    def __exit__(self, *_: object) -> None:
        for process in self._processes.values():
            process.terminate()
        deadline = time.monotonic() + STOP_SECONDS
        for process in self._processes.values():
            while process.is_alive() and time.monotonic() < deadline:
                process.join(0.1)
            process.kill()
            process.join()

    def _request_stop(self) -> None:
        self._stop_requests += 1
        self._signal.send_bytes(b"")

    def _start(self, name: str) -> None:
        process = multiprocessing.get_context("fork").Process(target=_run_child, args=[self._children[name]], name=name)
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # or the child would hear them with our handler
        process.start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        self._processes[name], self._started_at[name] = process, time.monotonic()


def _run_child(work: Callable[[], None]) -> None:
    on_stop_signal(lambda: os._exit(0))  # until the child has something to wind down
    die_with_parent()
    work()
