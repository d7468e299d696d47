"""What an instance costs when it has nothing to do."""

import time
from collections.abc import Iterator
from contextlib import suppress

import httpx

from benchmarks.figures import Figure, duration, megabytes, within
from benchmarks.stage import Stage, config_with, settle, until
from tests.support.servers import Server


def second_start(stage: Stage) -> Iterator[Figure]:
    server = stage.serve(stage.repository(config_with()))
    settle(server)
    server.stop()
    started = time.perf_counter()
    server.start()
    until(lambda: is_healthy(server), every=0.02)
    yield within("A second `tendril up`, until `/health` answers", time.perf_counter() - started, 5, duration)
    time.sleep(3)  # every sweep has had its first turn
    size = sum(process.memory_full_info().pss for process in server.family())
    yield within("Memory when idle, summed PSS", size, 400e6, megabytes)


def is_healthy(server: Server) -> bool:
    assert server.process.poll() is None, server.output()
    with suppress(httpx.TransportError, RuntimeError):
        return server.client.get("/health").is_success
    return False
