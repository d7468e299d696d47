"""Testing queued plans together: a green batch lands, and a red one is halved until one plan is to blame."""

import time
from collections.abc import Sequence

from plans.merge_queue import advancing, batch_commits, judging, outcomes, red_base
from plans.merge_queue.batch_commits import Layer
from plans.merge_queue.judging import Doubted
from plans.merge_queue.lookups import LocalEdits
from plans.merge_queue.models import Entry
from plans.merge_queue.tick import Tick
from tendril.core import disk_space
from tendril.plain import printable, some_of
from verification.models import Report
from worktrees.errors import GitError, SetupFailed

MOST_RETRIES = 3
WATCH_SECONDS = 0.5
ANOTHER_TRY = "The gates are testing it again. What held it last: "

Verdict = Report | Doubted | SetupFailed | GitError  # the last is a push that the remote refused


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
    failure: Verdict | None = None
    while landed < trying:
        verdict = _try(tick, layers[landed:trying])
        if verdict is True:
            landed = trying
        elif verdict is False or (not failure and _base_is_to_blame(tick, layers, verdict)):
            return
        else:
            failure, red_up_to = verdict, trying
        trying = (landed + red_up_to) // 2
    if failure and not (landed and _base_is_to_blame(tick, layers[landed:], failure)):
        _blame(tick, layers[landed], failure)


def _try(tick: Tick, batch: list[Layer]) -> Verdict | bool:
    """Return what speaks against the batch, or else whether it has landed."""
    entries, commits = [layer.entry for layer in batch], batch_commits.commits_for(tick, batch)
    verdict = _judge(tick, entries, commits[-1])
    if not isinstance(verdict, Report) or not verdict.success:
        return verdict
    try:
        return advancing.advance(tick, entries, commits, verdict)
    except GitError as error:
        if error.is_refusal:
            return error
        raise


def _judge(tick: Tick, entries: list[Entry], commit: str) -> Verdict:
    others = len(entries) - 1
    company = f", together with {others} other plan{'' if others == 1 else 's'}" if others else ""
    disk_space.require()
    stuck = [entry for entry in entries if entry.stuck_since]  # they stay so, or each try would notify people anew
    for entry in stuck:
        tick.wait([entry], ANOTHER_TRY + entry.plan.landing_detail.removeprefix(ANOTHER_TRY), stuck=True)
    moving = [entry for entry in entries if entry not in stuck]
    tick.wait(moving, f"The gates are testing it on top of {tick.base.branch}{company}.")
    try:
        return judging.judge(tick, entries, commit, _Watch(tick, entries))
    except SetupFailed as failure:
        return failure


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


def _base_is_to_blame(tick: Tick, layers: Sequence[Layer], verdict: Verdict) -> bool:
    disk_space.require()
    if not isinstance(verdict, Report) or disk_space.ran_out_in(verdict.feedback()):
        return False
    return red_base.explains(tick, [layer.entry for layer in layers], verdict)


def _blame(tick: Tick, layer: Layer, verdict: Verdict) -> None:
    entry, base = layer.entry, tick.base
    if isinstance(verdict, GitError):  # it may as well be a frozen base, which no agent can mend
        _put_off(tick, entry, f"{base.remote} refuses it on {base.branch}.", verdict.message, stuck=True)
        return
    if isinstance(verdict, SetupFailed):
        _try_again_later(tick, entry, f"Set-up fails with it on top of {base.branch}.", verdict.detail)
        return
    if isinstance(verdict, Doubted):
        judging.hold(tick, entry, verdict)
        return
    names = ", ".join(gate.name for gate in verdict.failures)
    problem = f"On top of {base.branch} at {base.commit[:10]}, it fails {names}."
    if disk_space.ran_out_in(verdict.feedback()):
        _try_again_later(tick, entry, f"{problem} A disk seems to be full.", verdict.feedback())
    elif verdict.repairable:
        tick.decide(entry, outcomes.send_back, base.config, problem, verdict.feedback())
    elif verdict.base_commit != base.commit:
        return  # the difference was that of several plans; the next batch shows its own, which may be accepted already
    elif entry.fork == base.commit:
        judging.show_pages(tick, entry, verdict)
    else:
        # Pages look different in a way that nobody has seen. A run on the new base shows them to a person.
        merge = tick.clone.commit_tree(layer.tree, [entry.commit, base.commit], f"Merge {base.branch}")
        tick.lease.write()
        tick.clone.publish(entry.plan.branch, merge, entry.commit)
        judging.verify_again(tick, entry, verdict)


def _try_again_later(tick: Tick, entry: Entry, problem: str, output: str) -> None:
    """An outage looks like a broken change. Only time tells them apart, and neither is reason enough to reject."""
    config = tick.base.config
    if entry.retries >= MOST_RETRIES and entry.plan.attempts < config.attempts:
        tick.decide(entry, outcomes.send_back, config, problem, output)
    else:
        _put_off(tick, entry, problem, output, stuck=entry.retries > 0)


def _put_off(tick: Tick, entry: Entry, problem: str, output: str, *, stuck: bool) -> None:
    facts, tick.progressed = entry.next_retry(), True
    retry = f"It is tried again at {facts['not_before']:%H:%M:%S} UTC."
    tick.wait([entry], f"{problem} {retry}\n\n{output[-outcomes.FEEDBACK_CHARS :]}", stuck=stuck, **facts)


def _clear_of_local_edits(tick: Tick, entries: Sequence[Entry]) -> list[Entry]:
    """Found before the gates run, so that a plan which cannot land does not hold up a batch."""
    if tick.base.remote:
        return list(entries)
    edits, clear = LocalEdits(tick.clone, tick.base), []
    for entry in entries:
        if paths := edits.in_the_way_of(tick.clone.changes(entry.fork, entry.commit)):
            assert edits.checkout
            reason = f"Local edits in {edits.checkout.path} are in the way: {some_of(list(map(printable, paths)))}."
            tick.wait([entry], f"{reason} It lands by itself once you commit, stash or move them.", stuck=True)
        else:
            clear.append(entry)
    return clear
