"""The `[services]` of one checkout: each is a sandboxed command on a port of its own."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from secrets import token_hex

from tendril.core import processes
from tendril.core.processes import Outcome, Slot
from tendril.core.processes.servers import listens
from worktrees import disk
from worktrees.config import Service
from worktrees.errors import SetupFailed, Stopped
from worktrees.pool.running import Runner

LONGEST_SECONDS = 7 * 24 * 3600  # it is ended with the turn or the round long before


class ServiceFailed(SetupFailed):
    def __init__(self, what: str, output: str) -> None:
        super().__init__(f"The {what}.", output)
        self.what, self.hint = what, "Check [services] in .tendril.toml."


@contextmanager
def running(
    runner: Runner, log: Callable[[str], object], should_stop: Callable[[], bool], *, read_only: bool = False
) -> Iterator[None]:
    """Meanwhile, the runner's commands can reach them. Raises ServiceFailed or Stopped."""
    services = runner.config.services
    if not services:
        yield
        return
    with ExitStack() as stack:
        slots = {name: stack.enter_context(processes.reserve_slot()) for name in services}
        runner.service_ports = {name: slot.port for name, slot in slots.items()}
        stack.callback(runner.service_ports.clear)
        pool, stop = stack.enter_context(ThreadPoolExecutor(len(services), "service")), threading.Event()
        stack.callback(stop.set)
        started, servers = time.monotonic(), {}
        for name, service in services.items():
            log(f"Service {name}, on port {slots[name].port}: {service.run}")
            servers[name] = pool.submit(_serve, runner, service, slots[name], stop, read_only)
        for name, service in services.items():
            patience = max(service.timeout - (time.monotonic() - started), 1)
            if not listens(slots[name].port, servers[name], patience, should_stop):
                raise Stopped if should_stop() else _failure(name, service, servers[name], stop)
        yield
        for name, server in servers.items():
            if server.done():
                log(str(ServiceFailed(f"service {name} {_ending(server.result())} early", server.result().output)))


def _serve(runner: Runner, service: Service, slot: Slot, stop: threading.Event, read_only: bool) -> Outcome:
    """It gets an empty $TMPDIR, so that no data is left from the last time."""
    folder = f"s{token_hex(3)}"  # short, for the sake of sockets in it
    try:
        return runner.run(
            f'TMPDIR="$TMPDIR/{folder}"; mkdir "$TMPDIR" || exit; {service.run}',
            env=slot.env,
            timeout=LONGEST_SECONDS,
            read_only=read_only,
            serves=slot.port,
            avoids_root=True,
            should_stop=stop.is_set,
        )
    finally:
        disk.remove(runner.scratch / "tmp" / folder)


def _failure(name: str, service: Service, server: Future[Outcome], stop: threading.Event) -> ServiceFailed:
    if not server.done():
        stop.set()
        return ServiceFailed(
            f"service {name} did not listen on $PORT within {service.timeout:g} s", server.result().output
        )
    outcome = server.result()
    hint = "; it must stay in the foreground" if outcome.ok else ""
    return ServiceFailed(f"service {name} {_ending(outcome)} before it listened on $PORT{hint}", outcome.output)


def _ending(outcome: Outcome) -> str:
    return "was stopped" if outcome.excess else f"exited with {outcome.exit_code}"
