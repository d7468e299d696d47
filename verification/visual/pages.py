"""Running a visual gate on one checkout: start its server, and have the browser photograph its pages."""

import json
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings

from tendril.core import processes
from tendril.core.errors import Unavailable
from tendril.core.masking import mask
from tendril.core.processes import Access, Command, Outcome
from tendril.core.processes.servers import listens
from tendril.plain import some_of
from verification.excerpts import excerpt
from verification.gates.runs import GateRun, Shot
from verification.models import Status
from worktrees.config import Gate
from worktrees.pool.checkouts import Checkout

BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
MACOS_BROWSERS = (
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
INSTALL_HINT = "Install Chromium on the worker, or set TENDRIL_CHROMIUM to its program."
BROWSER_PROGRAM = Path(__file__).with_name("browser.py")
START_SECONDS = 120  # for the server to listen, unless the gate's timeout is shorter
PAGE_SECONDS = 120  # for each page, at both sizes
GRACE_SECONDS = 30  # the server outlives the browser, so that a timeout is reported as one


def chromium() -> str:
    names = [settings.TENDRIL_CHROMIUM] if settings.TENDRIL_CHROMIUM else BROWSERS + MACOS_BROWSERS
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    raise Unavailable(
        "NO_CHROMIUM",
        f"The visual suite needs Chromium, and there is none at {settings.TENDRIL_CHROMIUM or 'any folder of PATH'}.",
        f"{INSTALL_HINT} To go without it, list the other gates as `standard` under [profiles] in .tendril.toml.",
    )


def run(checkout: Checkout, gate: Gate, should_stop: Callable[[], bool]) -> GateRun:
    started = time.monotonic()
    with serving(checkout, gate, gate.timeout + GRACE_SECONDS, should_stop) as (port, server):
        shots, reason = _visit(port, gate, server, checkout.scratch, should_stop)
    return GateRun(
        Status.FAILED if reason else Status.PASSED,
        mask(reason, checkout.secrets),
        exit_code=1 if reason else 0,
        output=server.result().output,
        seconds=time.monotonic() - started,
        shots=shots,
    )


@contextmanager
def serving(
    checkout: Checkout, gate: Gate, timeout: float, should_stop: Callable[[], bool] = lambda: False
) -> Iterator[tuple[int, Future[Outcome]]]:
    """Run the gate's server in a thread until the block ends. Give its port, and what becomes of it."""
    finished = threading.Event()
    with processes.reserve_slot() as slot, ThreadPoolExecutor(1, thread_name_prefix="server") as pool:
        server = pool.submit(
            checkout.run,
            gate.serve,
            dir=gate.dir,
            env=slot.env,
            serves=slot.port,
            timeout=timeout,
            should_stop=lambda: finished.is_set() or should_stop(),
        )
        try:
            yield slot.port, server
        finally:
            finished.set()


def _visit(
    port: int, gate: Gate, server: Future[Outcome], scratch: Path, should_stop: Callable[[], bool]
) -> tuple[list[Shot], str]:
    """The screenshots, and why the gate fails, if it does."""
    started, patience = time.monotonic(), min(gate.timeout, START_SECONDS)
    if listens(port, server, patience, should_stop):
        left = gate.timeout - (time.monotonic() - started)
        return _photograph(port, gate, min(left, PAGE_SECONDS * len(gate.pages)), scratch, should_stop)
    if server.done():
        return [], f"has a server that ended with exit code {server.result().exit_code} before it answered"
    return [], f"has a server that did not answer on $PORT within {patience:g} s"


def _photograph(
    port: int, gate: Gate, seconds: float, scratch: Path, should_stop: Callable[[], bool]
) -> tuple[list[Shot], str]:
    """The page is untrusted, so the browser is a sandboxed process too, with a folder that the server cannot write."""
    with tempfile.TemporaryDirectory(prefix="browser-", dir=scratch) as name:
        folder = Path(name, "shots")
        folder.mkdir()
        order = {"chromium": chromium(), "port": port, "pages": gate.pages}
        command = Command(
            [sys.executable, "-P", str(BROWSER_PROGRAM)],
            cwd=folder,
            scratch=Path(name),
            stdin=json.dumps(order),
            timeout=seconds,
            hosts=[f"localhost:{port}"],
            access=Access(readable=(BROWSER_PROGRAM.parent, Path(sys.prefix))),
        )
        outcome = processes.run(command, should_stop=should_stop)
        if outcome.ending in (processes.Ending.TIMED_OUT, processes.Ending.STOPPED):
            return [], f"timed out: its pages did not answer and come to rest within {seconds:.0f} s"
        if not outcome.ok:
            hint = "Check that it starts on the worker, or set TENDRIL_CHROMIUM to another."
            raise Unavailable("NO_CHROMIUM", f"Chromium could not be run: {excerpt(outcome.output, 1500)}", hint)
        found = json.loads((folder / "found.json").read_bytes())
        shots = [Shot(shot["page"], shot["viewport"], (folder / shot["file"]).read_bytes()) for shot in found["shots"]]
        return shots, f"found page errors: {some_of(found['problems'], 3)}" if found["problems"] else ""
