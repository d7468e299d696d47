"""Trying the set-up and the gates on the base, in the sandbox, as `init` and `doctor --gates` do. Nothing is stored."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.db import Error

from tendril.cli import doctor_advice, folder, output
from tendril.cli.findings import Finding, Verdict
from tendril.core.network import hosts
from tendril.core.processes import sandbox
from tendril.ops import database
from verification.excerpts import excerpt
from verification.gates import printed, selection
from verification.gates.runs import GateRun
from verification.rounds import Job, run_round
from worktrees import config as config_file
from worktrees import detection
from worktrees.errors import SetupFailed, Stopped
from worktrees.models import Purpose, Repository
from worktrees.pool import allocation
from worktrees.repositories import user_checkouts
from worktrees.repositories.bases import Base
from worktrees.repositories.clones import Clone, open_clone

OUTPUT_CHARS = 2000
VARIABLES = {"TENDRIL_PLAN_ID": "trial", "TENDRIL_ATTEMPT": "1"}


def as_edited(top: Path) -> Iterator[Finding]:
    """Try the config as it is on disk, so that a grant need not be committed to see whether it helps."""
    clone = open_clone(Repository(source=str(top)))
    base, path = clone.base(fetch=False), top / config_file.FILE_NAME
    # On another branch, the file may hold somebody else's grants.
    if path.is_file() and folder.git("-C", str(top), "branch", "--show-current") == base.branch:
        written = config_file.parse(path.read_bytes())
        committed = clone.read(base.commit, path.name)
        if committed is None or config_file.parse(committed) != written:
            yield Finding("gates", Verdict.WARN, f"These are the gates of your edited {path.name}.", "Commit it.")
        base = base._replace(config=detection.complete(clone, base.commit, written))
    yield from examine(clone, base)


def examine(clone: Clone, base: Base, seconds: float = config_file.A_YEAR) -> Iterator[Finding]:
    gates = selection.choose_gates(base.config, ["strict"])
    if sandbox.enabled() and (problem := sandbox.problem()):
        yield Finding("gates", Verdict.FAIL, "They cannot be tried without the sandbox.", problem)
        return
    output.note(f"Trying the gates on {base.branch} at {base.commit[:8]}.", "bold")
    deadline = time.monotonic() + seconds
    left: set[str] = set()
    job = Job(
        clone,
        base.config,
        VARIABLES,
        output.note,
        lambda: time.monotonic() > deadline,
        after_gates=lambda checkout: left.update(checkout.new_files()),
    )
    heard: list[object] = []
    failed = True
    try:
        with _as_if_registered(clone), hosts.observed_by(heard.append):
            runs = run_round(job, base.commit, gates)
    except SetupFailed as error:
        fix = " ".join(doctor_advice.for_output(error.output, clone, base)) or error.hint
        yield Finding("setup", Verdict.FAIL, error.detail.partition("\n")[0], fix)  # its output has just been shown
    except Stopped:
        detail = f"They were stopped after {seconds / 60:g} minutes."
        yield Finding("gates", Verdict.WARN, detail, "`tendril doctor --gates` waits for them.")
    else:
        failed = any(run.failed for run in runs.values())
        yield from (_of_gate(name, runs[name], clone, base) for name in gates)
    if left:
        yield doctor_advice.for_leftovers(left, clone.files(base.commit))
    if refused := sorted({news.entry for news in heard if isinstance(news, hosts.Refusal)}):
        yield doctor_advice.for_hosts(refused, base.config, matters=failed)


def _of_gate(name: str, run: GateRun, clone: Clone, base: Base) -> Finding:
    check = f"gate {name}"
    counts = ", ".join(f"{count} {outcome}" for outcome, count in sorted(run.tests.counts.items()))
    tests = f" Tests: {counts}." if counts else ""
    if run.passed:
        return Finding(check, Verdict.OK, f"Passed in {run.seconds:.1f} s.{tests}")
    if not run.failed:
        return Finding(check, Verdict.WARN, f"It {run.reason}.")
    messages = run.tests.messages or printed.failures(run.output)
    said = "\n".join([*(f"{test}\n{message}" for test, message in messages.items()), run.output])
    way_out = f"Mend it on {base.branch}, or correct the gate in .tendril.toml. Until then it fails for every plan."
    fix = " ".join(doctor_advice.for_output(said, clone, base)) or way_out
    return Finding(check, Verdict.FAIL, f"It {run.reason}.{tests}", fix, excerpt(said, OUTPUT_CHARS))


@contextmanager
def _as_if_registered(clone: Clone) -> Iterator[None]:
    """The user's checkout is hidden as in a run. If no worker will tend the trial's checkouts, they go afterwards."""
    registered = _registered()
    try:
        with user_checkouts.assuming([*registered, clone.path]):
            yield
    finally:
        allocation.settle()
        if clone.path not in registered:
            for pooled in allocation.worktrees_of(clone, Purpose.GATES):
                with allocation.holding(pooled.claim) as claimed, allocation.holding(pooled.busy) as free:
                    if claimed and free:
                        pooled.discard()


def _registered() -> list[Path]:
    """None before the first `tendril up`, which makes the database."""
    if not database.exists():
        return []
    try:
        return user_checkouts.registered()
    except Error:  # `doctor` reports that
        return []
