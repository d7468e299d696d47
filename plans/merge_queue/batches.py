"""Testing queued plans together: a green batch lands, and a red one is halved until one plan is to blame."""

import time
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from plans import choosing
from plans.merge_queue import advancing, batch_commits, judging, outcomes, red_base
from plans.merge_queue.batch_commits import Layer
from plans.merge_queue.judging import Verdict
from plans.merge_queue.lookups import LocalEdits
from plans.merge_queue.models import Entry
from plans.merge_queue.tick import Tick
from plans.standing import Waiting
from tendril.core import disk_space
from tendril.plain import counted, printable, some_of
from verification.models import Report
from worktrees.errors import GitError, SetupFailed
from worktrees.git import signing

MOST_RETRIES = 3
WATCH_SECONDS = 0.5


class Result(Enum):
    LANDED = auto()
    OUTDATED = auto()  # the base or a plan changed meanwhile, so the next tick starts afresh
    RED = auto()
    DOUBTED = auto()
    SETUP_FAILED = auto()
    REFUSED = auto()  # by the remote


class Trial(NamedTuple):
    """What came of trying to land some plans together."""

    result: Result
    verdict: Verdict | None = None  # when the gates spoke against them
    output: str = ""  # of set-up or the remote


def land(tick: Tick, entries: Sequence[Entry]) -> None:
    """Land one batch, oldest plans first."""
    entries = _clear_of_local_edits(tick, entries)
    while entries:
        # A plan answers to its own gates alone, and one that has spoilt a batch must not spoil each later one.
        kinds = [(judging.gates_of(tick, entry), entry.retries > 0) for entry in entries]
        alike = [entry for entry, kind in zip(entries, kinds, strict=True) if kind == kinds[0]]
        if layers := batch_commits.stack(tick, alike):
            return _bisect(tick, layers)
        entries = [entry for entry in entries if entry not in alike]
    return None


def _bisect(tick: Tick, layers: list[Layer]) -> None:
    """Test ever shorter runs of the oldest plans. Each green one lands at once, and the rest stay known to be red."""
    landed, red_up_to, trying = 0, len(layers), len(layers)
    failure: Trial | None = None
    while landed < trying:
        trial = _try(tick, layers[landed:trying])
        if trial.result is Result.LANDED:
            landed = trying
        elif trial.result is Result.OUTDATED or (not failure and _base_is_to_blame(tick, layers, trial)):
            return
        else:
            failure, red_up_to = trial, trying
        trying = (landed + red_up_to) // 2
    if failure and not (landed and _base_is_to_blame(tick, layers[landed:], failure)):
        _blame(tick, layers[landed], failure)


def _try(tick: Tick, batch: list[Layer]) -> Trial:
    entries, commits = [layer.entry for layer in batch], batch_commits.commits_for(tick, batch)
    try:
        verdict = _judge(tick, entries, commits[-1])
    except SetupFailed as failure:
        return Trial(Result.SETUP_FAILED, output=failure.detail)
    if not verdict.report.success:
        return Trial(Result.RED, verdict)
    if verdict.is_doubted:
        return Trial(Result.DOUBTED, verdict)
    try:
        return Trial(Result.LANDED if advancing.advance(tick, entries, commits, verdict.report) else Result.OUTDATED)
    except GitError as error:
        if error.is_refusal:
            return Trial(Result.REFUSED, output=error.message)
        raise


def _judge(tick: Tick, entries: list[Entry], commit: str) -> Verdict:
    company = f", together with {counted(len(entries) - 1, 'other plan')}" if len(entries) > 1 else ""
    disk_space.require()
    # One that needs a person stays so, or each try would notify people anew.
    moving = [entry for entry in entries if not entry.plan.needs_person_since]
    tick.wait(moving, Waiting.TESTING, f"The gates are testing it on top of {tick.base.branch}{company}.")
    return judging.judge(tick, entries, commit, _Watch(tick, entries))


class _Watch:
    """Stops the gates once one of their plans has left the queue or got a comment: that tree cannot land."""

    def __init__(self, tick: Tick, entries: list[Entry]) -> None:
        self._tick, self._count = tick, len(entries)
        self._still_queued = Entry.objects.free_to_land().filter(pk__in=[entry.pk for entry in entries])
        self._looked_at, self._outdated = time.monotonic(), False

    def __call__(self) -> bool:
        if time.monotonic() - self._looked_at > WATCH_SECONDS and not self._outdated:
            self._looked_at, self._outdated = time.monotonic(), self._still_queued.count() < self._count
        return self._outdated or self._tick.should_stop()


def _base_is_to_blame(tick: Tick, layers: Sequence[Layer], trial: Trial) -> bool:
    disk_space.require()
    if trial.result is not Result.RED:
        return False
    assert trial.verdict
    report = trial.verdict.report
    if disk_space.ran_out_in(report.feedback()):
        return False
    return red_base.explains(tick, [layer.entry for layer in layers], report)


def _blame(tick: Tick, layer: Layer, trial: Trial) -> None:
    entry, base = layer.entry, tick.base
    match trial:
        case Trial(Result.REFUSED):  # it may as well be a frozen base, which no agent can mend
            _put_off(tick, entry, Waiting.REFUSED, f"{base.remote} refuses it on {base.branch}.", trial.output)
        case Trial(Result.SETUP_FAILED):
            _try_again_later(tick, entry, f"Set-up fails with it on top of {base.branch}.", trial.output)
        case Trial(Result.DOUBTED, Verdict() as verdict):
            judging.hold(tick, entry, verdict)
        case Trial(Result.RED, Verdict(report)):
            _blame_for_gates(tick, layer, report)


def _blame_for_gates(tick: Tick, layer: Layer, report: Report) -> None:
    entry, base = layer.entry, tick.base
    names = ", ".join(gate.name for gate in report.failures)
    problem = f"On top of {base.branch} at {base.commit[:10]}, it fails {names}."
    if disk_space.ran_out_in(report.feedback()):
        _try_again_later(tick, entry, f"{problem} A disk seems to be full.", report.feedback())
    elif report.repairable:
        tick.decide(entry, outcomes.send_back, base.config, problem, report.feedback())
    elif report.base_commit != base.commit:
        return  # the difference was that of several plans; the next batch shows its own, which may be accepted already
    elif entry.fork == base.commit:
        judging.show_pages(tick, entry, report)
    else:
        # Pages look different in a way that nobody has seen. A run on the new base shows them to a person.
        merge = tick.clone.commit_tree(layer.tree, [entry.commit, base.commit], f"Merge {base.branch}")
        merge = signing.for_plan_branch(tick.clone, merge)
        tick.lease.write()
        tick.clone.publish(entry.plan.branch, merge, entry.commit)
        judging.verify_again(tick, entry, report)


def _try_again_later(tick: Tick, entry: Entry, problem: str, output: str) -> None:
    """An outage looks like a broken change. Only time tells them apart, and neither is reason enough to reject."""
    config = tick.base.config
    if entry.retries >= MOST_RETRIES and entry.plan.attempts < choosing.most_attempts(entry.plan, config):
        tick.decide(entry, outcomes.send_back, config, problem, output)
    else:
        _put_off(tick, entry, Waiting.ERROR if entry.retries else Waiting.RETRY, problem, output)


def _put_off(tick: Tick, entry: Entry, code: Waiting, problem: str, output: str) -> None:
    facts, tick.progressed = entry.next_retry(), True
    retry = f"It is tried again at {facts['not_before']:%H:%M:%S} UTC."
    tick.wait([entry], code, f"{problem} {retry}\n\n{output[-outcomes.FEEDBACK_CHARS :]}", **facts)


def _clear_of_local_edits(tick: Tick, entries: Sequence[Entry]) -> list[Entry]:
    """Found before the gates run, so that a plan which cannot land does not hold up a batch."""
    if tick.base.remote:
        return list(entries)
    edits, clear = LocalEdits(tick.clone, tick.base), []
    for entry in entries:
        if paths := edits.in_the_way_of(tick.clone.changes(entry.fork, entry.commit)):
            assert edits.checkout
            reason = f"Local edits in {edits.checkout.path} are in the way: {some_of(list(map(printable, paths)))}."
            tick.wait([entry], Waiting.LOCAL_EDITS, f"{reason} It lands once you commit, stash or move them.")
        else:
            clear.append(entry)
    return clear
