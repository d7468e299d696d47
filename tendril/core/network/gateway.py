"""The worker's side of one command's fence: a thread that serves the proxy, and notes what is refused."""

import logging
import selectors
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Self

from tendril.core.network.hosts import LOCALHOST, Allowed, Endpoint, Refusal
from tendril.core.network.proxy import Proxy, UserProxy
from tendril.core.network.relay import MOST_CONNECTIONS, Connections, Handler, dial

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.02
MOST_REFUSALS = 20  # that are reported for one command


class LauncherGone(ConnectionError):
    pass


class Gateway:
    """On macOS this is all that the worker does. Each of Linux's fences adds to it."""

    def __init__(self, allowed: Allowed, user_proxy: UserProxy, on_refusal: Callable[[Refusal], object]) -> None:
        self.allowed, self.user_proxy, self._on_refusal = allowed, user_proxy, on_refusal
        self.refusals: list[Refusal] = []
        self.outages: dict[Endpoint, str] = {}  # granted hosts that did not answer, with the reason
        self.proxy_port: int | None = None
        self._refusing = threading.Lock()
        self._connections = Connections()
        self._resources = ExitStack()
        self._selector = selectors.PollSelector()
        self._thread = threading.Thread(target=self._run, name="fence", daemon=True)

    def __enter__(self) -> Self:
        with self._resources:
            self._stop, self._stopped = map(self._resources.enter_context, socket.socketpair())
            self._selector.register(self._stopped, selectors.EVENT_READ)
            self._prepare()
            self._resources = self._resources.pop_all()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Once the command has ended. After it, `refusals` is whole."""
        with suppress(OSError):
            self._stop.shutdown(socket.SHUT_WR)
        self._thread.join()

    def admits(self, host: str, port: int) -> bool:
        if not (covered := self.allowed.covers(host, port)):
            self.refuse(host, port)
        return covered

    def refuse(self, host: str, port: int) -> None:
        refusal = Refusal(host, port)
        with self._refusing:
            if len(self.refusals) >= MOST_REFUSALS or any(known.entry == refusal.entry for known in self.refusals):
                return
            self.refusals.append(refusal)
        self._on_refusal(refusal)

    def dial(self, host: str, port: int) -> socket.socket:
        """The command learns only that its connection broke, so the reason is kept."""
        try:
            server = dial(host, port)
        except OSError as error:
            self._note_outage(Endpoint(host, port), error)
            raise
        self._note_outage(Endpoint(host, port), None)
        return server

    def dial_own(self, host: str, port: int) -> socket.socket | None:
        """Connect to a server that the command has started, if this is one."""
        return None

    def looked_up(self, host: str, error: OSError | None) -> None:
        self._note_outage(Endpoint(host), error)

    def _note_outage(self, target: Endpoint, error: OSError | None) -> None:
        if not error:
            self.outages.pop(target, None)
        elif target.host != LOCALHOST and len(self.outages) < MOST_REFUSALS:
            self.outages[target] = error.strerror or str(error)

    def notes(self) -> list[str]:
        outages = self.outages.copy().items()
        unreached = [f"{target} is allowed, but this machine cannot reach it: {why}." for target, why in outages]
        return [*map(str, self.refusals), *unreached]

    def _prepare(self) -> None:
        """Before the command's environment is made."""
        listener = socket.create_server(("127.0.0.1", 0), backlog=MOST_CONNECTIONS)
        self.proxy_port = listener.getsockname()[1]
        self._serve_proxy(listener)

    def _start(self) -> None:
        """The first step in the thread."""

    def _tick(self, *, last: bool = False) -> bool:
        """Do what no socket wakes the thread for, and return whether anything of that kind is left."""
        return False

    def _serve_proxy(self, listener: socket.socket) -> None:
        self._serve(listener, Proxy(self.admits, self.dial, self.dial_own, self.user_proxy))

    def _serve(self, listener: socket.socket, handler: Handler) -> None:
        def accept() -> None:
            if self._connections.full:
                time.sleep(TICK_SECONDS)
            else:
                self._take(listener.accept()[0], handler)

        listener.setblocking(False)
        self._watch(listener, accept)

    def _take(self, client: socket.socket, handler: Handler) -> None:
        self._connections.handle(client, handler)

    def _watch(self, source: socket.socket, on_ready: Callable[[], object]) -> None:
        self._selector.register(self._resources.enter_context(source), selectors.EVENT_READ, on_ready)

    def _run(self) -> None:
        with self._resources:
            self._resources.callback(self._connections.close)
            try:
                self._start()
                while self._step(TICK_SECONDS if self._tick() else None):
                    pass
                self._drain()
                self._tick(last=True)
            except LauncherGone:
                pass  # it says why itself
            except Exception:  # its door closes, so the command reaches nothing
                logger.exception("The network fence of a command failed")

    def _step(self, patience: float | None) -> bool:
        ready = [key for key, _ in self._selector.select(patience)]
        if any(key.fileobj is self._stopped for key in ready):
            return False
        for key in ready:
            try:
                key.data()
            except LauncherGone:
                continue
            except OSError as error:  # such as a lack of descriptors, which may pass
                logger.debug("The network fence dropped a request: %s", error)
                time.sleep(TICK_SECONDS)
        return True

    def _drain(self) -> None:
        """A command may end right after it has sent something, or been refused."""
        self._selector.unregister(self._stopped)
        deadline = time.monotonic() + 1
        while self._selector.select(0) and time.monotonic() < deadline:
            self._step(0)
