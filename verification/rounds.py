"""One round of gates on one clean checkout: builds first, then the rest side by side."""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from queue import SimpleQueue

from django.conf import settings

from tendril.plain import some_of
from verification.gates import commands, locks
from verification.gates.runs import GateRun
from verification.gates.selection import Gates, builds
from verification.models import Status
from verification.visual import pages
from worktrees.config import Config, Gate
from worktrees.errors import Stopped
from worktrees.pool import checkouts
from worktrees.pool.checkouts import Checkout
from worktrees.pool.services import ServiceFailed
from worktrees.repositories.clones import Clone

POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Job:
    """What all the rounds of one verification share."""

    clone: Clone
    config: Config
    env: Mapping[str, str]
    log: Callable[[str], object]
    should_stop: Callable[[], bool]
    is_urgent: bool = False  # the merge queue waits for it, and so it gets the next free slot
    before_repeat: Callable[[], object] = lambda: None  # a gate has failed, and is about to be run once more
    after_gates: Callable[[Checkout], object] = lambda checkout: None  # sees what they have left

    def borrow_checkout(self, commit: str) -> AbstractContextManager[Checkout]:
        return checkouts.borrow(
            self.clone, commit, self.config, purpose="gates", env=self.env, log=self.log, should_stop=self.should_stop
        )


def run_round(job: Job, commit: str, gates: Gates) -> dict[str, GateRun]:
    first = builds(gates)
    rest = {name: gate for name, gate in gates.items() if name not in first}
    with job.borrow_checkout(commit) as checkout:
        runs = Stage(job, checkout).run(first) if first else {}
        if broken := [name for name, run in runs.items() if run.failed]:
            return {name: runs.get(name) or _not_run(broken[0]) for name in gates}
        if len(rest) < 2:
            return runs | Stage(job, checkout).run(rest)
        before = checkout.touched_files()
        runs |= Stage(job, checkout).run(rest)
        if not (edits := checkout.touched_files().items() - before.items()):
            return runs
    # A linter that fixes what it finds has shown the tests other files than those that would land.
    edited = some_of(sorted(path for path, _ in edits))
    job.log(f"A gate changed {edited} while others used it; running each again on a checkout of its own")
    return {name: run for one in rest for name, run in run_round(job, commit, first | {one: rest[one]}).items()}


def _not_run(build: str) -> GateRun:
    return GateRun(Status.NOT_RUN, f"did not run, because {build} failed")


def _chains(gates: Gates) -> list[Gates]:
    """Gates that must take turns: the builds of one folder, and gates that write the same report."""
    chains: defaultdict[object, Gates] = defaultdict(dict)
    for name, gate in gates.items():
        shared = gate.dir if gate.suite == "build" else (gate.dir, gate.junit or name)
        chains[shared][name] = gate
    return list(chains.values())


class Stage:
    """Gates run in threads. The job's callbacks may use the database, so only the calling thread touches them."""

    def __init__(self, job: Job, checkout: Checkout) -> None:
        self.job, self.checkout = job, checkout
        self.stop = threading.Event()
        self.lines: SimpleQueue[str] = SimpleQueue()

    def run(self, gates: Gates) -> dict[str, GateRun]:
        try:
            self.checkout.start_services(self.job.should_stop)
        except ServiceFailed as failure:  # the change may have broken it
            reason = f"could not be run, because the {failure.what}"
            return {name: GateRun(Status.FAILED, reason, output=failure.output) for name in gates}
        runs: dict[str, GateRun] = {}
        with ThreadPoolExecutor(max(settings.TENDRIL_GATE_PARALLEL, 1), thread_name_prefix="gate") as pool:
            pending = {pool.submit(self._run_chain, chain) for chain in _chains(gates)}
            try:
                while pending:
                    done, pending = wait(pending, POLL_SECONDS)
                    while not self.lines.empty():
                        self.job.log(self.lines.get())
                    if self.job.should_stop():
                        raise Stopped
                    for future in done:
                        runs |= future.result()
            finally:
                self.stop.set()
        self.job.after_gates(self.checkout)
        return runs

    def _run_chain(self, chain: Gates) -> dict[str, GateRun]:
        runs = {}
        for name, gate in chain.items():
            runs[name] = run = self._run_gate(name, gate)
            if run.failed and gate.suite == "build":
                break
        return runs

    def _run_gate(self, name: str, gate: Gate) -> GateRun:
        if self.stop.is_set():
            raise Stopped
        if not (self.checkout.path / gate.dir).is_dir():
            return GateRun(Status.FAILED, f"could not be run: there is no folder {gate.dir}")
        with self._turn(name, gate.lock) if gate.lock else nullcontext():
            self.lines.put(f"Gate {name}: {gate.serve or gate.run}")
            return (pages if gate.serve else commands).run(self.checkout, gate, self.stop.is_set)

    def _turn(self, name: str, lock: str) -> AbstractContextManager[None]:
        waiting = f"Gate {name} waits for the lock {lock}, which another gate holds"
        return locks.hold(locks.named(lock), on_wait=lambda: self.lines.put(waiting), should_stop=self.stop.is_set)
