"""Testing queued plans together. A green batch lands, and a red one is searched for the plan that is to blame.

Only the oldest plans are ever tested together, so whatever passes can land at once.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial

from plans.merge_queue import advancing, batch_commits, blaming, busy_base, judging, local_edits
from plans.merge_queue.batch_commits import Layer
from plans.merge_queue.judging import Verdict
from plans.merge_queue.models import Entry
from plans.merge_queue.tick import Tick
from plans.merge_queue.trials import Outcome, Result, Suspect, Trial, Trials
from plans.standing import Waiting
from tendril.core import disk_space
from tendril.core.jobs import slots
from verification import gate_slots
from worktrees.errors import GitError, Stopped

LOOK_SECONDS = 0.25
REST_PER_LOOK = 3  # so that a stream of newcomers keeps this thread busy for a quarter of the time
BATCHES_AT_ONCE = 3  # each on top of the one before


def land(trials: Trials, tick: Tick, entries: Sequence[Entry]) -> None:
    """Work on one batch until it has landed, or until the queue needs a fresh look while its trials go on."""
    if busy_base.count_lost_race(tick, trials) and tick.should_yield():
        tick.progressed = True
        return
    entries = local_edits.clear_of(tick, entries)
    for suspect in list(trials.suspects.values()):
        if not any(suspect.trial.holds([entry]) for entry in entries if entry.pk == suspect.entry.pk):
            trials.suspects.pop(suspect.entry.pk).trial.cancel()
    Batch(tick, trials, _layers(tick, [entry for entry in entries if entry.pk not in trials.suspects])).work()
    tick.looks_again = bool(trials.all())


def _layers(tick: Tick, entries: Sequence[Entry]) -> list[Layer]:
    while entries:
        # A plan answers to its own gates alone, and one that has spoilt a batch must not spoil each later one.
        kinds = [(judging.gates_of(tick, entry), entry.retries > 0) for entry in entries]
        alike = [entry for entry, kind in zip(entries, kinds, strict=True) if kind == kinds[0]]
        if layers := batch_commits.stack(tick, alike):
            return layers
        entries = [entry for entry in entries if entry not in alike]
    return []


class Batch:
    """A trial is known by its last layer's tree, so it stays good while the plans before that layer land."""

    def __init__(self, tick: Tick, trials: Trials, layers: list[Layer]) -> None:
        self.tick, self.trials, self.layers = tick, trials, layers
        self._base_is_cleared = False
        trials.drop(trials.by_tree.keys() - {layer.tree for at, layer in enumerate(layers) if self._fits(at)})

    def work(self) -> None:
        watch, now = busy_base.Watch(self.tick), time.monotonic()
        next_look = now + REST_PER_LOOK * (now - self.tick.began)
        while (self.layers or self.trials.suspects) and self._step():
            self.trials.wait(LOOK_SECONDS)
            if self.tick.should_stop():
                raise Stopped
            if self._has_lost_a_plan() or watch.has_moved() or (time.monotonic() > next_look and self.tick.is_nudged()):
                return

    def _has_lost_a_plan(self) -> bool:
        """One has left the queue or got a comment, so no tree that holds it can land."""
        ids = [*self.trials.suspects, *(layer.entry.pk for layer in self.layers)]
        return Entry.objects.free_to_land().filter(pk__in=ids).count() < len(ids)

    def _fits(self, at: int) -> bool:
        trial, entries = self._trial(at), self._entries(at)
        return (
            trial is not None
            and trial.base.config == self.tick.base.config
            and trial.holds(entries)
            and judging.gates_of(self.tick, trial.entries[0]) == judging.gates_of(self.tick, entries[0])
        )

    def _step(self) -> bool:
        """Act on what the trials have shown, and start those that are due. Return whether the layers still hold."""
        if blaming.settle_suspects(self.tick, self.trials):
            return False
        while passed := self._places(lambda trial: trial.is_green):
            if not self._land(passed[-1]):
                return False
        if not self.layers:
            return True
        failed = self._places(lambda trial: trial.is_red)
        if not failed:
            self._start_batch()
            return True
        if failed[0] == 0:
            self._suspect_the_first()
            return False
        return self._search_before(failed[0])

    def _land(self, last: int) -> bool:
        tick, trials, landing = self.tick, self.trials, self.layers[: last + 1]
        trial = trials.by_tree[landing[-1].tree]
        assert trial.outcome and trial.outcome.verdict
        report = trial.outcome.verdict.report
        # Without a plan that has been withdrawn, the tree can still be the same.
        is_as_tested = trial.is_whole and (trial.base.commit, trial.entries) == (tick.base.commit, self._entries(last))
        commits = trial.commits if is_as_tested else batch_commits.commits_for(tick, landing)
        try:
            if not advancing.advance(tick, self._entries(last), commits, report):
                return False
        except GitError as error:
            if not error.is_refusal:
                raise
            trial.outcome = Outcome(Result.REFUSED, output=error.message)
            return True
        trials.drop(layer.tree for layer in landing)
        trials.base_commit, trials.usual_seconds = tick.base.commit, report.seconds
        trials.expects_red &= not trial.is_whole
        self.layers = self.layers[last + 1 :]
        return bool(self.layers)

    def _suspect_the_first(self) -> None:
        entry, tree = self.layers[0]
        trial = self.trials.by_tree.pop(tree)
        trial.repeat()
        self.trials.suspects[entry.pk] = Suspect(entry, trial, tree, self.tick.base)
        self.trials.expects_red = True
        blaming.settle_suspects(self.tick, self.trials)

    def _search_before(self, red: int) -> bool:
        """The culprit is at `red` or before it."""
        if any(at < red for at in self._places(lambda trial: trial.is_running)):
            return True
        trial = self.trials.by_tree[self.layers[red].tree]
        if trial.is_whole:
            trial.repeat()  # it may be a flake
        # With more slots, the search ends about as soon as the base's own gates would.
        if trial.outcome and not self._base_is_cleared and gate_slots.in_all() == 1:
            if blaming.base_explains(self.tick, [layer.entry for layer in self.layers], trial.outcome):
                self.trials.drop(layer.tree for layer in self.layers)
                return False
            self._base_is_cleared = True
        self._start(_spread(self._spare_slots(), below=red))
        return True

    def _start_batch(self) -> None:
        last = len(self.layers) - 1
        if self._trial(last):
            return
        ahead = [trial for trial in self.trials.by_tree.values() if trial.is_running]
        if not ahead and (spare := self._spare_slots()) > 0:
            self._start([*_spread(spare - 1 if self.trials.expects_red else 0, below=last), last])
        elif ahead and self._may_follow(ahead):
            self._start([last])

    def _may_follow(self, ahead: Sequence[Trial]) -> bool:
        """Whether to test the newcomers on top of a batch whose own verdict is still open."""
        newest = max(trial.started_at for trial in ahead)
        is_spaced = time.monotonic() - newest >= self.trials.usual_seconds / BATCHES_AT_ONCE
        if not is_spaced or sum(trial.is_whole for trial in ahead) >= BATCHES_AT_ONCE or self.tick.should_yield():
            return False
        return (slots.gates.free > 0 or gate_slots.elsewhere() > 0) and self._spare_slots() > 0

    def _start(self, places: Sequence[int]) -> None:
        if not places:
            return
        disk_space.require()
        tick, base, entries = self.tick, self.tick.base, self._entries(places[-1])
        company = ", together with other plans" if len(entries) > 1 else ""
        # One that needs a person stays so, or each try would notify people anew.
        moving = [entry for entry in entries if not entry.plan.needs_person_since]
        tick.wait(moving, Waiting.TESTING, f"The gates are testing it on top of {base.branch}{company}.")
        last = len(self.layers) - 1
        commits = batch_commits.commits_for(tick, self.layers[: places[-1] + 1], may_land=last in places)
        for at in places:
            trial = Trial(entries[: at + 1], base, commits[: at + 1], is_whole=at == last)
            self.trials.start(self.layers[at].tree, trial, partial(_judge, tick, trial))

    def _spare_slots(self) -> int:
        return gate_slots.in_all() - len(self.trials.running())

    def _trial(self, at: int) -> Trial | None:
        return self.trials.by_tree.get(self.layers[at].tree)

    def _entries(self, last: int) -> list[Entry]:
        return [layer.entry for layer in self.layers[: last + 1]]

    def _places(self, condition: Callable[[Trial], bool]) -> list[int]:
        return [at for at in range(len(self.layers)) if (trial := self._trial(at)) and condition(trial)]


def _spread(count: int, *, below: int) -> list[int]:
    """Up to `count` places before `below`, which cut the layers up to there into equal parts."""
    count = min(count, below)
    return [(below + 1) * part // (count + 1) - 1 for part in range(1, count + 1)]


def _judge(tick: Tick, trial: Trial, should_stop: Callable[[], bool], before_repeat: Callable[[], None]) -> Verdict:
    return judging.judge(
        tick, trial.entries, trial.commits[-1], should_stop, base=trial.base, before_repeat=before_repeat
    )
