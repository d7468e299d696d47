"""Deciding whether a commit is good."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from django.conf import settings
from django.db import transaction

from tendril.plain import printable
from verification import cache, gate_slots
from verification.gates import flakes, locks, results, selection
from verification.gates.runs import GateRun
from verification.gates.selection import Gates
from verification.models import GateResult, Report, Status, Trigger
from verification.rounds import Job
from verification.visual import comparing, pages
from worktrees.config import Config
from worktrees.errors import SetupFailed, Stopped
from worktrees.repositories.bases import Base
from worktrees.repositories.clones import Clone


def verify(
    clone: Clone,
    commit: str,
    base: Base,
    *,
    profiles: Sequence[str] = ("standard",),
    suite: str = "all",
    subject: str = "",
    carries: Sequence[str] = (),
    attempt: int = 0,
    trigger: str = Trigger.RUN,
    reuse: bool = True,
    only: Collection[str] | None = None,
    env: Mapping[str, str] = {},
    log: Callable[[str], object] = lambda line: None,
    should_stop: Callable[[], bool] = lambda: False,
    before_repeat: Callable[[], object] = lambda: None,
) -> Report:
    """Run the base's gates on `commit`, and store the verdict.

    `subject` is the plan under test, and `carries` the plans in a merge batch. `only` names gates of these profiles.
    """
    fork = clone.fork_point(commit, base.commit)
    gates = selection.choose_gates(base.config, profiles, suite)
    needed, uncovered = selection.needed_for(gates, [change.path for change in clone.changes(fork, commit)])
    if only:
        needed = selection.named(gates, only)
    report = Report(
        repository=clone.repository,
        commit=commit,
        base_commit=fork,
        subject=subject,
        carries=sorted({subject, *carries} - {""}),
        attempt=attempt,
        trigger=trigger,
        suite=suite,
        uncovered=list(map(printable, uncovered)),
    )
    job = replace(job_for(clone, base, report, env, log, should_stop), before_repeat=before_repeat)
    return _examine(job, report, needed, reuse=reuse and trigger != Trigger.MANUAL)


def require_runnable(config: Config, profile: str = "standard") -> None:
    """Refuse work that this host could not verify, before an agent is paid for it."""
    gates = selection.choose_gates(config, (profile,))
    if any(gate.serve and not gate.paths for gate in gates.values()):  # one with `paths` may not be needed
        pages.chromium()


def failing_on_base(
    clone: Clone,
    base: Base,
    report: Report,
    *,
    suite: str = "all",
    env: Mapping[str, str] = {},
    log: Callable[[str], object] = lambda line: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> list[str]:
    """The gates that failed in `report` and that also fail without its change."""
    failed = [gate.name for gate in report.failures if gate.status == Status.FAILED and suite in ("all", gate.suite)]
    job = job_for(clone, base, report, env, log, should_stop)
    if not (gates := _gates_behind(job, report, failed)):
        return []
    log(f"Checking whether {', '.join(failed)} also fails on {base.branch}")
    # The base's earlier pass says nothing of an outage since then. Only the merge queue, which is in a hurry, takes it.
    try:
        on_base = _examine(job, _base_report(clone, base.commit), gates, reuse=report.trigger == Trigger.MERGE)
    except SetupFailed:  # the change may be what mends that
        return []
    return [gate.name for gate in on_base.failures if gate.name in failed]


def results_on_base(job: Job, report: Report, names: Collection[str]) -> dict[str, GateResult]:
    """What these gates found where the report's change began, pass or fail. They run at most once for each tree."""
    gates = _gates_behind(job, report, names)
    tree = job.clone.tree(report.base_commit)
    keys = cache.keys(job, gates, tree, tree)
    lock = settings.TENDRIL_HOME / "locks" / f"base-{tree[:2]}"  # a short name keeps their number bounded
    waiting = "Waiting for the base's tests, which are running for another plan"
    with locks.hold(lock, on_wait=lambda: job.log(waiting), should_stop=job.should_stop):
        known = cache.fullest_runs(keys)
        unbuilt = any(not known[name].success for name in selection.builds(gates) if name in known)
        if (missing := set(names) - set(known)) and not unbuilt:
            job.log("Running the base's tests, to see that none has gone missing")
            due = selection.with_builds(gates, missing)
            _examine(job, _base_report(job.clone, report.base_commit), due, reuse=True)
            known = cache.fullest_runs(keys)
    return known


def job_for(
    clone: Clone,
    base: Base,
    report: Report,
    env: Mapping[str, str],
    log: Callable[[str], object],
    should_stop: Callable[[], bool],
) -> Job:
    plan = report.subject or next(iter(report.carries), "")
    variables = {"TENDRIL_PLAN_ID": plan, "TENDRIL_ATTEMPT": str(max(report.attempt, 1)), **env}
    return Job(clone, base.config, variables, log, should_stop, is_urgent=report.trigger == Trigger.MERGE)


def _gates_behind(job: Job, report: Report, names: Collection[str]) -> Gates:
    """The named gates of a report, with the builds that ran before them."""
    ran = {gate.name: job.config.gates[gate.name] for gate in report.gates.all() if gate.name in job.config.gates}
    return selection.with_builds(ran, names)


def _base_report(clone: Clone, commit: str) -> Report:
    return Report(repository=clone.repository, commit=commit, base_commit=commit, trigger=Trigger.BASE)


def _examine(job: Job, report: Report, gates: Gates, *, reuse: bool) -> Report:
    started = time.monotonic()
    report.tree = job.clone.tree(report.commit)
    serves = any(gate.serve for gate in gates.values())
    keys = cache.keys(job, gates, report.tree, job.clone.tree(report.base_commit) if serves else "")
    reused = cache.passes(keys) if reuse else {}
    # A build's verdict can be reused, but not the files that it made.
    runs = _run_until_settled(job, report, selection.with_builds(gates, gates.keys() - reused.keys()))
    if job.should_stop():  # a worker that was frozen meanwhile has no say any more, and its gates may have timed out
        raise Stopped
    report.success = all(history[-1].passed for history in runs.values())
    report.seconds = round(time.monotonic() - started, 3)
    with transaction.atomic():
        report.save(force_insert=True)
        for name, gate in gates.items():
            if name in runs:
                results.store_runs(report, name, gate, keys[name], runs[name])
            else:
                results.store_reused(report, reused[name])
    for result in report.gates.all():
        job.log(f"Gate {result}" + ("" if result.success else f"\n{result.excerpt}".rstrip()))
    return report


def _run_until_settled(job: Job, report: Report, gates: Gates) -> dict[str, list[GateRun]]:
    """Each round has a clean checkout, so that what a failed run left behind cannot make the next one pass."""
    if any(gate.serve for gate in gates.values()):
        pages.chromium()
    runs: dict[str, list[GateRun]] = {name: [] for name in gates}
    due = gates
    while due:
        latest = gate_slots.run(job, report.commit, due)
        _compare_with_base(job, report, due, latest)
        for name, run in latest.items():
            runs[name].append(run)
        failed = [name for name, run in latest.items() if run.failed]
        again = [name for name in failed if flakes.deserves_another_run(report, name, runs[name])]
        if any(gates[name].suite == "build" and name not in again for name in failed):
            break
        if again:
            job.before_repeat()
        for name in again:
            job.log(f"Gate {name} {latest[name].reason}; running it once more on a clean checkout")
        due = selection.with_builds(gates, again + [name for name in latest if latest[name].status == Status.NOT_RUN])
    return runs


def _compare_with_base(job: Job, report: Report, gates: Gates, runs: dict[str, GateRun]) -> None:
    working = [name for name, gate in gates.items() if gate.serve and runs[name].passed]
    if not working or report.commit == report.base_commit:
        return
    job.log("Taking the same screenshots of the base")
    try:
        on_base = gate_slots.run(job, report.base_commit, selection.with_builds(gates, working))
    except SetupFailed:  # the change may be what mends it
        on_base = dict.fromkeys(working, GateRun(Status.NOT_RUN, "did not run, because set-up failed"))
    for name in working:
        comparing.compare(report, name, runs[name], on_base[name])
