"""A base that others move while the gates run, which makes their verdict worthless."""

import time
from contextlib import suppress

from plans.merge_queue.tick import Tick
from plans.merge_queue.trials import Trials
from plans.standing import Waiting
from worktrees.errors import GitError

MOST_LOST_RACES = 3  # before a person is told
SHORTEST_PAUSE, LONGEST_PAUSE = 0.5, 10  # seconds between two looks


class Watch:
    """A remote is asked ever more seldom, since gates that have taken long will take longer."""

    def __init__(self, tick: Tick) -> None:
        self._tick = tick
        self._began = self._looked_at = time.monotonic()

    def has_moved(self) -> bool:
        clone, base, now = self._tick.clone, self._tick.base, time.monotonic()
        pause = min(2 * SHORTEST_PAUSE + (now - self._began) / 10, LONGEST_PAUSE) if base.remote else SHORTEST_PAUSE
        if now - self._looked_at < pause:
            return False
        self._looked_at = now
        with suppress(GitError):  # an outage may be over by the time that the gates are
            return (
                clone.fetch_branch(base.remote, base.branch) if base.remote else clone.tip(base.branch)
            ) != base.commit
        return False


def count_lost_race(tick: Tick, trials: Trials) -> bool:
    """Return whether the base has moved under the gates since the last look."""
    base, raced = tick.base, {entry.pk for trial in trials.by_tree.values() for entry in trial.entries}
    has_moved = trials.base_commit and tick.clone.tree(trials.base_commit) != tick.clone.tree(base.commit)
    trials.base_commit = base.commit
    if not (has_moved and raced):
        return False
    for entry in tick.queued():
        if entry.pk not in raced:
            continue
        lost = entry.lost_races + 1
        if lost < MOST_LOST_RACES:
            reason = f"{base.branch} moved while the gates ran, so they start again."
            tick.wait([entry], Waiting.QUEUE, reason, lost_races=lost)
        else:
            reason = (
                f"{base.branch} has moved {lost} times before the gates could finish, and Tendril keeps trying. "
                'Have teammates land through this queue with `tendril submit`, or set land = "pr".'
            )
            tick.wait([entry], Waiting.BUSY_BASE, reason, lost_races=lost)
    return True
